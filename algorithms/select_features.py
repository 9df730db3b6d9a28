"""landlearn:selectfeatures"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class SelectFeatures(Algorithm):
    """Finds the features that matter, and trains a model on those alone.

    'rfe' (recursive feature elimination) ranks the features by the classifier's own importance in
    each fold of a repeated cross-validation, and keeps the number that scores best. 'mda' does the
    same with a random forest's mean decrease in accuracy.

    'cfs' is the quickest: it keeps features that are related to the class but not to each other.
    'vsurf' is the slowest, and uses many forests to find a small set without redundancy.

    The accuracy given is that of the whole procedure: each fold is scored with features that were
    chosen without it. Prediction then reads only the selected bands.
    """

    title = "Select features"
    folder = Group.MODELS
    keywords = (
        "rfe, mda, cfs, vsurf, recursive feature elimination, variable selection, bands, ranking"
    )

    @override
    def declare(self) -> list[Any]:
        return [
            *shared.sample_table(),
            declare.choice("METHOD", "Method", "How to select features.", options.SELECTORS),
            shared.classifier(),
            shared.sizes(),
            *advanced(
                *shared.selection_settings(),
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
            shared.selected(),
        ]

    @override
    def work(self, run: Run) -> Results:
        selection = core.select_features(
            steps.samples(run),
            run["METHOD"],
            steps.method(run),
            job=run.job.part(0, 0.9),
            **run.options(*steps.SELECTION, "FOLDS", "SEED"),
        )
        results = steps.save_results(run, selection.training, selection)
        run.write("OUTPUT", selection.ranking())
        return {**results, "SELECTED": ";".join(selection.selected)}
