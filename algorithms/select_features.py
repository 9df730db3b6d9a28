"""landlearn:selectfeatures"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingOutputString

from .. import core
from ..core import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class SelectFeatures(Algorithm):
    """Finds the features that matter, and trains a model on those alone.

    Recursive feature elimination (rfe) ranks the features in each fold of a repeated
    cross-validation, scores the top ones at each size, and keeps the size that scores best.

    The accuracy given is that of the whole procedure: each fold is scored with features that were
    chosen without it. Prediction then reads only the selected bands.
    """

    title = "Select features"
    folder = Group.MODELS
    keywords = "rfe, recursive feature elimination, variable selection, bands, ranking"

    def declare(self) -> list[Any]:
        return [
            *shared.sample_table(),
            declare.choice("METHOD", "Method", "How to select features.", options.SELECTORS),
            shared.classifier(),
            declare.text(
                "SIZES",
                "Subset sizes",
                "The numbers of features to try, such as 1-10, 15, 20. By default: 1 to 10, 15, "
                "20, 25, 30, 40, 50 and so on. All the features are always tried too.",
            ),
            *advanced(
                declare.integer(
                    "REPEATS",
                    "Repeats",
                    "How often to repeat the cross-validation; 0 for 5 on small tables and fewer "
                    "on large ones.",
                    0,
                    0,
                    100,
                ),
                declare.number(
                    "TOLERANCE",
                    "Tolerance",
                    "Take the smallest size whose score is within this fraction of the best, such "
                    "as 0.015 for 1.5%.",
                    0,
                    0,
                    0.5,
                ),
                declare.switch(
                    "RERANK",
                    "Rank again after each cut",
                    "Slower, and sometimes better where features are strongly correlated.",
                ),
                shared.hyperparameters(),
                shared.tune(),
                shared.balance(),
            ),
            *shared.seed_and_threads(),
            optional(shared.model_output()),
            optional(
                declare.vector_output(
                    "OUTPUT", "Ranking", "A row a feature, with its rank and whether it was kept."
                )
            ),
            shared.report(),
            *shared.accuracies(),
            QgsProcessingOutputString("SELECTED", "Selected features"),
        ]

    def work(self, run: Run) -> Results:
        selection = core.select_features(
            steps.samples(run),
            run["METHOD"],
            steps.method(run),
            job=run.job.part(0, 0.9),
            **run.options("SIZES", "REPEATS", "TOLERANCE", "RERANK", "FOLDS", "SEED"),
        )
        results = steps.keep(run, selection.training, selection)
        run.write("OUTPUT", selection.ranking())
        return {**results, "SELECTED": ";".join(selection.selected)}
