"""landlearn:mergeclasses"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class MergeClasses(Algorithm):
    """Merges, renames or drops the classes of a map, and corrects it with polygons.

    Write rules such as: forest = oak, pine; open = 3, 4; nodata = cloud. Classes that no rule names
    stay as they are.

    Given class probabilities, those of merged classes are summed before each pixel's class is
    chosen, so 30% oak and 30% pine outweigh 40% grass. Merge and correct a map before you assess
    it.
    """

    title = "Merge classes"
    folder = Group.MAPS
    keywords = "reclassify, recode, rename, drop, combine, aggregate, legend, edit, correct"

    @override
    def declare(self) -> list[Any]:
        shares = "A band a class, such as the output of 'Predict map'."
        corrections = declare.features(
            "CORRECTIONS",
            "Corrections",
            "Polygons in any CRS. After the rules, the pixels under each take its class, also "
            "those that were unmapped.",
            Qgis.ProcessingSourceType.VectorPolygon,
        )
        field = declare.field(
            "CLASS_FIELD",
            "Class field of the corrections",
            "The name or code of a class, a new name to add a class, or nodata to erase.",
            "CORRECTIONS",
        )
        merged = declare.raster_output(
            "OUTPUT_PROBABILITY",
            "Merged probabilities",
            "A band for each class of the merged map. It needs class probabilities as the input.",
        )
        return [
            optional(declare.raster("MAP", "Class map", "Any class raster.")),
            optional(
                declare.raster("PROBABILITY", "Class probabilities (instead of a map)", shares)
            ),
            declare.text(
                "RULES",
                "Rules",
                "Each is a new name or code, an equals sign, and classes by name or code: "
                "forest = oak, pine; open = 3, 4. The new name nodata drops classes. Put a name "
                "with a comma, a semicolon or an equals sign in double quotes.",
            ),
            optional(corrections),
            optional(field),
            *advanced(shared.threads()),
            declare.raster_output("OUTPUT", "Merged map", "The class map, with its new legend."),
            declare.on_request(merged),
        ]

    @override
    def work(self, run: Run) -> Results:
        core.merge_classes(
            run.path("OUTPUT"),
            class_map=run.raster("MAP"),
            probability=run.raster("PROBABILITY"),
            corrections=run.table("CORRECTIONS"),
            output_probability=run.path("OUTPUT_PROBABILITY"),
            job=run.job,
            **run.options("RULES", "CLASS_FIELD"),
        )
        return {}
