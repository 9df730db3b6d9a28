"""What is too old gets one clear message. Each case needs a Python that has imported nothing."""

import ast
import subprocess
import sys
import tomllib

import pytest

from builders import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OLD_SKLEARN = "import sklearn; sklearn.__version__ = '1.3.2'"


def error_of(*lines):
    """The last line of the traceback of a script; empty if it succeeds."""
    command = [sys.executable, "-P", "-c", "\n".join(lines)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr.splitlines()[-1] if done.returncode else ""


def test_an_older_python_is_refused_by_a_file_that_it_can_parse():
    ast.parse((ROOT / "__init__.py").read_bytes(), feature_version=(3, 7))
    older = "import sys; sys.version_info, sys.version = (3, 11, 9), '3.11.9 (main)'"
    error = error_of(older, "from landlearn import core")
    assert "needs Python 3.12 or later, but this is Python 3.11.9." in error
    assert PROJECT["requires-python"] == ">=3.12"


@pytest.mark.parametrize("name", ["predict", "read_table", "design_sample"])
def test_an_older_gdal_is_refused(name):
    older = "from osgeo import gdal; gdal.__version__ = '3.6.2'; del gdal.ExceptionMgr"
    error = error_of(older, f"from landlearn.core import {name}")
    assert "LandlearnError: Landlearn needs GDAL 3.8 or later, but this Python has 3.6.2." in error
    assert "gdal>=3.8" in PROJECT["dependencies"]


@pytest.mark.parametrize("name", ["train", "select_features"])
def test_an_older_scikit_learn_is_refused_for_training(name):
    error = error_of(OLD_SKLEARN, f"from landlearn.core import {name}")
    assert "needs scikit-learn 1.4 or later, but this Python has 1.3.2." in error
    assert "scikit-learn>=1.4" in PROJECT["dependencies"]


@pytest.mark.parametrize("setup", [OLD_SKLEARN, "import sys; sys.modules['sklearn'] = None"])
def test_prediction_needs_no_scikit_learn(setup):
    assert not error_of(setup, "from landlearn.core import load_model, predict")


def test_versions_are_compared_as_numbers():
    newer = "from osgeo import gdal; gdal.__version__ = '3.10.0dev-1a2b'"
    assert not error_of(newer, "from landlearn.core import read_table")
