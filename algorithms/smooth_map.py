"""landlearn:smoothmap"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.runtime.limits import MAX_RADIUS
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class SmoothMap(Algorithm):
    """Takes the speckle out of a class map, and removes patches below a minimum mapping unit.

    Given class probabilities, each pixel takes the class with the highest mean probability around
    it. Given a class map, it takes the majority. Probabilities usually give the better result.

    Given the imagery too, smoothing is edge-aware, as in 'Classify image': only neighbours that
    look alike count, so that roads and small ponds survive.

    The legend and the unmapped pixels stay as they are. Smooth a map before you assess it.
    """

    title = "Smooth map"
    folder = Group.MAPS
    keywords = "majority filter, sieve, minimum mapping unit, generalise, salt and pepper"

    @override
    def declare(self) -> list[Any]:
        shares = "A band a class, such as the output of 'Predict map'."
        imagery, *reading = shared.rasters(for_learning=False)
        imagery.setDescription("Imagery whose edges to respect")
        imagery.setHelp(
            "The rasters that were classified, or others of the same place. A pixel that lacks a "
            "value in any band keeps its class."
        )
        return [
            optional(declare.raster("PROBABILITY", "Class probabilities", shares)),
            optional(
                declare.raster("MAP", "Class map (instead of probabilities)", "Any class raster.")
            ),
            optional(imagery),
            declare.integer(
                "RADIUS",
                "Radius (pixels)",
                "How far the square around a pixel reaches: 1 for 3 x 3, and 0 for no smoothing. "
                "With imagery, the data decide how far smoothing reaches.",
                1,
                0,
                MAX_RADIUS,
            ),
            declare.number(
                "MIN_AREA",
                "Minimum mapping unit (hectares)",
                "After smoothing, a smaller patch joins its largest neighbour. 0 keeps all.",
                0,
            ),
            *reading,
            *advanced(shared.threads()),
            declare.raster_output("OUTPUT", "Smoothed map", "The class map, with its legend."),
        ]

    @override
    def work(self, run: Run) -> Results:
        core.smooth_map(
            run.path("OUTPUT"),
            class_map=run.raster("MAP"),
            probability=run.raster("PROBABILITY"),
            rasters=run.stack() if run.raster("RASTERS") else None,
            job=run.job,
            **run.options("RADIUS", "MIN_AREA"),
        )
        return {}
