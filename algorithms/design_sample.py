"""landlearn:designsample"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis, QgsProcessingOutputNumber

from .. import core
from ..core.runtime import options
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced

if TYPE_CHECKING:
    from .framework.run import Run


class DesignSample(Algorithm):
    """Draws random points in every class of a map, to label and then to assess the map with.

    The number of points follows from the precision that you ask for (Olofsson et al. 2014). It
    works for any raster of classes.

    Label each point in its field 'reference', a drop-down of the map's classes, from better
    evidence than the map and without looking at the map. The fields that tell the map's class are
    hidden for that reason. Work in the order of the field 'point', which is random, and move, copy
    or add none. Then run 'Assess accuracy'.

    Save the points to a file: a temporary layer and its labels are lost when QGIS closes. A file
    that holds labels is never replaced.
    """

    title = "Design sample"
    folder = Group.ACCURACY
    keywords = "stratified random points, validation, sample size, reference data, olofsson"

    @override
    def declare(self) -> list[Any]:
        return [
            declare.raster("MAP", "Class map", "One band of class codes. Nodata is not sampled."),
            declare.number(
                "TARGET_SE",
                "Target standard error",
                "Of overall accuracy, as a fraction: 0.01 gives a 95% interval of about 2 "
                "percentage points on either side. Half the error takes four times the points.",
                0.01,
                0,
                0.5,
            ),
            declare.text(
                "EXPECTED_USERS",
                "Expected user's accuracies",
                "A guess at how much of each mapped class is right: one fraction, or one a class "
                "in the order of their codes, with commas between them. It sets only the size.",
                "0.8",
            ),
            declare.choice(
                "ALLOCATION",
                "Allocation",
                "'proportional' shares the points by area, 'minimum' does so after giving rare "
                "classes enough for an accuracy of their own, and 'equal' gives all the same.",
                options.ALLOCATIONS,
            ),
            *advanced(
                declare.integer(
                    "MIN_PER_CLASS",
                    "Minimum points per class",
                    "What the allocation 'minimum' gives a rare class.",
                    50,
                    2,
                ),
                declare.integer(
                    "COUNT",
                    "Number of points",
                    "A sample size to use instead of the one that the target gives.",
                    None,
                    1,
                ),
            ),
            *shared.seed_and_threads(),
            declare.vector_output(
                "OUTPUT",
                "Points to label",
                "Pixel centres in random order, with an empty reference, the stratum and the "
                "weight: the hectares that the point stands for.",
                Qgis.ProcessingSourceType.VectorPoint,
            ),
            QgsProcessingOutputNumber("SAMPLE_SIZE", "Number of points"),
        ]

    @override
    def work(self, run: Run) -> Results:
        from ..core.assessment.record import MAP_CLASS_FIELDS, POINT
        from .framework.styling import DropDown

        design = core.design_sample(
            run.raster("MAP"),
            job=run.job.part(0, 0.9),
            **run.options("TARGET_SE", "EXPECTED_USERS", "ALLOCATION"),
            **run.options("MIN_PER_CLASS", "COUNT", "SEED"),
        )
        form = DropDown(
            options.REFERENCE_FIELD, design.legend, hidden=MAP_CLASS_FIELDS, title=POINT
        )
        run.write("OUTPUT", design.points, form)
        return {"SAMPLE_SIZE": design.size}
