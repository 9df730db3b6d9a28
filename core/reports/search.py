"""The scores of a grid search, and the names of the hyperparameters."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..models.results import Regression, Trained, Training
from ..models.search import Search
from ..runtime.arrays import Array
from ..runtime.text import counted
from .charts import Series, line_chart
from .formats import decimals_for, number, percent, setting
from .page import Block, Section, paragraph, warning
from .tables import Cell, Header, bars, matrix, share_bars, table

ZERO_IS_AUTOMATIC = ("mtry", "max_depth", "steps")
"""Hyperparameters for which 0 means "automatic" or "no limit"."""

_TITLES = {
    "C": "Cost (C)",
    "coef0": "Kernel constant (coef0)",
    "colsample_bynode": "Share of features a split",
    "colsample_bytree": "Share of features a tree",
    "k": "Neighbours (k)",
    "layers": "Hidden layers",
    "learning_rate_init": "Learning rate of Adam",
    "max_bin": "Bins a feature (max_bin)",
    "max_depth": "Depth limit (max_depth)",
    "min_child_weight": "Least weight of a leaf",
    "min_leaf": "Smallest leaf (min_leaf)",
    "mtry": "Features tried at a split (mtry)",
    "penalty": "Penalty on squared weights",
    "reg_lambda": "Penalty (reg_lambda)",
    "smoothing": "Variance smoothing",
    "steps": "Steps of the optimiser",
    "subsample": "Share of samples a tree",
    "units": "Units a hidden layer",
}
_ALPHAS = {"cart": "Pruning (alpha)", "linear": "Ridge penalty (alpha)"}
_BEST_ROWS = 15
_LEAST_GAIN = 0.001
_NEGLIGIBLE = 1e-9


class _Scores(NamedTuple):
    """A search as it is shown: `values` are accuracies or RMSEs, with one axis a setting."""

    titles: list[str]
    settings: list[list[Any]]
    values: Array
    best: tuple[int, ...]
    is_share: bool
    caveat: str

    @property
    def measure(self) -> str:
        return "Selection score" if self.is_share else "Selection RMSE"

    @property
    def signed(self) -> Array:
        """Higher is better."""
        return self.values if self.is_share else -self.values

    def bars(self, values: Array) -> list[Cell]:
        return share_bars(values) if self.is_share else bars(values, [*map(number, values)])


def score_caveat(training: Training | Regression, choice: str) -> str:
    """Why the scores that made a choice are not the model's accuracy."""
    if training.model.is_classifier:
        measure = "balanced accuracies" if training.recipe.balance else "accuracies"
        luck = "highest is partly luck and is not the model’s accuracy"
    else:
        measure, luck = "RMSEs", "lowest is partly luck and is not the model’s error"
    text = f"These are selection scores: cross-validated {measure} that chose the {choice}, so the "
    text += f"{luck}. "
    if training.validation:
        return text + f"For the summary, each fold used the {choice} that the other folds chose."
    return text + "With too few groups to hold out, they come from a random split and flatter."


def search_sections(training: Training | Regression) -> list[Section]:
    """The search, if there was one."""
    search = training.search
    if search is None:
        return []
    scores = _sorted_scores(search, training)
    top = scores.values[scores.best]
    best = ", ".join(f"{name} = {setting(value)}" for name, value in search.best.items())
    text = (
        f"{counted(search.scores.size, 'candidate')} were tried on "
        f"{counted(search.rows, 'sample')}. The best was {best}, with a selection "
        + (f"score of {percent(top)}." if scores.is_share else f"RMSE of {number(top)}.")
    )
    figure = {1: _one_setting, 2: _heat_map}.get(len(search.grid), _best_candidates)(scores)
    edges = _boundary_warnings(list(search.grid), scores, training)
    return [Section("Search for settings", [paragraph(text), *edges, figure])]


def _sorted_scores(search: Search, training: Training | Regression) -> _Scores:
    """The grid and its scores with strings first and numbers rising, however they were typed."""
    is_share, settings, best = training.model.is_classifier, [], []
    scores = search.scores if is_share else np.sqrt(np.abs(search.scores))
    for axis, (name, values) in enumerate(search.grid.items()):
        order = np.argsort([-np.inf if isinstance(v, str) else v for v in values], kind="stable")
        scores = scores.take(order, axis)
        settings.append([values[index] for index in order])
        best.append(settings[-1].index(search.best[name]))
    titles = [setting_title(name, training) for name in search.grid]
    caveat = score_caveat(training, "settings")
    return _Scores(titles, settings, scores, tuple(best), is_share, caveat)


