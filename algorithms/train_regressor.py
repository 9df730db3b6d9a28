"""landlearn:trainregressor"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from ..core.models.learners import REGRESSORS
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced

if TYPE_CHECKING:
    from .framework.run import Run


class TrainRegressor(Algorithm):
    """Trains a model of a continuous variable, such as biomass, tree cover or depth.

    To make its table, run 'Sample rasters' without a class field and list the measured field under
    'Fields to keep'. It appears with the prefix src_.

    The errors come from cross-validation with whole groups held out. 'Predict map' then writes the
    values and, for a forest, their spread over the trees.
    """

    title = "Train regressor"
    folder = Group.MODELS
    keywords = (
        "regression, continuous, biomass, rmse, random forest, svr, xgboost, linear, mlp, "
        "neural network, ensemble"
    )

    @override
    def declare(self) -> list[Any]:
        target = declare.field(
            "TARGET_FIELD", "Target field", "The numeric field to predict.", "SAMPLES"
        )
        figures = {
            "CV_RMSE": "Cross-validated root mean square error",
            "CV_MAE": "Cross-validated mean absolute error",
            "CV_R2": "Cross-validated R²",
            "OOB_ERROR": "Out-of-bag RMSE of a random forest",
            "TEST_RMSE": "RMSE on the test samples",
            "TEST_R2": "R² on the test samples",
        }
        return [
            *shared.sample_table(target),
            declare.choice("REGRESSOR", "Regressor", "The kind of model.", REGRESSORS),
            shared.hyperparameters(),
            shared.tune(),
            *advanced(*shared.reduction(("none", "pca", "kpca"))),
            *shared.seed_and_threads(),
            shared.model_output(),
            shared.report(),
            *(QgsProcessingOutputNumber(*figure) for figure in figures.items()),
        ]

    @override
    def work(self, run: Run) -> Results:
        return steps.train(run, steps.method(run, run["REGRESSOR"]))
