"""What every long computation shares: a log, progress, cancelling and worker threads."""

from __future__ import annotations

import logging
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import TypeVar

from threadpoolctl import threadpool_limits

from .errors import Cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_logger = logging.getLogger("landlearn")
_worker = threading.local()


def checkpoint() -> None:
    """On a worker thread, stop if nobody waits for the result any more."""
    abandoned = getattr(_worker, "abandoned", None)
    if abandoned is not None and abandoned.is_set():
        raise Cancelled


@dataclass(frozen=True)
class Job:
    """Where a computation reports, how it learns of a cancel, and how many threads it may use.

    The callbacks run only on the thread that started the computation. `threads=0` means all.
    `numba` lets large forest predictions use that package, if it imports.
    """

    threads: int = 0
    info: Callable[[str], None] = _logger.info
    warn: Callable[[str], None] = _logger.warning
    on_progress: Callable[[float], None] = lambda share: None
    is_cancelled: Callable[[], bool] = lambda: False
    numba: bool = True
    _span: tuple[float, float] = field(default=(0.0, 1.0), repr=False)

    @property
    def workers(self) -> int:
        """The number of threads to use."""
        if hasattr(os, "sched_getaffinity"):
            return self.threads or len(os.sched_getaffinity(0))
        return self.threads or os.cpu_count() or 1

    def part(self, start: float, stop: float) -> Job:
        """The job for a step that takes progress from `start` to `stop` of this one."""
        low, high = self._span
        return replace(self, _span=(low + start * (high - low), low + stop * (high - low)))

    def quiet(self) -> Job:
        """The job for a step that is repeated and would fill the log."""
        return replace(self, info=lambda text: None, warn=lambda text: None)

    def check(self) -> None:
        """Raise `Cancelled` if the user has asked to stop."""
        if self.is_cancelled():
            raise Cancelled

    def progress(self, share: float) -> None:
        """Report the share done, and stop if cancelled."""
        low, high = self._span
        self.on_progress(low + share * (high - low))
        self.check()

    def call(self, work: Callable[[], Result]) -> Result:
        """Run something that cannot be interrupted, abandoning it on a cancel."""
        (result,) = self.map(lambda _: work(), [None])
        return result

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], *, most_threads: int = 0
    ) -> Generator[Result, None, None]:
        """Yield `work(item)` in order, from threads that run only a little ahead of the reader.

        BLAS and OpenMP are held to one thread meanwhile: the workers already fill the cores, and
        sums split over another number of threads would round differently.
        """
        if hasattr(_worker, "abandoned"):
            for item in items:
                checkpoint()
                yield work(item)
            return
        count = min(self.workers, most_threads or self.workers, len(items))
        crew = _Crew(count)
        try:
            with threadpool_limits(1):
                waiting = deque(crew.submit(work, item) for item in items[: 2 * count])
                for done in range(len(items)):
                    while not wait([waiting[0]], _POLL_SECONDS).done:
                        self.check()
                    if done + 2 * count < len(items):
                        waiting.append(crew.submit(work, items[done + 2 * count]))
                    self.progress((done + 1) / len(items))
                    yield waiting.popleft().result()
        finally:
            crew.dismiss()


class _Crew:
    """Daemon threads. The standard pool joins its threads at exit, so it cannot abandon a fit."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._abandoned = threading.Event()
        for _ in range(count):
            threading.Thread(target=self._serve, name="landlearn", daemon=True).start()

    def submit(self, work: Callable[[Item], Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()

        def task() -> None:
            try:
                checkpoint()
                future.set_result(work(item))
            except BaseException as error:
                future.set_exception(error)

        self._tasks.put(task)
        return future

    def dismiss(self) -> None:
        self._abandoned.set()
        for _ in range(self._count):
            self._tasks.put(None)

    def _serve(self) -> None:
        _worker.abandoned = self._abandoned
        while task := self._tasks.get():
            task()
            del task  # it holds the result, which may be a whole tile
