"""The interface of one step of a fitted model, and the checks and arithmetic that steps share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from ...runtime.arrays import Array
from ...runtime.job import checkpoint

Columns = Sequence[Array] | Array
"""One vector a feature, of any real type and equal length, with no missing value."""

_LOWEST_LOGIT = -60.0  # keeps probabilities clear of denormal numbers
_MAX_VALUE = 1e6  # in standard deviations; keeps infinities out of the products


class Stage(ABC):
    """A frozen dataclass whose fields are arrays, numbers, strings or stages, and so can be saved.

    Its `__post_init__` raises `ValueError` for any fields that `apply` could not run on safely,
    because they may come from a damaged file.
    """

    kind: ClassVar[str]
    """The stage's name in the model file."""

    batch: ClassVar[int] = 1 << 14
    """How many rows at a time it works on best."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    @abstractmethod
    def n_inputs(self) -> int:
        """The number of columns that `apply` takes."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The number of columns that `apply` gives."""

    @abstractmethod
    def apply(self, columns: Columns) -> Array:
        """Map (n_inputs, rows), rounded to float32, to float32 (n_outputs, rows).

        A row's result never depends on the other rows. Several threads may call this at once.
        """

    def feed(self, columns: Columns) -> Columns:
        """The same values for the next stage, in whatever types are cheapest."""
        return self.apply(columns)

    def __getstate__(self) -> dict[str, Any]:
        """Only fields are pickled: what a stage compiles from them is large, and holds locks."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


def require(condition: object, what: str) -> None:
    """Raise `ValueError` saying `what` should hold."""
    if not condition:
        raise ValueError(f"expected {what}")


def require_array(name: str, array: object, kinds: str, *shape: int | None) -> None:
    """Check for finite numbers of NumPy's `kinds` in `shape`, where None is any length."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"expected {name} to be an array")
    fits = array.ndim == len(shape) and all(
        wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)
    )
    require(fits and array.dtype.kind in kinds, f"another shape or type of {name}")
    require(np.isfinite(array).all(), f"finite {name}")


def softmax(logits: Array, temperature: float = 1.0) -> Array:
    """Turn finite float32 (classes, rows) into probabilities, in place."""
    with np.errstate(over="ignore", invalid="ignore"):
        logits -= logits.max(axis=0)
        logits *= max(np.float32(temperature), np.finfo(np.float32).tiny)
    np.exp(logits.clip(_LOWEST_LOGIT, 0.0, out=logits), out=logits)
    total = logits[0].copy()
    for share in logits[1:]:  # `sum` would add a lone row in another order
        total += share
    logits /= total
    return logits


def map_blocks(
    work: Callable[[Array], Array],
    columns: Columns,
    n_outputs: int,
    width: int,
    *,
    norms: bool = True,
    clip: bool = True,
) -> Array:
    """Join `work(block)` (n_outputs, width) over all rows, as finite float32 (n_outputs, rows).

    A block is (features + 2, width): the values, their sum of squares if `norms`, and 1.
    Without `clip`, the values need not be standardised, and `work` has to bear any float32.

    BLAS rounds differently for different shapes, so the last block is padded: a row's result then
    depends neither on its position nor on the number of rows. That takes float64, as OpenBLAS's
    float32 product rounds differently from column to column of a block. It also keeps the answer
    when large weights cancel or a large gamma magnifies rounding.
    """
    rows = len(columns[0])
    result = np.empty((n_outputs, rows), np.float32)
    block = np.ones((len(columns) + 2, width))
    values = block[:-2]
    with np.errstate(all="ignore"):
        for start in range(0, rows, width):
            checkpoint()
            count = min(width, rows - start)
            part = _float32_rows(columns, slice(start, start + count))
            if clip and (part.min() < -_MAX_VALUE or part.max() > _MAX_VALUE):
                part = part.clip(-_MAX_VALUE, _MAX_VALUE)
            values[:, :count] = part
            values[:, count:] = 0
            if norms:
                np.einsum("fr,fr->r", values, values, out=block[-2])
            result[:, start : start + count] = work(block)[:, :count]
    if not np.isfinite(result).all():
        np.nan_to_num(result, copy=False)
    return result


def _float32_rows(columns: Columns, rows: slice) -> Array:
    """The values as float32 rounds them. Small integers need no rounding, and stay as they are."""
    if isinstance(columns, np.ndarray):
        part = columns[:, rows]
        return (
            part
            if part.dtype.kind in "iu" and part.itemsize <= 2
            else part.astype(np.float32, copy=False)
        )
    return np.array([column[rows] for column in columns], np.float32)
