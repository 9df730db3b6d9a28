"""The sections on a fitted model: its reduction, its tree or forest, its settings and features."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..models.out_of_bag import OutOfBag
from ..models.predictors.one_hot import OneHot
from ..models.predictors.tree_values import SingleTree
from ..models.predictors.trees import LEAF
from ..models.rare import rare_weights
from ..models.results import Regression, Trained, Training
from ..runtime.errors import listing
from ..runtime.fields import WEIGHT
from ..runtime.text import counted
from ..samples.categories import category_name
from .charts import Series, TreeNode, line_chart, tree_chart
from .components import TITLES, kept_variance, variance_blocks
from .formats import number, percent, setting
from .page import Block, Section, facts, paragraph, warning
from .search import ZERO_IS_AUTOMATIC, search_sections, setting_title
from .tables import Cell, bars, class_cells, column_table, share_bars, table

_LIBRARIES = {
    "landlearn": "Landlearn",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "xgboost": "XGBoost",
    "gdal": "GDAL",
}
_KERNELS_USING = {
    "gamma": ("rbf", "polynomial", "sigmoid"),
    "degree": ("polynomial",),
    "coef0": ("polynomial", "sigmoid"),
}
_DRAWN_DEPTH = 4
_MOST_RULES = 200
_OPEN_RULES = 12
_LATE = 0.8


class _Terms(NamedTuple):
    """What classifiers and regressors call the same things."""

    estimator: str
    target: str
    default_mtry: str
    node_prediction: str
    error: str
    tolerance: str
    impurity: str
    impurity_decrease: str
    permutation_loss: str


_TERMS: dict[type[Trained], _Terms] = {
    Training: _Terms(
        estimator="Classifier",
        target="Class field",
        default_mtry="square root",
        node_prediction="commonest class",
        error="error",
        tolerance="within a tenth of it, and within half a percentage point",
        impurity="Gini importance",
        impurity_decrease="class separation",
        permutation_loss="the accuracy, in percentage points, that a tree loses",
    ),
    Regression: _Terms(
        estimator="Regressor",
        target="Target field",
        default_mtry="a third",
        node_prediction="mean",
        error="RMSE",
        tolerance="within 1% of it",
        impurity="Impurity importance",
        impurity_decrease="fall in squared error",
        permutation_loss=(
            "the squared error, as a percentage of the target’s variance, that a tree gains"
        ),
    ),
}


def model_sections(training: Training | Regression, samples: Block) -> list[Section]:
    """Those that apply to the estimator, then `samples`, then what it takes to use the model."""
    versions = {_LIBRARIES.get(name, name): v for name, v in training.model.versions.items()}
    return [
        Section("Reduction", list(_reduction(training)) if training.projections else []),
        *_tree_sections(training),
        *_forest_sections(training),
        *search_sections(training),
        Section("Samples", [samples]),
        Section("Model", [_settings(training), _features(training), facts("Versions", versions)]),
    ]


def _reduction(training: Trained) -> Iterator[Block]:
    yield paragraph(
        "The features are standardised and projected onto components, from which the model "
        "learns. Each fold fitted its own projection, and the final one is stored in the model, "
        "so prediction takes the raw bands."
    )
    inputs = counted(len(training.model.features), "feature")
    for step in training.projections:
        yield paragraph(kept_variance(step, inputs), f"{TITLES[step.kind]}.")
        yield from variance_blocks(step)
        inputs = counted(len(step.names), "component")


def _features(training: Trained) -> Block:
    model = training.model
    ranges = np.full((len(model.features), 2), np.nan) if model.ranges is None else model.ranges
    header, rows = ["Feature", "Lowest value", "Highest value"], []
    for name, ends in zip(model.features, ranges, strict=True):
        own = model.categories.get(name, ())
        cells = ["", ""] if own else list(map(number, ends))
        rows.append([name, *cells, *([listing(own)] if model.categories else [])])
    return table(
        f"{counted(len(model.features), 'feature')} in the model",
        [*header, "Categories"] if model.categories else header,
        rows,
        caption="Imagery to map needs these bands, in the units of these training values.",
        fold=True,
    )


def _settings(training: Trained) -> Block:
    """Those that had an effect."""
    recipe, samples, terms = training.recipe, training.samples, _TERMS[type(training)]
    values = {terms.estimator: recipe.learner.title}
    kernel = recipe.params.get("kernel")
    for name in recipe.params:
        if kernel and kernel not in _KERNELS_USING.get(name, (kernel,)):
            continue
        searched = " (searched)" if training.search and name in training.search.grid else ""
        values[setting_title(name, training)] = _setting_value(name, training) + searched
    if training.projections:
        steps = ", then ".join(TITLES[step.kind] for step in training.projections)
        values["Reduction"] = steps
    values[terms.target] = samples.target
    if training.model.is_classifier:
        values["Classes balanced"] = "yes" if recipe.balance else "no"
    is_standardised = recipe.learner.standardise or training.projections
    values |= {
        "Features standardised": "yes" if is_standardised else "no",
        "Missing values": "filled with medians" if samples.impute else "skipped",
        "Seed": str(recipe.seed),
    }
    if categories := training.model.categories:
        values["Categorical features"] = f"{listing(categories)} (one-hot encoded)"
        values["Missing values"] += " and the commonest categories" * samples.impute
    weights = rare_weights(samples.y, recipe.rare, recipe.learner.rare_weight, samples.weights)
    if weights is not None and not recipe.balance:
        values["Rare classes weighted"] = listing(samples.legend.names[c] for c in recipe.rare)
    if samples.weights is not None:
        values["Samples weighted"] = (
            f"by {WEIGHT}: the {len(samples):,} samples stand for "
            f"{samples.weights.sum():,.0f} labelled pixels"
        )
    return facts("Settings", values)


def _setting_value(name: str, training: Trained) -> str:
    value = training.recipe.params[name]
    if name == "mtry" and value > training.n_inputs:
        return f"{value} (all {training.n_inputs})"
    if value or name not in ZERO_IS_AUTOMATIC:
        return setting(value)
    if name == "max_depth":
        return "0 (no limit)"
    if name == "steps":
        return "0 (by the number of samples)"
    return f"0 ({_TERMS[type(training)].default_mtry} of the features)"


def _forest_sections(training: Trained) -> list[Section]:
    """The out-of-bag error and the importance of features, for a model that has them."""
    oob = training.out_of_bag
    if oob is None or training.oob_error is None:
        return []
    error = list(_error_curve(training, oob))
    if isinstance(training, Training):
        error.append(_error_by_class(training, oob))
    return [
        Section("Out-of-bag error", error),
        Section("Feature importance", [_importance(training, oob)]),
    ]


def _error_curve(training: Trained, oob: OutOfBag) -> Iterator[Block]:
    terms, is_share = _TERMS[type(training)], training.model.is_classifier
    rows = "samples" if training.samples.weights is None else "labelled pixels"
    outcome = (
        f"{percent(oob.error)} of the {rows} get the wrong class"
        if is_share
        else f"the {rows} have an RMSE of {number(oob.error)}"
    )
    yield paragraph(
        "Each tree is grown on a random draw of the samples, and the rest are “out of the bag” for "
        f"it. Judged only by those trees, {outcome}."
    )
    # The first few trees of a tiny table may leave no sample out.
    known = np.isfinite(oob.curves).all(axis=0)
    trees, curves = oob.curve_trees[known], oob.curves[:, known]
    if len(trees) < 2:
        return
    settled = counted(oob.settles_at, "tree")
    yield line_chart(
        "Error against the number of trees",
        Series("Number of trees", trees),
        Series(f"Out-of-bag {terms.error}", curves.mean(axis=0), is_share),
        band=(curves.min(axis=0), curves.max(axis=0)),
        annotation=(int(trees.searchsorted(oob.settles_at)), f"settles at {settled}"),
        caption=(
            f"The line is the mean, and the band the range, over {len(curves)} orderings of the "
            f"same trees, which all meet at the end. From {settled} on, the mean stays close to "
            f"its final value: {terms.tolerance}."
        ),
    )
    if oob.settles_at > _LATE * trees[-1]:
        yield warning("The error was still changing near the last tree. More trees may lower it.")


def _error_by_class(training: Training, oob: OutOfBag) -> Block:
    classes = [Cell("All samples"), *class_cells(training.model.legend)]
    columns = {"Out-of-bag error": np.r_[oob.error, oob.class_errors]}
    caption = "The share of each class’s samples that were given another class."
    if validation := training.validation:
        columns["Cross-validated error"] = (
            1 - np.r_[validation.accuracy, validation.confusion.recall]
        )
        if training.samples.grouping != "rows":
            caption += (
                " A class that does much worse in cross-validation varies from place to place: "
                "label it in more places."
            )
        classes[1:] = [
            cell if support else cell._replace(note="not assessable")
            for cell, support in zip(classes[1:], validation.confusion.support, strict=True)
        ]
    rows = zip(classes, *map(share_bars, columns.values()), strict=True)
    return table("Error by class", ["Class", *columns], rows, caption=caption, marked=[0])


def _importance(training: Trained, oob: OutOfBag) -> Block:
    noun, terms = "component" if training.projections else "feature", _TERMS[type(training)]
    unit = 1 if training.model.is_classifier else training.samples.y.var()
    order = np.argsort(-oob.permutation, kind="stable")
    columns: dict[str, Iterable[Cell | str]] = {
        noun.capitalize(): np.array(training.inputs, object)[order],
        "Permutation importance": bars(100 * oob.permutation[order] / unit),
        f"{terms.impurity} (%)": bars(100 * oob.gini[order]),
    }
    caption = (
        f"Permutation importance is {terms.permutation_loss} on its out-of-bag samples when the "
        f"{noun}’s values are shuffled. {terms.impurity} is the {noun}’s share of the "
        f"{terms.impurity_decrease} achieved by all splits; it favours {noun}s with many distinct "
        f"values. Correlated {noun}s share their importance, so a low value does not prove a "
        f"{noun} useless."
    )
    title = "What the forest relies on"
    return column_table(title, columns, caption=caption, fold=True, ranked=True)


def _tree_sections(training: Trained) -> list[Section]:
    """The drawing and the rules, for a model that is a single tree."""
    stage = training.model.stages[-1]
    if not isinstance(stage, SingleTree):
        return []
    tree = _Tree(stage, training)
    if len(tree.leaves) == 1:
        text = "The tree has no split, so it gives every sample the same prediction."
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
        rows = "weighted " * (training.samples.weights is not None) + "training samples"
        text += f" A percentage is the class’s share of the {rows} in a leaf{weighted}."
    return [Section("Decision tree", [paragraph(text), tree.diagram(), tree.rules()])]


class _Tree:
    def __init__(self, nodes: SingleTree, training: Trained) -> None:
        self._nodes, self._names, self._model = nodes, training.inputs, training.model
        self._terms = _TERMS[type(training)]
        self._categories: dict[int, str] = {}  # of the inputs that are indicators
        encoding = training.model.stages[0]
        if isinstance(encoding, OneHot) and not training.projections:
            self._names = [training.inputs[feature] for feature in encoding.feature]
            for index in np.flatnonzero(encoding.is_indicator).tolist():
                own = self._model.categories[self._names[index]]
                self._categories[index] = category_name(own, encoding.code[index])
        self._parents, depths = np.zeros((2, len(nodes.feature)), np.int64)
        for node in np.flatnonzero(nodes.feature != LEAF):
            for child in nodes.left[node], nodes.right[node]:
                self._parents[child], depths[child] = node, depths[node] + 1
        self.depth = int(depths.max())
        self.leaves = np.flatnonzero(nodes.feature == LEAF)

    def diagram(self) -> Block:
        """The top levels, from left to right, which leaves room for long names."""
        caption = "Start at the left, and take the upper branch where the test holds."
        if self.depth <= _DRAWN_DEPTH:
            return tree_chart("The tree", self._drawn(0, 0), self.depth, caption)
        caption += (
            f" Only the first {_DRAWN_DEPTH} questions are drawn: a dashed box splits further, "
            f"and shows its {self._terms.node_prediction}."
        )
        return tree_chart("The top of the tree", self._drawn(0, 0), _DRAWN_DEPTH, caption)

    def _drawn(self, node: int, depth: int) -> TreeNode:
        nodes, samples = self._nodes, counted(int(self._nodes.counts[node]), "sample")
        is_leaf = nodes.feature[node] == LEAF
        if is_leaf or depth == _DRAWN_DEPTH:
            prediction = self._prediction(node)
            note = f"{samples}, {prediction.note}" if prediction.note else samples
            return TreeNode(prediction._replace(note=note), is_truncated=not is_leaf)
        children = [self._drawn(side[node], depth + 1) for side in (nodes.left, nodes.right)]
        label = Cell(self._names[nodes.feature[node]], note=samples)
        if (category := self._categories.get(nodes.feature[node])) is not None:
            return TreeNode(label, f"≠ {category}", children)
        return TreeNode(label, f"≤ {_threshold(nodes.threshold[node])}", children)

    def rules(self) -> Block:
        """One for each of the largest leaves."""
        counts = self._nodes.counts
        leaves = self.leaves[np.argsort(-counts[self.leaves], kind="stable")][:_MOST_RULES]
        rules = []
        for leaf in leaves:
            prediction, samples = self._prediction(leaf), counted(int(counts[leaf]), "sample")
            outcome = (
                prediction.text
                if self._model.is_classifier
                else f"{self._model.target} = {prediction.text}"
            )
            support = f"({samples}, {prediction.note})" if prediction.note else f"({samples})"
            rules.append(
                (list(self._conditions(leaf)), Cell(outcome, prediction.colour, note=support))
            )
        caption = "A rule for each leaf, the largest first. No sample meets more than one."
        if len(leaves) < len(self.leaves):
            caption += (
                f" These are the largest {len(leaves)} of {len(self.leaves):,}, and cover "
                f"{percent(counts[leaves].sum() / counts[0])} of the training samples. A higher "
                "alpha or min_leaf gives a smaller tree."
            )
        shown = _OPEN_RULES if len(rules) > 1.5 * _OPEN_RULES else len(rules)
        return Block("rules", {"caption": caption, "items": rules, "shown": shown})

    def _prediction(self, node: int) -> Cell:
        values = self._nodes.values[node]
        if not self._model.is_classifier:
            return Cell(_threshold(values[0], 4))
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
            ends[int(is_below)] = _threshold(nodes.threshold[split])
        for feature, (low, high) in ranges.items():
            name = self._names[feature]
            if feature in self._categories:
                yield f"{name} {'≠' if high else '='} {self._categories[feature]}"
            elif low and high:
                yield f"{low} < {name} ≤ {high}"
            else:
                yield f"{name} ≤ {high}" if high else f"{name} > {low}"


def _threshold(value: float, digits: int = 6) -> str:
    """Without separators, and always with the half that lies between two whole values."""
    decimals = max(digits - 1 - math.floor(math.log10(abs(value) or 1)), 1)
    return number(float(value), decimals).replace(",", "").rstrip("0").rstrip(".")
