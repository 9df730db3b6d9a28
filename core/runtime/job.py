"""What every long computation shares: a log, progress, cancelling and worker threads."""

from __future__ import annotations

import logging
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .errors import Cancelled, LandlearnError

_POLL_SECONDS = 0.1
_MOST_NOTES = 10
_logger = logging.getLogger("landlearn")
_worker = threading.local()


def checkpoint() -> None:
    """On a worker thread, stop if nobody waits for the result any more."""
    abandoned = getattr(_worker, "abandoned", None)
    if abandoned is not None and abandoned.is_set():
        raise Cancelled


@dataclass(frozen=True)
class Job:
    """Where a computation reports, how it learns of a cancel, and what it may use.

    The callbacks run only on the thread that started the computation. `threads=0` means all.
    `numba` lets large forest predictions use that package, if it imports.

    Rasters are read in blocks of at most `tile_size` squared pixels. Maps do not depend on it,
    but the pixels that a seed draws do, and so do segments near the edges of blocks.

    >>> messages = []
    >>> job = core.Job(threads=2, info=messages.append)
    >>> table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", job=job)
    >>> messages[0].startswith("Grid:")
    True
    """

    threads: int = 0
    info: Callable[[str], None] = _logger.info
    warn: Callable[[str], None] = _logger.warning
    on_progress: Callable[[float], None] = lambda share: None
    is_cancelled: Callable[[], bool] = lambda: False
    numba: bool = True
    tile_size: int = 1024
    _span: tuple[float, float] = field(default=(0.0, 1.0), repr=False)

    def __post_init__(self) -> None:
        if self.threads < 0 or self.tile_size < 1:
            raise LandlearnError("A job needs `threads` of 0 or more, and a positive `tile_size`.")

    @property
    def workers(self) -> int:
        """The number of threads to use."""
        return self.threads or _cpu_count()

    def part(self, start: float, stop: float) -> Job:
        """The job for a step that takes progress from `start` to `stop` of this one."""
        low, high = self._span
        return replace(self, _span=(low + start * (high - low), low + stop * (high - low)))

    def without_progress(self) -> Job:
        """The job for a step that leaves the progress where it is."""
        return replace(self, on_progress=lambda share: None)

    def quiet(self) -> Job:
        """The job for a step that is repeated and would fill the log."""
        return replace(self, info=lambda text: None, warn=lambda text: None)

    def notes(self, messages: Sequence[str]) -> None:
        """Log the first few messages of a kind, as there may be one for each of many files."""
        for message in messages[:_MOST_NOTES]:
            self.info(message)
        if len(messages) > _MOST_NOTES:
            self.info(f"Not shown: {len(messages) - _MOST_NOTES:,} more such notes.")

    def check(self) -> None:
        """Raise `Cancelled` if the user has asked to stop."""
        if self.is_cancelled():
            raise Cancelled

    def progress(self, share: float) -> None:
        """Report the share done, and stop if cancelled."""
        low, high = self._span
        self.on_progress(low + share * (high - low))
        self.check()

    def call[Result](self, work: Callable[[], Result]) -> Result:
        """Run something that cannot be interrupted, abandoning it on a cancel."""
        (result,) = self.map(lambda _: work(), [None])
        return result

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item], *, most_threads: int = 0
    ) -> Generator[Result]:
        """Yield `work(item)` in order, from threads that run only a little ahead of the reader.

        BLAS is held to one thread meanwhile: the workers already fill the cores, and sums split
        over another number of threads would round differently.
        """
        if getattr(_worker, "abandoned", None) is not None:
            for item in items:
                checkpoint()
                yield work(item)
            return
        count = min(len(items), most_threads or len(items))
        count = min(count, self.workers) if count > 1 else count
        with _blas.single_threaded(), _executor(count) as submit:
            waiting = deque(submit(work, item) for item in items[: 2 * count])
            for done in range(len(items)):
                while not wait([waiting[0]], _POLL_SECONDS).done:
                    self.check()
                if done + 2 * count < len(items):
                    waiting.append(submit(work, items[done + 2 * count]))
                self.progress((done + 1) / len(items))
                yield waiting.popleft().result()


@cache
def _cpu_count() -> int:
    """The cores that affinity and a container's quota leave to this process."""
    import joblib  # it takes a tenth of a second, which a job of one block is spared

    return int(joblib.cpu_count())


class _ThreadPool:
    """Daemon threads that never end, and are added when none is idle.

    PROJ 9.5 crashes some time after a thread that has used a CRS ends. The standard pool joins its
    threads at exit, so it could not abandon a fit.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Callable[[], None]]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._idle.clear)

    def run(self, task: Callable[[], None]) -> None:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=[inbox], name="landlearn", daemon=True
            ).start()
        inbox.put(task)

    def _serve(self, inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
        while True:
            inbox.get()()
            self._idle.append(inbox)


class _BlasLimit:
    """One limit for all the jobs that run at once, lifted when the last of them ends.

    Limits that overlap restore each other's values, and would leave all of QGIS with one thread.
    Looking for the libraries can deadlock with another thread, so it is done under the lock, and
    only after an import.
    """

    def __init__(self) -> None:
        # Reentrant, because the garbage collector may close an unfinished `Job.map` at any time.
        self._lock = threading.RLock()
        self._holders = self._modules = 0
        self._controller: Any = None
        self._limits: list[Any] = []

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            if is_stale := self._modules != len(sys.modules):
                self._modules = len(sys.modules)
                self._controller = ThreadpoolController().select(user_api="blas")
            if is_stale or not self._limits:
                self._limits.append(self._controller.limit(limits=1))
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                while self._limits and not self._holders:
                    self._limits.pop().restore_original_limits()

    def apply_to_worker(self) -> None:
        """MKL, and OpenBLAS on OpenMP, have a limit for each thread."""
        with self._lock:
            if self._holders:
                self._controller.limit(limits=1)


_pool, _blas = _ThreadPool(), _BlasLimit()


@contextmanager
def _executor(threads: int) -> Iterator[Callable[..., Future]]:
    """A `submit` for so many threads of the pool. Leaving the block abandons unfinished tasks."""
    tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def serve() -> None:
        _worker.abandoned = abandoned
        _blas.apply_to_worker()
        while task := tasks.get():
            task()
            del task  # it holds the result, which may be a whole block

    def submit(work: Callable[[Any], Any], item: Any) -> Future:
        future: Future = Future()

        def task() -> None:
            try:
                checkpoint()
                future.set_result(work(item))
            except BaseException as error:
                future.set_exception(error)

        tasks.put(task)
        return future

    try:
        for _ in range(threads):
            _pool.run(serve)
        yield submit
    finally:
        abandoned.set()
        for _ in range(threads):
            tasks.put(None)
