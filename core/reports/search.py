"""The scores of a search for the best settings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array
from ..runtime.text import counted
from .blocks import Cell, bars, paragraph, table, warning
from .confusion import share_bars
from .formats import decimals_for, number, percent, setting
from .lines import Axis, Mark, line_figure
from .matrix import Side, matrix
from .page import Block, Section
from .settings import ZERO_IS_A_WORD, setting_title

if TYPE_CHECKING:
    from ..models.results import Regression, Trained, Training
    from ..models.search import Search

_BEST_ROWS = 15
_LEAST_GAIN = 0.001
_AS_GOOD_AS_ZERO = 1e-9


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
    def row_scores(self) -> Array:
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
    scores = _arranged(search, training)
    top = scores.values[scores.best]
    best = ", ".join(f"{name} = {setting(value)}" for name, value in search.best.items())
    text = (
        f"{counted(search.scores.size, 'candidate')} were tried on "
        f"{counted(search.rows, 'sample')}. The best was {best}, with a selection "
        + (f"score of {percent(top)}." if scores.is_share else f"RMSE of {number(top)}.")
    )
    figure = {1: _one_setting, 2: _heat_map}.get(len(search.grid), _best_few)(scores)
    edges = _edges(list(search.grid), scores, training)
    return [Section("Search for settings", [paragraph(text), *edges, figure])]


def _arranged(search: Search, training: Training | Regression) -> _Scores:
    """The grid and its scores with words first and numbers rising, however they were typed."""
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


def _edges(names: Sequence[str], scores: _Scores, training: Trained) -> Iterator[Block]:
    """Warn where the score still improves at an end of the grid that could be moved."""
    top = scores.values[scores.best]
    if top == float(scores.is_share):
        return
    for axis, (name, values) in enumerate(zip(names, scores.settings, strict=True)):
        words = [0] if name in ZERO_IS_A_WORD else []
        places = [at for at, v in enumerate(values) if not isinstance(v, str) and v not in words]
        place, allowed = scores.best[axis], training.recipe.learner.hyperparameters[name]
        if len(places) < 2 or place not in (places[0], places[-1]):
            continue
        best = values[place]
        if place == places[0]:
            is_open = best > max(allowed.low, _AS_GOOD_AS_ZERO, len(words))
            inner, end, beyond = places[1], "lowest", "lower"
        else:
            is_open = best < (len(training.inputs) if name == "mtry" else allowed.high)
            is_open &= not (name == "max_depth" and 0 in values)
            inner, end, beyond = places[-2], "highest", "higher"
        gain = scores.row_scores[scores.best] - scores.row_scores.take(inner, axis).max()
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
    return line_figure(
        title,
        Axis(name, np.array(values)),
        Axis(scores.measure, scores.values, scores.is_share),
        mark=Mark(place, f"best: {setting(values[place])}"),
        may_be_log=True,
        caption=scores.caveat,
    )


def _heat_map(scores: _Scores) -> Block:
    rows, columns = (
        Side(title, [Cell(setting(value)) for value in values])
        for title, values in zip(scores.titles, scores.settings, strict=True)
    )
    if scores.is_share:
        row_scores, shown, decimals = scores.values, 100 * scores.values, 1
    else:
        # An error has no ceiling, and one wild candidate would take the whole range of shades.
        lowest = scores.values.min()
        row_scores = -scores.values.clip(max=2 * lowest)
        shown, decimals = scores.values, decimals_for(lowest / 10)
    # Most of a wide grid is far from the best; the power spends the shades on the contenders.
    shades = 0.04 + 0.96 * ((row_scores - row_scores.min()) / (np.ptp(row_scores) or 1)) ** 3
    return matrix(
        "Selection scores (%)" if scores.is_share else scores.measure,
        rows,
        columns,
        [[number(score, decimals) for score in line] for line in shown],
        shades,
        marked=(scores.best[0], scores.best[1]),
        caption=f"Darker is better, and the best is framed. {scores.caveat}",
    )


def _best_few(scores: _Scores) -> Block:
    row_scores = scores.row_scores
    places = sorted(
        np.ndindex(row_scores.shape), key=lambda at: (at != scores.best, -row_scores[at])
    )
    places = places[:_BEST_ROWS]
    cells = scores.bars(np.array([scores.values[at] for at in places]))
    rows: list[list[Cell | str]] = [
        [*(setting(values[index]) for values, index in zip(scores.settings, at, strict=True)), bar]
        for at, bar in zip(places, cells, strict=True)
    ]
    header = [*scores.titles, scores.measure]
    title = f"The best {len(rows)} of {row_scores.size:,} candidates"
    return table(title, header, rows, caption=scores.caveat, marked=[0], ranked=True)
