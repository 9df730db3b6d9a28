"""Imports run one way: between the core's folders, and between its modules."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from builders import ROOT
from landlearn import core

FOLDERS = (
    *("runtime", "rasters", "scenes", "features", "samples", "metrics", "models"),
    *("inspection", "selection", "mapping", "maps", "objects", "assessment", "reports"),
)
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.glob("core/*/**/*.py")
    if path.name != "__init__.py"
}


def imported(module):
    """Every name that a module imports, also inside functions and for annotations."""
    package = module.rpartition(".")[0]
    for node in ast.walk(ast.parse(PATHS[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


GRAPH = {module: set(imported(module)) & PATHS.keys() for module in PATHS}


def rank(module):
    return FOLDERS.index(module.split(".")[1])


def test_a_folder_imports_only_from_those_before_it():
    upward = [(own, other) for own in GRAPH for other in GRAPH[own] if rank(other) > rank(own)]
    assert any(GRAPH.values()) and not upward


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(PATHS)


def test_the_core_imports_neither_qgis_nor_its_lazy_names():
    names = {name for module in PATHS for name in imported(module)}
    assert not {name for name in names if name.startswith(("qgis", "PyQt")) or name == "core"}


def test_dir_lists_the_python_api():
    assert {"predict", "train", "Stack"} <= set(dir(core))
    assert all(getattr(core, name).__name__ == name for name in dir(core))
