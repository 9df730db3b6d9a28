"""A model's settings, spelt out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .blocks import facts
from .formats import setting
from .page import Block
from .variance import TITLES

if TYPE_CHECKING:
    from ..models.results import Trained

ZERO_IS_A_WORD = ("mtry", "max_depth")
"""Settings for which 0 means "automatic" or "no limit"."""

_TITLES = {
    "C": "Cost (C)",
    "coef0": "Kernel constant (coef0)",
    "colsample_bynode": "Share of features a split",
    "colsample_bytree": "Share of features a tree",
    "k": "Neighbours (k)",
    "max_bin": "Bins a feature (max_bin)",
    "max_depth": "Depth limit (max_depth)",
    "min_child_weight": "Least weight of a leaf",
    "min_leaf": "Smallest leaf (min_leaf)",
    "mtry": "Features tried at a split (mtry)",
    "reg_lambda": "Penalty (reg_lambda)",
    "smoothing": "Variance smoothing",
    "subsample": "Share of samples a tree",
}
_ALPHAS = {"cart": "Pruning (alpha)", "linear": "Ridge penalty (alpha)"}
_KERNELS_USING = {
    "gamma": ("rbf", "polynomial", "sigmoid"),
    "degree": ("polynomial",),
    "coef0": ("polynomial", "sigmoid"),
}


def setting_title(name: str, training: Trained) -> str:
    """A hyperparameter's name, spelt out where it is cryptic."""
    if name == "alpha":
        return _ALPHAS.get(training.model.settings["estimator"], "Alpha")
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def settings(training: Trained) -> Block:
    """Those that had an effect."""
    recipe, samples = training.recipe, training.samples
    values = {"Classifier" if training.model.is_classifier else "Regressor": recipe.learner.title}
    kernel = recipe.params.get("kernel")
    for name in recipe.params:
        if kernel and kernel not in _KERNELS_USING.get(name, (kernel,)):
            continue
        searched = " (searched)" if training.search and name in training.search.grid else ""
        values[setting_title(name, training)] = _value(name, training) + searched
    if training.projections:
        steps = ", then ".join(TITLES[step.kind] for step in training.projections)
        values["Reduction"] = steps
    values["Class field" if training.model.is_classifier else "Target field"] = samples.target
    if training.model.is_classifier:
        values["Classes balanced"] = "yes" if recipe.balance else "no"
    is_standardised = recipe.learner.standardise or training.projections
    values |= {
        "Features standardised": "yes" if is_standardised else "no",
        "Missing values": "filled with medians" if samples.impute else "skipped",
        "Seed": str(recipe.seed),
    }
    return facts("Settings", values)


def _value(name: str, training: Trained) -> str:
    value = training.recipe.params[name]
    if name == "mtry" and value > len(training.inputs):
        return f"{value} (all {len(training.inputs)})"
    if value or name not in ZERO_IS_A_WORD:
        return setting(value)
    if name == "max_depth":
        return "0 (no limit)"
    return f"0 ({'square root' if training.model.is_classifier else 'a third'} of the features)"
