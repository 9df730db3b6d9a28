"""landlearn:detectchange"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from .. import core
from ..core.runtime.limits import MAX_FROM_TO_CLASSES
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class DetectChange(Algorithm):
    """Maps what changed between two dates, from which class to which, and over how many hectares.

    Give two class maps, or two rasters of class probabilities. Comparing maps counts every error
    of either as change. From probabilities both dates are decided together, which leaves far less
    false change, but misses patches under about four pixels across.

    Classes are matched by name where both dates have names, and otherwise by code. Grids and CRSs
    may differ: the finer grid is used. What is unmapped on either date is left out and counted.

    Mapped areas of change are biased. For areas that can be defended, give the change map to
    'Design sample', label the points, and run 'Assess accuracy'.
    """

    title = "Detect change"
    folder = Group.MAPS
    keywords = "change detection, transition matrix, from-to, post-classification, gain, loss"

    @override
    def declare(self) -> list[Any]:
        mask = declare.raster_output(
            "CHANGED", "Changed or not", "1 where the class changed, and 0 where it did not."
        )
        matrix = declare.vector_output(
            "MATRIX",
            "Transition matrix",
            "A row for each pair of classes that occurs, with its true hectares and its class in "
            "the change map. Classes keep the codes of the earlier date.",
        )
        return [
            declare.raster(
                "BEFORE", "Earlier date", "A class map, or probabilities with a band a class."
            ),
            declare.raster("AFTER", "Later date", "The same kind of raster as the earlier date."),
            declare.text(
                "FORBIDDEN",
                "Forbidden transitions",
                "Changes that cannot happen, by name or code, such as: water > forest; urban > *. "
                "With probabilities, such a pixel takes the likeliest pair of classes that is "
                "allowed. With class maps, it keeps its earlier class.",
            ),
            declare.number(
                "MIN_AREA",
                "Smallest patch of change (hectares)",
                "A smaller patch of changed pixels counts as stable. 0 keeps all.",
                0,
            ),
            *advanced(
                declare.integer(
                    "MAX_TRANSITIONS",
                    "Most transitions in the map",
                    "Only so many of the largest changes get a class of their own, and the rest "
                    "become 'other change', so that a sample has few strata. The matrix keeps all.",
                    None,
                    1,
                    MAX_FROM_TO_CLASSES,
                ),
                shared.threads(),
            ),
            optional(
                declare.raster_output(
                    "OUTPUT", "Change map", "From-to classes: stable ones muted, and changes vivid."
                )
            ),
            declare.on_request(mask),
            optional(matrix),
            shared.report(),
            QgsProcessingOutputNumber("CHANGED_HA", "Hectares mapped as change"),
            QgsProcessingOutputNumber("COMPARED_HA", "Hectares mapped on both dates"),
            QgsProcessingOutputNumber("UNMAPPED_HA", "Hectares unmapped on either date"),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.detect_change(
            run.raster("BEFORE"),
            run.raster("AFTER"),
            run.path("OUTPUT"),
            changed=run.path("CHANGED"),
            job=run.job.part(0, 0.9),
            **run.options("FORBIDDEN", "MIN_AREA", "MAX_TRANSITIONS"),
        )
        steps.report(run, result)
        run.write("MATRIX", result.matrix_table())
        return {
            "CHANGED_HA": result.changed_ha,
            "COMPARED_HA": result.compared_ha,
            "UNMAPPED_HA": result.unmapped_ha,
        }
