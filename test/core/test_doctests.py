"""The examples in the docstrings of the Python API, run beside the bundled scene."""

import doctest
import inspect
import shutil

import pytest

from builders import ROOT
from landlearn import core

GIVEN_BY_USERS = "Classifier", "Extent", "Job", "Method", "Raster", "Regressor", "Stack", "Table"


@pytest.mark.parametrize("name", core.__all__)
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "virginia", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    runner, report = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE), []
    for test in doctest.DocTestFinder().find(getattr(core, name), globs={"core": core}):
        runner.run(test, out=report.append)
    # Results and errors are shown in the examples of the functions that give them.
    assert runner.tries or not (inspect.isfunction(getattr(core, name)) or name in GIVEN_BY_USERS)
    assert not runner.failures, "".join(report)
