"""The core names Python's arguments, and the toolbox shows its own ids in their place."""

import ast
import inspect
import re

import pytest
from qgis.core import QgsProcessingException

from builders import ROOT, box, write_vector
from landlearn import core
from landlearn.algorithms import ALGORITHMS
from landlearn.algorithms.framework.messages import translated

# Names that are set through `hyperparameters`.
HYPERPARAMETERS = {"trees", "mtry", "min_leaf", "cost", "gamma", "kernel", "degree"}
# Arguments that only a script can give.
PYTHON_ONLY = {"tile_size", "X", "y", "columns", "groups", "sample_weight", "weights"}
PYTHON_ONLY |= {"background", "overview=True"}
# Ids that are also the field's own abbreviations.
ABBREVIATIONS = {"NIR", "SHAP"}


def message_of(run, algorithm, **parameters):
    with pytest.raises(QgsProcessingException) as caught:
        run(algorithm, **parameters)
    return str(caught.value)


def test_an_error_names_the_argument_in_python_and_the_id_in_qgis(run, stripes):
    with pytest.raises(core.LandlearnError, match="Set `class_field` to one of"):
        core.sample_rasters(stripes.image, stripes.training, "kind")
    given = stripes.sampling | {"CLASS_FIELD": "kind", "OUTPUT": "memory:"}
    message = message_of(run, "samplerasters", **given)
    assert "Set CLASS_FIELD to one of" in message and "`" not in message


def test_an_argument_with_another_name_becomes_its_id(run, tmp_path):
    with pytest.raises(core.LandlearnError, match="`class_map`"):
        core.smooth_map(tmp_path / "map.tif")
    message = message_of(run, "smoothmap", OUTPUT=tmp_path / "map.tif")
    assert re.search(r"\bMAP\b", message) and "PROBABILITY" in message and "`" not in message


def test_values_and_functions_are_spelt_as_in_the_toolbox(run, stripes):
    given = {"MAP": stripes.map, "REFERENCE": stripes.training, "CLASS_FIELD": "class"}
    message = message_of(run, "assessaccuracy", **given)
    assert "come from 'Design sample', so set DESIGN to" in message and "`" not in message
    message = message_of(run, "assessaccuracy", **given, DESIGN="stratified")
    assert "DESIGN=none" in message and "`" not in message


def test_notes_and_warnings_show_ids(run, stripes):
    given = {"IGNORE_CLASSES": "water; snow", "MAX_PER_CLASS": 10, "OUTPUT": "memory:"}
    log = run("samplerasters", **stripes.sampling, **given).log
    assert "IGNORE_CLASSES lists 'snow'" in log and "MAX_PER_CLASS keeps 20 of" in log
    assert "`" not in log


@pytest.mark.parametrize("name", ["`oak`", "`oak=1`", "`oak()`", "`Seed`", "`seed`"])
def test_a_users_own_backticks_stay(run, stripes, tmp_path, name):
    polygons = [box(1, 1, 4, 4), box(20, 1, 4, 4)]
    training = write_vector(tmp_path / "own.gpkg", polygons, kind=[name, "pine"])
    given = {"RASTERS": [stripes.image], "TRAINING": training, "OUTPUT": "memory:"}
    assert f"'{name}'" in run("samplerasters", **given, CLASS_FIELD="kind").log
    message = message_of(run, "samplerasters", **given, CLASS_FIELD=name)
    assert f"no field '{name}'. Set CLASS_FIELD" in message


def strings_of(path):
    """The line and text of each string that is no docstring, with {} for what is filled in."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            parts = (part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
            yield node.lineno, "".join(parts)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.lineno, node.value
        elif isinstance(node, ast.Call):
            yield from argument_named_by(node)


def argument_named_by(call):
    """`require_choice` and `Table.require` put one of their own arguments in backticks."""
    name = re.sub(r".*\.", ".", ast.unparse(call.func))
    place = {"require_choice": slice(0, 1), ".require": slice(1, 2)}.get(name, slice(0))
    for argument in call.args[place]:
        if isinstance(argument, ast.Constant):
            yield call.lineno, f"`{argument.value}`"


@pytest.fixture(scope="module")
def strings():
    return [
        (f"{path.relative_to(ROOT)}:{line}", text)
        for path in sorted(ROOT.glob("core/**/*.py"))
        for line, text in strings_of(path)
    ]


@pytest.fixture(scope="module")
def mentions(strings):
    found = [(at, name) for at, text in strings for name in re.findall(r"`(\w[^`]*)`", text)]
    assert len(found) > 100
    return found


def public_arguments():
    """Those of the public functions, classes and their methods."""
    for public in (getattr(core, name) for name in core.__all__):
        methods = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
        for name, function in methods or [("", public)]:
            if inspect.isfunction(function) and (name == "__init__" or not name.startswith("_")):
                yield from inspect.signature(function).parameters


def test_every_name_in_backticks_is_public(mentions):
    known = {*public_arguments(), *HYPERPARAMETERS, *(f"{name}()" for name in core.__all__)}
    assert [(at, name) for at, name in mentions if name.partition("=")[0] not in known] == []


def test_every_name_in_backticks_has_an_id(mentions):
    algorithm = ALGORITHMS[0]().create()
    left = [(at, name) for at, name in mentions if "`" in translated(f"`{name}`", algorithm)]
    assert [(at, name) for at, name in left if name not in PYTHON_ONLY] == []


def test_the_core_names_no_parameter_id(strings):
    ids = {each.name() for kind in ALGORITHMS for each in kind().declare()} - ABBREVIATIONS
    sentences = [(at, text) for at, text in strings if " " in text]
    words = [(at, word) for at, text in sentences for word in re.findall(r"\w+", text)]
    assert [(at, word) for at, word in words if word in ids] == []
