"""Whether forests run with numba. It is imported only for work that repays the compiling."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from ...runtime.job import Job

_USED = "Predicting with numba."
_FAILED = "numba would make the same map several times faster, but it cannot be loaded: {}"
_OFFER = (
    "The package numba would make the same map several times faster. To use it in QGIS, tick "
    "'Use numba' under Settings > Options > Processing > Providers > Landlearn."
)
# Compiling takes about a second, which two million rows of a usual forest repay.
_LEAST_WORK = 2e10
_loading = threading.Lock()


@dataclass
class Jit:
    """The choice for a whole job of `rows` rows, and afterwards what came of it."""

    is_allowed: bool = False
    rows: int = 0
    outcome: str = ""
    is_reported: bool = False

    @contextmanager
    def chosen(self) -> Iterator[None]:
        """Apply the choice to the forests that this thread runs meanwhile."""
        token = _choice.set(self)
        try:
            yield
        finally:
            _choice.reset(token)

    def report(self, job: Job) -> None:
        """Log the outcome once, as soon as a forest has met a job large enough to have one."""
        if self.outcome and not self.is_reported:
            self.is_reported = True
            job.info(self.outcome)


_choice: ContextVar[Jit | None] = ContextVar("jit", default=None)


def _is_switched_off() -> bool:
    """Whether the environment forbids numba. Without its JIT it could not run the kernels."""
    is_plain = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
    return is_plain or os.environ.get("LANDLEARN_NUMBA", "").strip() == "0"


def can_use_numba(row_work: float) -> bool:
    """Whether the job allows numba and is large enough, and numba works.

    `row_work` is the root of trees times nodes, which a row's time in NumPy roughly follows.
    """
    jit = _choice.get()
    if jit is None or jit.rows * row_work < _LEAST_WORK or _is_switched_off():
        return False
    if not jit.is_allowed:
        jit.outcome = _OFFER
        return False
    with _loading:
        error_text = _import_error()
    jit.outcome = _FAILED.format(error_text) if error_text else _USED
    return not error_text


@cache
def _import_error() -> str:
    """Compile the main loop, once. The answer is why that failed, or empty."""
    try:
        import_module(".forest_numba", __package__)
    except Exception as error:  # a numba that does not suit NumPy or LLVM fails in many ways
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""
