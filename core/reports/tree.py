"""A decision tree, drawn and written out as rules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..models.predictors.tree_values import SingleTree
from ..models.predictors.trees import LEAF
from ..runtime.text import counted
from .blocks import Cell, paragraph
from .formats import number, percent
from .page import Block, Section

if TYPE_CHECKING:
    from ..models.results import Trained

_DRAWN_DEPTH = 4
_MOST_RULES = 200
_OPEN_RULES = 12
_DIGITS = 6
_WIDTH, _GAP, _BOX_HEIGHT, _ROW = 904, 36, 40, 47
_WIDEST_BOX = 240
_LETTER = 7.2


class _Box(NamedTuple):
    """A drawn node. `kind` is "split", "leaf", or "cut" for a branch that goes on."""

    kind: str
    x: float
    y: float
    head: Cell
    note: str
    tip: str
    children: tuple[float, ...] = ()


def tree_sections(training: Trained) -> list[Section]:
    """The drawing and the rules, for a model that is a single tree."""
    stage = training.model.stages[-1]
    if not isinstance(stage, SingleTree):
        return []
    tree = _Tree(stage, training)
    if len(tree.leaves) == 1:
        text = "The tree has no split, so it gives every sample the same answer."
    else:
        text = (
            f"The tree has {len(tree.leaves):,} leaves and asks at most "
            f"{counted(tree.depth, 'question')} of a sample. "
        ) + (
            "It splits on the components of the reduction, not on the bands."
            if training.projections
            else "Thresholds are in the features’ own units."
        )
    if training.model.is_classifier:
        weighted = ", with the classes balanced" if training.recipe.balance else ""
        text += f" A percentage is the class’s share of the training samples in a leaf{weighted}."
    return [Section("Decision tree", [paragraph(text), tree.drawing(), tree.rules()])]


class _Tree:
    def __init__(self, nodes: SingleTree, training: Trained) -> None:
        self._nodes, self._names, self._model = nodes, training.inputs, training.model
        self._parents, depths = np.zeros((2, len(nodes.feature)), np.int64)
        for node in np.flatnonzero(nodes.feature != LEAF):
            for child in nodes.left[node], nodes.right[node]:
                self._parents[child], depths[child] = node, depths[node] + 1
        self.depth = int(depths.max())
        self.leaves = np.flatnonzero(nodes.feature == LEAF)

    def drawing(self) -> Block:
        """The top levels, from left to right, which leaves room for long names."""
        nodes, levels = self._nodes, min(self.depth, _DRAWN_DEPTH) + 1
        width = min((_WIDTH - 2 + _GAP) // levels - _GAP, _WIDEST_BOX)
        letters = int((width - 16) / _LETTER)
        boxes: list[_Box] = []

        def place(node: int, level: int) -> float:
            x, samples = 1 + level * (width + _GAP), counted(int(nodes.counts[node]), "sample")
            is_leaf = nodes.feature[node] == LEAF
            if is_leaf or level == _DRAWN_DEPTH:
                y = 1.0 + _ROW * sum(box.kind != "split" for box in boxes)
                answer = self._answer(node)
                note = f"{samples}, {answer.note}" if answer.note else samples
                head = Cell(_shortened(answer.text, letters - 2), answer.colour)
                boxes.append(_Box("leaf" if is_leaf else "cut", x, y, head, note, answer.text))
                return y
            ends = place(nodes.left[node], level + 1), place(nodes.right[node], level + 1)
            name, test = self._names[nodes.feature[node]], f"≤ {_limit(nodes.threshold[node])}"
            tip = f"{name} {test}"
            text, note = (
                (tip, samples) if len(tip) <= letters else (_shortened(name, letters), test)
            )
            boxes.append(_Box("split", x, sum(ends) / 2, Cell(text), note, tip, ends))
            return sum(ends) / 2

        place(0, 0)
        caption = "Start at the left, and take the upper branch where the test holds."
        if self.depth > _DRAWN_DEPTH:
            caption += (
                f" Only the first {_DRAWN_DEPTH} questions are drawn: a dashed box splits further, "
                f"and shows its {'commonest class' if self._model.is_classifier else 'mean'}."
            )
        values = {
            "title": "The top of the tree" if self.depth > _DRAWN_DEPTH else "The tree",
            "caption": caption,
            "boxes": boxes,
            "box": (width, _BOX_HEIGHT, _GAP),
            "size": (_WIDTH, max(box.y for box in boxes) + _BOX_HEIGHT + 1),
        }
        return Block("tree", values)

    def rules(self) -> Block:
        """One for each of the largest leaves."""
        counts = self._nodes.counts
        leaves = self.leaves[np.argsort(-counts[self.leaves], kind="stable")][:_MOST_RULES]
        rules = []
        for leaf in leaves:
            answer, samples = self._answer(leaf), counted(int(counts[leaf]), "sample")
            outcome = (
                answer.text
                if self._model.is_classifier
                else f"{self._model.target} = {answer.text}"
            )
            support = f"({samples}, {answer.note})" if answer.note else f"({samples})"
            rules.append((list(self._conditions(leaf)), Cell(outcome, answer.colour, note=support)))
        caption = "A rule for each leaf, the largest first. No sample meets more than one."
        if len(leaves) < len(self.leaves):
            caption += (
                f" These are the largest {len(leaves)} of {len(self.leaves):,}, and cover "
                f"{percent(counts[leaves].sum() / counts[0])} of the training samples. A higher "
                "alpha or min_leaf gives a smaller tree."
            )
        shown = _OPEN_RULES if len(rules) > 1.5 * _OPEN_RULES else len(rules)
        return Block(
            "rules", {"title": "Rules", "caption": caption, "rules": rules, "shown": shown}
        )

    def _answer(self, node: int) -> Cell:
        values = self._nodes.values[node]
        if not self._model.is_classifier:
            return Cell(_limit(values[0], 4))
        _, name, colour = self._model.legend.classes[values.argmax()]
        return Cell(name, colour, note=percent(float(values.max()), 0))

    def _conditions(self, node: int) -> Iterator[str]:
        """The tests on the way to a node, with those of one feature merged into a range."""
        nodes, path = self._nodes, []
        while node:
            parent = self._parents[node]
            path.append((parent, nodes.left[parent] == node))
            node = parent
        ranges: dict[int, list[str]] = {}
        for split, is_below in reversed(path):
            ends = ranges.setdefault(nodes.feature[split], ["", ""])
            ends[int(is_below)] = _limit(nodes.threshold[split])
        for feature, (low, high) in ranges.items():
            name = self._names[feature]
            if low and high:
                yield f"{low} < {name} ≤ {high}"
            else:
                yield f"{name} ≤ {high}" if high else f"{name} > {low}"


def _limit(value: float, digits: int = _DIGITS) -> str:
    """Without separators, and always with the half that lies between two whole values."""
    decimals = max(digits - 1 - math.floor(math.log10(abs(value) or 1)), 1)
    return number(float(value), decimals).replace(",", "").rstrip("0").rstrip(".")


def _shortened(text: str, letters: int) -> str:
    """The middle goes, as names often differ only at their ends."""
    if len(text) <= letters:
        return text
    return f"{text[: letters // 2]}…{text[len(text) - (letters - 1) // 2 :]}"
