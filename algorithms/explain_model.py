"""landlearn:explainmodel"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from .. import core
from ..core.runtime.limits import MAX_SAMPLES, SHAP_ROWS
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, on_request, optional

if TYPE_CHECKING:
    from .framework.run import Run


class ExplainModel(Algorithm):
    """Shows which features a model relies on, and how its predictions change with them.

    A feature's importance is the accuracy lost when its values are shuffled, overall and by class.
    Strongly correlated features share their importance, and are pointed out.

    The report also draws the partial dependence of each class's probability on the top features,
    in their own units. Samples that the model was trained on are recognised: it is then trained
    again in folds, and importance comes from the groups that are held out.

    SHAP values divide each sample's prediction among the features. They are exact for CART, forests
    and XGBoost regressors without a reduction, and sampled for other models. The report draws them
    by class for a few hundred samples.
    """

    title = "Explain model"
    folder = Group.MODELS
    keywords = (
        "permutation importance, partial dependence, SHAP, Shapley values, interpretation, "
        "correlated features"
    )

    @override
    def declare(self) -> list[Any]:
        label = "The field of true classes or values. By default: the one the model was trained on."
        drawn = "The features whose partial dependence to draw. By default: the top six."
        groups = (
            "If the model was trained on these samples, those with the same value are held out "
            "together. By default: the groups of training, or group_id."
        )
        return [
            shared.model(),
            shared.samples(),
            optional(declare.field("FEATURES", "Features to draw", drawn, "SAMPLES", several=True)),
            *advanced(
                optional(declare.field("CLASS_FIELD", "Class field", label, "SAMPLES")),
                optional(declare.field("GROUP_FIELD", "Group field", groups, "SAMPLES")),
                declare.integer(
                    "REPEATS", "Repeats", "How often to shuffle each feature; 0 for 5.", 0, 0, 50
                ),
                declare.integer(
                    "SHAP_ROWS",
                    "Most samples with SHAP values",
                    "Of more samples, so many are drawn at random; 0 for all.",
                    SHAP_ROWS,
                    0,
                    MAX_SAMPLES,
                ),
            ),
            *shared.seed_and_threads(),
            optional(
                declare.vector_output(
                    "OUTPUT",
                    "Importance",
                    "A row a feature: its importance, the probability of the true class that it "
                    "is worth (p_drop), its importance for each class (i_), and a similar feature.",
                )
            ),
            on_request(
                declare.vector_output(
                    "SHAP",
                    "SHAP values",
                    "A row a sample. Its base plus its values (shap_) is the probability of its "
                    "predicted class, or the predicted value of a regressor.",
                )
            ),
            shared.report(),
        ]

    @override
    def work(self, run: Run) -> Results:
        for_report = "summary" if run.path("REPORT") else "none"
        explanation = core.explain_model(
            run["MODEL"],
            run.table("SAMPLES"),
            shap="samples" if run.is_requested("SHAP") else for_report,
            job=run.job.part(0, 0.9),
            **run.options("CLASS_FIELD", "FEATURES", "GROUP_FIELD", "REPEATS", "SHAP_ROWS", "SEED"),
        )
        steps.report(run, explanation)
        run.write("OUTPUT", explanation.table())
        if run.is_requested("SHAP"):
            run.write("SHAP", run.job.without_progress().call(explanation.shap.table))
        return {}
