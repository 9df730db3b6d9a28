"""landlearn:predict"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.runtime.options import SMOOTHINGS
from .framework import declare, scenes, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, on_request, optional

if TYPE_CHECKING:
    from .framework.run import Run


class Predict(Algorithm):
    """Applies a model to rasters, and writes class, probability and uncertainty maps in one pass.

    Bands are found by name, so their order does not matter, and only those that the model uses are
    read. A pixel is left unmapped where one of them is missing, unless the model imputes.

    A model that was trained on scenes or derived features makes its features again, from other
    scenes or bands.

    The report shows the map beside the imagery, its areas, and where it is uncertain.

    The rasters may be of any size: they are read and written a tile at a time.
    """

    title = "Predict map"
    folder = Group.MAPS
    keywords = "classify, apply model, probability, uncertainty, land cover"

    @override
    def declare(self) -> list[Any]:
        smoothing = declare.choice(
            "SMOOTHING",
            "Smoothing (by default, as the model says)",
            "'edge_aware' evens out the probabilities of neighbours that look alike, and 'none' "
            "decides each pixel alone. By default a model from 'Classify image' does as it did "
            "there, and others do not smooth. A regressor is never smoothed.",
            SMOOTHINGS,
            None,
        )
        return [
            shared.model(),
            *shared.rasters(for_learning=False, beside_scenes=True),
            optional(smoothing),
            *shared.map_area(),
            *advanced(
                *shared.band_matching(),
                shared.check_ranges(),
                scenes.scheduler(),
                shared.threads(),
            ),
            optional(shared.class_map()),
            *shared.probability_maps(),
            on_request(shared.report()),
        ]

    @override
    def work(self, run: Run) -> Results:
        given = run.options("BAND_MATCHING", "RENAME", "CHECK_RANGES", "SCHEDULER")
        model = core.load_model(run["MODEL"], run.job)
        prediction = steps.predict(run, model, run.stack(model.recipe), run.job, **given)
        steps.report(run, prediction)
        return {"UNMAPPED_SHARE": prediction.unmapped_share}
