"""Scores of weighted rows are those of the pixels that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from landlearn.core.metrics.scores import Confusion, Residuals, p_value

RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(1, 9, 60)


def test_a_weighted_confusion_matrix_is_that_of_repeated_rows():
    predicted, true = RNG.integers(0, 3, (2, 60))
    weighted = Confusion.of([*"abc"], predicted, true, WEIGHTS.astype(float))
    repeated = Confusion.of([*"abc"], predicted.repeat(WEIGHTS), true.repeat(WEIGHTS))
    assert_array_equal(weighted.counts, repeated.counts, strict=True)
    assert_array_equal(weighted.class_rows, np.bincount(true))
    assert (weighted.is_weighted, repeated.is_weighted) == (True, False)


def test_light_rows_are_not_rounded_away():
    confusion = Confusion.of([*"ab"], np.array([0, 0]), np.array([0, 1]), np.array([0.3, 0.1]))
    assert confusion.accuracy == 0.75


@pytest.mark.parametrize("name", ["rmse", "mae", "bias", "r2"])
def test_weighted_residuals_are_those_of_repeated_rows(name):
    predicted, true = RNG.normal(size=(2, 60))
    repeated = Residuals(predicted.repeat(WEIGHTS), true.repeat(WEIGHTS))
    weighted = Residuals(predicted, true, WEIGHTS.astype(float))
    assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))


def test_wins_and_losses_of_equal_weight_are_no_difference():
    first, rows = np.arange(110) < 100, np.arange(110)
    assert p_value(first, ~first, rows, 0) < 0.001
    assert p_value(first, ~first, rows, 0, np.where(first, 1.0, 10.0)) > 0.5
