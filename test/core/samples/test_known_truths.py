"""Stated accuracy is near the map's true accuracy: the benchmark, on one simulated scene."""

from pathlib import Path
from runpy import run_path

import pytest

from landlearn.core import Job

TRUTHS = run_path(str(Path(__file__).parents[3] / "benchmarks" / "truths.py"))


def errors(design, folder):
    """Stated less true accuracy, with the default folds and with random ones."""
    scene = TRUTHS["simulated_scene"](2.0, 0)
    true, stated, at_random = TRUTHS["accuracies"](
        scene, TRUTHS["DESIGNS"][design], 0, folder, Job(threads=1).quiet()
    )
    return stated - true, at_random - true


@pytest.mark.parametrize("design", ["polygons", "clumped points"])
def test_labels_in_clumps_are_judged_as_the_map_is(tmp_path, design):
    usual, at_random = errors(design, tmp_path)
    assert abs(usual) < 0.12 < at_random


def test_a_label_raster_is_judged_as_the_map_is(tmp_path):
    assert abs(errors("label raster", tmp_path)[0]) < 0.08


def test_a_label_raster_of_one_half_does_not_flatter_the_whole_map(tmp_path):
    assert -0.12 < errors("label raster of one half", tmp_path)[0] < 0.03


def test_spread_points_keep_random_folds(tmp_path):
    usual, at_random = errors("spread points", tmp_path)
    assert usual == at_random
    assert abs(usual) < 0.05
