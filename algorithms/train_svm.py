"""landlearn:trainsvm"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced

if TYPE_CHECKING:
    from .framework.run import Run


class TrainSvm(Algorithm):
    """Trains a support vector machine on standardised features, with calibrated probabilities.

    Unless you set them, cost and gamma are searched from 0.001 to 1000 by cross-validation, and
    the report shows the scores as a heat map.

    Samples of one group are held out together, and each fold is scored at the settings that the
    other folds chose, so the search does not flatter the accuracy.
    """

    title = "Train SVM"
    folder = Group.MODELS
    keywords = "support vector machine, classifier, supervised, kernel, grid search"

    @override
    def declare(self) -> list[Any]:
        gamma = declare.number(
            "GAMMA",
            "Gamma",
            "How local the kernel is: higher bends the boundaries more. Unset, it is "
            "searched. The linear kernel has none.",
            None,
        )
        return [
            *shared.sample_table(),
            declare.choice(
                "KERNEL",
                "Kernel",
                "The shape of the boundaries between classes. 'rbf' suits most imagery.",
                options.KERNELS,
            ),
            declare.number(
                "COST",
                "Cost",
                "The penalty on misclassified samples: higher fits them more closely. Unset, it "
                "is searched.",
                None,
            ),
            declare.precise(gamma),
            *advanced(
                declare.integer("DEGREE", "Degree", "The polynomial kernel's degree.", 3, 1, 5),
                shared.balance(),
            ),
            *shared.seed_and_threads(),
            shared.model_output(),
            shared.report(),
            *shared.accuracies(),
        ]

    @override
    def work(self, run: Run) -> Results:
        settings = run.options("KERNEL", "COST", "GAMMA", "DEGREE")
        return steps.train(run, steps.method(run, "svm", **settings))