def _boundary_warnings(names: Sequence[str], scores: _Scores, training: Trained) -> Iterator[Block]:
    """Warn where the score still improves at an end of the grid that could be moved."""
    top = scores.values[scores.best]
    if top == float(scores.is_share):
        return
    for axis, (name, values) in enumerate(zip(names, scores.settings, strict=True)):
        automatic = [0] if name in ZERO_IS_AUTOMATIC else []
        places = [
            at for at, v in enumerate(values) if not isinstance(v, str) and v not in automatic
        ]
        place, allowed = scores.best[axis], training.recipe.learner.hyperparameters[name]
        if len(places) < 2 or place not in (places[0], places[-1]):
            continue
        best = values[place]
        if place == places[0]:
            is_open = best > max(allowed.low, _NEGLIGIBLE, len(automatic))
            inner, end, beyond = places[1], "lowest", "lower"
        else:
            is_open = best < (training.n_inputs if name == "mtry" else allowed.high)
            is_open &= not (name == "max_depth" and 0 in values)
            inner, end, beyond = places[-2], "highest", "higher"
        gain = scores.signed[scores.best] - scores.signed.take(inner, axis).max()
        if is_open and gain >= _LEAST_GAIN * (1 if scores.is_share else top):
            yield warning(
                f"The best {name}, {setting(best)}, is the {end} value tried. It lies on the edge "
                f"of the grid, so a {beyond} one might do better."
            )


def _one_setting(scores: _Scores) -> Block:
    (name,), (values,), (place,) = scores.titles, scores.settings, scores.best
    title = f"{scores.measure} of each candidate"
    # Zero often stands for "automatic" or "no limit", which has no place on an axis.
    if len(values) < 3 or any(isinstance(value, str) or not value for value in values):
        rows = zip(map(setting, values), scores.bars(scores.values), strict=True)
        return table(title, [name, scores.measure], rows, caption=scores.caveat, marked=[place])
    return line_chart(
        title,
        Series(name, np.array(values)),
        Series(scores.measure, scores.values, scores.is_share),
        annotation=(place, f"best: {setting(values[place])}"),
        is_search=True,
        caption=scores.caveat,
    )


def _heat_map(scores: _Scores) -> Block:
    rows, columns = (
        Header(title, [Cell(setting(value)) for value in values])
        for title, values in zip(scores.titles, scores.settings, strict=True)
    )
    if scores.is_share:
        signed, shown, decimals = scores.values, 100 * scores.values, 1
    else:
        # An error has no ceiling, and one wild candidate would take the whole range of shades.
        lowest = scores.values.min()
        signed = -scores.values.clip(max=2 * lowest)
        shown, decimals = scores.values, decimals_for(lowest / 10)
    # Most of a wide grid is far from the best; the power spreads the shades over the top scores.
    shades = 0.04 + 0.96 * ((signed - signed.min()) / (np.ptp(signed) or 1)) ** 3
    return matrix(
        "Selection scores (%)" if scores.is_share else scores.measure,
        rows,
        columns,
        [[number(score, decimals) for score in line] for line in shown],
        shades,
        marked=(scores.best[0], scores.best[1]),
        caption=f"Darker is better, and the best is framed. {scores.caveat}",
    )


def _best_candidates(scores: _Scores) -> Block:
    signed = scores.signed
    places = sorted(np.ndindex(signed.shape), key=lambda at: (at != scores.best, -signed[at]))
    places = places[:_BEST_ROWS]
    cells = scores.bars(np.array([scores.values[at] for at in places]))
    rows: list[list[Cell | str]] = [
        [*(setting(values[index]) for values, index in zip(scores.settings, at, strict=True)), bar]
        for at, bar in zip(places, cells, strict=True)
    ]
    header = [*scores.titles, scores.measure]
    title = f"The best {len(rows)} of {signed.size:,} candidates"
    return table(title, header, rows, caption=scores.caveat, marked=[0], ranked=True)


def setting_title(name: str, training: Trained) -> str:
    """A hyperparameter's name, spelt out where it is cryptic."""
    if name == "alpha":
        return _ALPHAS.get(training.model.settings["estimator"], "Alpha")
    return _TITLES.get(name, name.replace("_", " ").capitalize())
