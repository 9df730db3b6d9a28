"""What `run.py` gives a case, and what it gets back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

Row = dict[str, str]
"""One line of a case's table: a text for each column heading."""


@dataclass(frozen=True)
class Settings:
    """`scale` is a share of the full size. `qgis` adds runs through `qgis_process`."""

    workloads: Sequence[str]
    scale: float
    threads: int
    qgis: bool
