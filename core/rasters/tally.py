"""Counts that features make while they are computed, summed over threads and cluster workers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar

type Tally = Counter[Hashable]

_current: ContextVar[Tally | None] = ContextVar("tally", default=None)


@contextmanager
def tallying() -> Iterator[Tally]:
    """The counts of all that is read meanwhile, on this thread or in its `Blocks`."""
    total: Tally = Counter()
    token = _current.set(total)
    try:
        yield total
    finally:
        _current.reset(token)


def current_tally() -> Tally | None:
    """Where to count; None if nobody has asked."""
    return _current.get()


def with_tally[Item, Result](work: Callable[[Item], Result], item: Item) -> tuple[Result, Tally]:
    """The result of some work, and what it counted."""
    with tallying() as own:
        return work(item), own


def add_tallies[Result](
    results: Generator[tuple[Result, Tally]], total: Tally
) -> Generator[Result]:
    """Pass on the results of `with_tally`, and add up their counts."""
    with closing(results):
        for result, own in results:
            total.update(own)
            yield result
