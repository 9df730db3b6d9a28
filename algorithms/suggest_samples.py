"""landlearn:suggestsamples"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from ..core.runtime.limits import MAX_SUGGESTIONS
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results

if TYPE_CHECKING:
    from .framework.run import Run


class SuggestSamples(Algorithm):
    """Finds the places where new labels would improve a map the most.

    These are the pixels whose two likeliest classes are closest, spread out in space and shared
    among the pairs of classes that the model confuses. Label them in order, as far as time allows,
    add them to the training samples and train again. Then ask for more.

    The points are for training only. They are chosen where the model is weakest, so they cannot
    measure the map's accuracy.
    """

    title = "Suggest samples"
    folder = Group.SAMPLES
    keywords = "active learning, uncertainty sampling, margin, where to label next"

    @override
    def declare(self) -> list[Any]:
        mask, invert, extent, _ = shared.map_area()
        return [
            declare.raster(
                "PROBABILITY",
                "Class probabilities",
                "One band a class, as percent or fractions, from 'Predict map' or another program.",
            ),
            declare.integer("COUNT", "Points", "How many to suggest.", 50, 1, MAX_SUGGESTIONS),
            declare.number(
                "MIN_DISTANCE",
                "Minimum distance between points (metres)",
                "On the ground, in any CRS. By default: half the spacing of as many points laid "
                "evenly over the map.",
                None,
            ),
            declare.with_help(
                mask, "Look only inside these polygons, or where this raster is not 0 or nodata."
            ),
            invert,
            declare.with_help(extent, "Look only inside this rectangle."),
            *shared.seed_and_threads(),
            declare.vector_output(
                "OUTPUT",
                "Points to label",
                "Each has an empty class, the two likeliest classes, and the margin between their "
                "probabilities, from 0 to 1.",
                Qgis.ProcessingSourceType.VectorPoint,
            ),
        ]

    @override
    def work(self, run: Run) -> Results:
        from .framework.styling import DropDown

        suggestions = core.suggest_samples(
            run.raster("PROBABILITY"),
            **run.mask(),
            extent=run.extent("EXTENT"),
            job=run.job.part(0, 0.9),
            **run.options("COUNT", "MIN_DISTANCE", "SEED"),
        )
        form = DropDown("class", suggestions.legend, as_labelled=True)
        run.write("OUTPUT", suggestions.points, form)
        return {}
