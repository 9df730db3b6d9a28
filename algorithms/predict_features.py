"""landlearn:predictfeatures"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, on_request, optional

if TYPE_CHECKING:
    from .framework.run import Run


class PredictFeatures(Algorithm):
    """Applies a model to the rows of a layer or a table.

    The input needs a field for each of the model's features, with the same name. The output is a
    copy with the field 'predicted' and a probability 'p_' for each class.

    They are NULL in a row that lacks a value, unless the model imputes. The predictions can also
    be painted into a raster, to assess its accuracy or areas like those of any other map.
    """

    title = "Predict features"
    folder = Group.MAPS
    keywords = "classify, apply model, table, vector, objects, rows"

    @override
    def declare(self) -> list[Any]:
        return [
            shared.model(),
            declare.table("INPUT", "Features or table", "The rows to predict."),
            optional(
                declare.raster(
                    "GRID",
                    "Paint on the pixels of",
                    "The raster whose pixels the painted map takes, such as the segments.",
                )
            ),
            *advanced(shared.check_ranges(), shared.threads()),
            declare.vector_output("OUTPUT", "Predicted", "The input with its predictions."),
            on_request(
                declare.raster_output(
                    "MAP", "Painted map", "The predictions, on the pixels chosen above (GRID)."
                )
            ),
        ]

    @override
    def work(self, run: Run) -> Results:
        from .framework.styling import by_class

        path, grid = run.path("MAP"), run.raster("GRID")
        if path and not grid:
            raise core.LandlearnError(
                "MAP needs pixels to paint. Set GRID to the segments or image."
            )
        model = core.load_model(run["MODEL"], run.job)
        table = run.required_table("INPUT", with_geometry=bool(path))
        predicted = core.predict_features(
            model, table, check_ranges=run["CHECK_RANGES"], job=run.job.part(0, 0.6)
        )
        if path:
            core.paint_predictions(model, predicted, grid, path, job=run.job.part(0.6, 0.9))
        added = [
            name for name, new in predicted.columns.items() if new is not table.columns.get(name)
        ]
        layer = run.input_features("INPUT", predicted, added=added)
        style = by_class("predicted", model.legend) if model.is_classifier else None
        run.write("OUTPUT", layer, style)
        return {}
