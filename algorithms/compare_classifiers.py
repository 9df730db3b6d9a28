"""landlearn:compareclassifiers"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.models.learners import CLASSIFIERS
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class CompareClassifiers(Algorithm):
    """Trains every combination of classifiers, selections, reductions and feature sets.

    All are validated on the same folds. The table gives each one's accuracy, number of features,
    times and Classification Optimization Score (COS), and says whether it differs significantly
    from the most accurate and from its classifier on all features.

    The winner is saved as a model. The accuracy given as a result is that of choosing a winner,
    which is lower than the winner's own score where that owes something to luck.
    """

    title = "Compare classifiers"
    folder = Group.MODELS
    keywords = "benchmark, model selection, cos, mcnemar, best dates, feature sets"

    @override
    def declare(self) -> list[Any]:
        def several(name: str, label: str, about: str, choices: Any, default: Any) -> Any:
            return declare.choice(name, label, about, choices, list(default), several=True)

        return [
            *shared.sample_table(),
            several(
                "CLASSIFIERS",
                "Classifiers",
                "The classifiers to try.",
                CLASSIFIERS,
                options.DEFAULT_CLASSIFIERS,
            ),
            several(
                "METHODS",
                "Selection methods",
                "The feature selections to try with each; 'none' keeps all the features.",
                ("none", *options.SELECTORS),
                ["none"],
            ),
            several(
                "REDUCTIONS",
                "Reductions",
                "The reductions to try with each, after any selection.",
                options.REDUCTIONS,
                ["none"],
            ),
            declare.text(
                "FEATURE_SETS",
                "Feature sets",
                "Named groups of features to try, such as spring=2024_04*; indices=NDVI*,NDWI*. "
                "All the features together are always tried too.",
            ),
            declare.boolean(
                "PAIRS",
                "Try every pair of sets",
                "The report then shows the errors as a grid, to find the best two dates.",
            ),
            declare.choice(
                "CHOOSE_BY",
                "Choose the winner by",
                "'accuracy' takes the most accurate model. 'cos' also rewards using few features.",
                options.CRITERIA,
            ),
            *advanced(
                declare.number(
                    "COS_WEIGHT",
                    "Weight of accuracy in COS",
                    "Accuracy counts this number squared times as much as saving features.",
                    3,
                    0.01,
                    100,
                ),
                shared.sizes(),
                *shared.selection_settings(),
                shared.hyperparameters(),
                shared.tune(),
                shared.balance(),
                *shared.components(),
            ),
            *shared.seed_and_threads(),
            optional(declare.vector_output("OUTPUT", "Comparison", "A row a model.")),
            optional(shared.model_output()),
            shared.report(),
            *shared.accuracies(),
            shared.selected(),
        ]

    @override
    def work(self, run: Run) -> Results:
        comparison = core.compare_classifiers(
            steps.samples(run),
            base=steps.method(run, "random_forest"),
            selection=core.SelectionSettings(**run.options(*steps.SELECTION)),
            job=run.job.part(0, 0.9),
            **run.options("CLASSIFIERS", "METHODS", "REDUCTIONS", "FEATURE_SETS", "PAIRS"),
            **run.options("CHOOSE_BY", "COS_WEIGHT", "FOLDS", "SEED"),
        )
        results = steps.save_results(run, comparison.training, comparison)
        run.write("OUTPUT", comparison.table())
        selected = ";".join(comparison.model.features)
        return {**results, "CV_ACCURACY": comparison.cv_accuracy, "SELECTED": selected}
