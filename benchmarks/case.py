"""What `run.py` gives a case, what it gets back, and the timing of an algorithm both ways."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from measure import command_cost, qgis_command, seconds

from landlearn.core import Job

Row = dict[str, str]
"""One line of a case's table: a text for each column heading."""


@dataclass(frozen=True)
class Settings:
    """`scale` is a share of the full size. `qgis` adds runs through `qgis_process`."""

    workloads: Sequence[str]
    scale: float
    threads: int
    qgis: bool

    @property
    def job(self) -> Job:
        """A silent job on these threads."""
        return Job(self.threads).quiet()

    def scaled(self, count: int, least: int = 1) -> int:
        """The share of a full-size count."""
        return max(least, round(count * self.scale))


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the same disk as the scenes."""
    workloads.CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=workloads.CACHE) as name:
        yield Path(name)


def timing(ours: float, peer: float | None) -> str:
    """Our time, and the peer's time over it."""
    return f"{ours:.2f} s" + (f", {peer / ours:.1f}x" if peer else "")


def both_ways(
    settings: Settings,
    algorithm: str,
    parameters: Mapping[str, object],
    api: Callable[[], object],
    peer: float | None,
) -> Row:
    """The cells for an algorithm's call and for its command, beside the seconds of a peer."""
    row = {"Peer's time": f"{peer:.2f} s" if peer else "", "Python API": timing(seconds(api), peer)}
    if settings.qgis:
        elapsed, peak = command_cost(qgis_command(algorithm, **parameters))
        row |= {"qgis_process": timing(elapsed, peer), "Its peak": f"{peak:.0f} MB"}
    return row
