"""landlearn:assessaccuracy"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from .. import core
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class AssessAccuracy(Algorithm):
    """Estimates a map's accuracy and the true area of each class, with 95% intervals.

    Counting pixels gives biased areas. Labelled random points, such as those of 'Design sample',
    correct them (Olofsson et al. 2014). The report ends with a methods paragraph.

    To assess another map with the same points, give the map that they were drawn from as the
    strata (Stehman 2014).

    Polygons and hand-picked points are not a random sample. With the design 'none' they give an
    error matrix of counts, but no areas or intervals.

    With a reference map in place of points, every pixel is compared. That gives agreement in true
    hectares, which is accuracy only if the reference is the truth.
    """

    title = "Assess accuracy"
    folder = Group.ACCURACY
    keywords = "error matrix, confusion matrix, area estimation, validation, olofsson, stehman"

    @override
    def declare(self) -> list[Any]:
        reference = declare.table(
            "REFERENCE",
            "Reference data",
            "Labelled points in any CRS, or a table with fields x and y, or lon and lat. Polygons "
            "and lines need the design 'none'.",
        )
        class_field = declare.field(
            "CLASS_FIELD",
            "Reference class field",
            "The true class, as the map's code or name. Empty rows are counted and left out.",
            "REFERENCE",
            options.REFERENCE_FIELD,
        )
        reference_raster = declare.raster(
            "REFERENCE_RASTER",
            "Reference map, in place of reference data",
            "Another class map, on any grid. Classes are matched by name if both maps have names, "
            "and else by code. What either leaves unmapped is counted and left out.",
        )
        disagreement = declare.raster_output(
            "DISAGREEMENT",
            "Disagreement",
            "With a reference map: 1 where the two differ and 0 where they agree.",
        )
        design = declare.choice(
            "DESIGN",
            "Sampling design",
            "How the reference was drawn: at random within each class, at random over the whole "
            "map, or neither. Not needed for the points of 'Design sample'.",
            options.DESIGNS,
            None,
        )
        strata = declare.raster(
            "STRATA", "Strata", "The raster that the sample was stratified by, if not this map."
        )
        drawn_by = declare.choice(
            "DRAWN_BY",
            "Points were drawn by",
            "For points from other tools where pixels differ in ground area, as in degrees: "
            "whether each pixel or each hectare had the same chance. 'auto' tells from where the "
            "points lie.",
            options.DRAWS,
        )
        check_codes = declare.boolean(
            "CHECK_CODES",
            "Refuse labels that are numbered otherwise than the map",
            "Stops if a renumbering of the labels would explain the errors. Switch it off if the "
            "map is really that wrong.",
            True,
        )
        classes = declare.vector_output(
            "OUTPUT",
            "Accuracy and area",
            "A row a class: mapped and estimated hectares, user's and producer's accuracy and F1. "
            "Fields ending in _low and _high bound a 95% interval. Those in _ci hold 1.96 standard "
            "errors, which is too narrow for a rare class.",
        )
        cells = declare.vector_output(
            "MATRIX",
            "Error matrix",
            "A row for each pair of map and reference class, with its count and share of the area.",
        )
        return [
            declare.raster("MAP", "Class map", "One band of class codes. Nodata is not assessed."),
            *map(optional, (reference, class_field, reference_raster)),
            optional(design),
            optional(strata),
            *advanced(drawn_by, check_codes, shared.threads()),
            optional(classes),
            declare.on_request(cells),
            declare.on_request(disagreement),
            shared.report(),
            QgsProcessingOutputNumber("OVERALL_ACCURACY", "Overall accuracy"),
            QgsProcessingOutputNumber("OVERALL_CI", "1.96 standard errors of overall accuracy"),
            QgsProcessingOutputNumber("OVERALL_LOW", "Lower bound of its 95% interval"),
            QgsProcessingOutputNumber("OVERALL_HIGH", "Upper bound of its 95% interval"),
            QgsProcessingOutputNumber("UNLABELLED", "Reference features without a label"),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.assess_accuracy(
            run.raster("MAP"),
            run.table("REFERENCE"),
            reference_raster=run.raster("REFERENCE_RASTER"),
            disagreement=run.path("DISAGREEMENT"),
            strata=run.raster("STRATA"),
            job=run.job.part(0, 0.9),
            **run.options("CLASS_FIELD", "DESIGN", "DRAWN_BY", "CHECK_CODES"),
        )
        steps.report(run, result)
        run.write("OUTPUT", result.table())
        run.write("MATRIX", result.matrix_table())
        return {
            "OVERALL_ACCURACY": result.overall_accuracy,
            "OVERALL_CI": result.overall_ci,
            "OVERALL_LOW": result.overall_low,
            "OVERALL_HIGH": result.overall_high,
            "UNLABELLED": result.losses.unlabelled,
        }
