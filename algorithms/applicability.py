"""landlearn:applicability"""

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


class Applicability(Algorithm):
    """Shows where a model has seen nothing similar, so that its accuracy does not apply.

    A pixel's dissimilarity is its distance to the most similar training sample, with the features
    weighted by their importance. It is outside the area of applicability if that is unusually far,
    judged by the samples that cross-validation held out (Meyer and Pebesma 2021).

    Give the samples that the model was trained on, and the same validation settings. Label more
    samples outside the area, or leave it out of the map by using it as the mask of 'Predict map'.
    """

    title = "Area of applicability"
    folder = Group.MAPS
    keywords = "AOA, dissimilarity index, extrapolation, novelty, transferability, CAST"

    @override
    def declare(self) -> list[Any]:
        weighting = (
            "'importance' weights each feature by what shuffling it costs on held-out samples. "
            "'equal' also notices changes in features that the model all but ignores."
        )
        area = "1 where the model has seen similar samples, and 0 where it has not."
        index = (
            "The distance to the most similar sample: 0 for an identical one, and 1 for the mean "
            "distance between samples."
        )
        return [
            shared.model(),
            declare.table("SAMPLES", "Samples", "The table that the model was trained on."),
            *shared.rasters(for_learning=False, beside_scenes=True),
            *shared.map_area(),
            *advanced(
                declare.choice("WEIGHTING", "Weight features by", weighting, options.WEIGHTINGS),
                shared.group_field("SAMPLES"),
                shared.folds(),
                *shared.fold_grouping(),
                *shared.band_matching(),
                shared.check_ranges(),
            ),
            *shared.seed_and_threads(),
            optional(declare.raster_output("OUTPUT", "Area of applicability", area)),
            optional(declare.raster_output("DISSIMILARITY", "Dissimilarity index", index)),
            QgsProcessingOutputNumber("THRESHOLD", "Highest dissimilarity inside the area"),
            QgsProcessingOutputNumber("INSIDE_SHARE", "Share of the mapped pixels inside the area"),
        ]

    @override
    def work(self, run: Run) -> Results:
        model = core.load_model(run["MODEL"], run.job)
        result = core.applicability(
            model,
            run.table("SAMPLES", with_geometry=steps.needs_positions(run)),
            run.stack(model.recipe),
            run.path("OUTPUT"),
            dissimilarity=run.path("DISSIMILARITY"),
            **run.mask(),
            extent=run.extent("EXTENT"),
            job=run.job,
            **run.options("WEIGHTING", "GROUP_FIELD", "FOLDS", "BLOCK_SIZE"),
            **run.options("VALIDATION", "BAND_MATCHING", "RENAME", "CHECK_RANGES", "SEED"),
        )
        return {
            "THRESHOLD": result.threshold,
            "INSIDE_SHARE": result.inside_share,
            "UNMAPPED_SHARE": result.coverage.unmapped_share,
        }
