"""landlearn:trainrandomforest"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from ..core.runtime.limits import MAX_TREES
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced

if TYPE_CHECKING:
    from .framework.run import Run


class TrainRandomForest(Algorithm):
    """Trains a random forest on a table of samples, and measures it by cross-validation.

    Samples of one group, such as the pixels of a polygon, are held out together, so the accuracy
    says how the model does on places that it has not seen.

    The report gives the confusion matrix, the out-of-bag error by class and against the number of
    trees, and each feature's Gini and permutation importance.
    """

    title = "Train random forest"
    folder = Group.MODELS
    keywords = "rf, classifier, supervised, out-of-bag, importance"

    @override
    def declare(self) -> list[Any]:
        return [
            *shared.sample_table(),
            declare.integer(
                "TREES",
                "Trees",
                "The number of trees. The report shows where more of them stop helping.",
                500,
                1,
                MAX_TREES,
            ),
            shared.tune("the number of features tried at a split, unless that is set,"),
            *advanced(
                declare.integer(
                    "MTRY",
                    "Features tried at a split",
                    "How many features each split chooses from; 0 for the square root of all.",
                    0,
                ),
                declare.integer(
                    "MIN_LEAF",
                    "Smallest leaf",
                    "The fewest samples in a leaf. Larger leaves give a smaller, faster model.",
                    1,
                    1,
                ),
                shared.balance(),
            ),
            *shared.seed_and_threads(),
            shared.model_output(),
            shared.report(),
            *shared.accuracies(),
            QgsProcessingOutputNumber("OOB_ERROR", "Out-of-bag error"),
        ]

    @override
    def work(self, run: Run) -> Results:
        settings = {"trees": run["TREES"], "mtry": run["MTRY"] or None, "min_leaf": run["MIN_LEAF"]}
        return steps.train(run, steps.method(run, "random_forest", **settings))
