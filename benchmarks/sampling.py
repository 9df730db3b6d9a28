"""Sampling rasters under points, against QGIS's own algorithm."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tables
import workloads
from case import Row, Settings, both_ways, scratch
from measure import command_cost, qgis_command

from landlearn import core

_SIZES = (("A", 1000, 250_000), ("B", 100_000, 1_000_000))
"""The workload, the points, and the pixels of the scene."""


def points(settings: Settings) -> Iterator[Row]:
    """Sampling under points, against native:rastersampling in `qgis_process`.

    Both commands start QGIS and write a GeoPackage. The Python API leaves its table in memory.
    """
    for name, count, pixels in _SIZES:
        if name in settings.workloads:
            yield _race(
                name, settings.scaled(count, 100), settings.scaled(pixels, 40_000), settings
            )


def _race(name: str, count: int, pixels: int, settings: Settings) -> Row:
    workload = workloads.load(name)
    scene = workload.scene(pixels / workload.pixels)
    layer = tables.points(name, scene, count)
    with scratch() as folder:
        ours, theirs, peer = folder / "ours.gpkg", folder / "theirs.gpkg", None
        if settings.qgis:
            given = {"input": layer, "rastercopy": scene, "column_prefix": "b", "output": theirs}
            peer, _ = command_cost(qgis_command("native:rastersampling", **given))
        options = {"class_field": "class", "max_per_class": 0}
        row = {"Points": f"{count:,}", "Bands": str(len(workload.image))} | both_ways(
            settings,
            "samplerasters",
            {"rasters": scene, "training": layer, "output": ours, "threads": settings.threads}
            | options,
            lambda: core.sample_rasters(scene, layer, **options, job=settings.job),
            peer,
        )
        if settings.qgis:
            values = [tables.read(path, "class")[0] for path in (ours, theirs)]
            is_same = np.array_equal(*(each[np.lexsort(each.T)] for each in values))
            row["Same values"] = "yes" if is_same else "no"
    return row
