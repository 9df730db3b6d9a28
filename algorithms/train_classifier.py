"""landlearn:trainclassifier"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from .framework import shared, steps
from .framework.algorithm import Algorithm, Group, Results

if TYPE_CHECKING:
    from .framework.run import Run


class TrainClassifier(Algorithm):
    """Trains any of eleven classifiers on a table of samples, perhaps after reducing dimensions.

    All of them give probabilities, and are measured by the same cross-validation with whole groups
    held out.

    A reduction is fitted inside each fold and stored in the model, so prediction takes the same
    raw bands as training. The SVM's cost and gamma, and the pruning of a CART, are searched unless
    you set them.
    """

    title = "Train classifier"
    folder = Group.MODELS
    keywords = (
        "xgboost, extra trees, cart, decision tree, knn, maximum likelihood, logistic, "
        "naive bayes, mlp, neural network, ensemble, pca, lda, hyperspectral"
    )

    @override
    def declare(self) -> list[Any]:
        return [
            *shared.sample_table(),
            shared.classifier(),
            shared.hyperparameters(),
            shared.tune(),
            shared.balance(),
            *shared.reduction(),
            *shared.seed_and_threads(),
            shared.model_output(),
            shared.report(),
            *shared.accuracies(),
            QgsProcessingOutputNumber("OOB_ERROR", "Out-of-bag error of a random forest"),
        ]

    @override
    def work(self, run: Run) -> Results:
        return steps.train(run, steps.method(run))
