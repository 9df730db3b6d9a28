"""The intervals of rare classes, and the size of a sample that has them."""

import numpy as np
import pytest
from worked_examples import EQUAL_AREA, olofsson

from builders import write_raster
from landlearn.core import Job, assess_accuracy, design_sample
from landlearn.core.assessment.estimates import Strata, estimate

QUIET = Job(threads=1).quiet()
RARE = np.array([[0.644, 0.0535, 0.0025], [0.029, 0.26, 0.001], [0.001, 0.001, 0.008]])
"""Shares of the area, by map and reference class. A third of the last class is missed."""


def coverage(shares, sizes, runs, is_own):
    """How often each figure's interval holds the truth. `shares` is (stratum, map, reference)."""
    rng, matrix, areas = np.random.default_rng(0), shares.sum(axis=0), shares.sum(axis=(1, 2))
    size, right, index = len(matrix), matrix.diagonal(), np.repeat(range(len(sizes)), sizes)
    truths = right.sum(), right / matrix.sum(axis=1), right / matrix.sum(axis=0), matrix.sum(axis=0)
    strata = Strata([""] * len(sizes), areas, areas * 1e9, index, np.arange(len(index)), None)
    options = {"mapped_shares": matrix.sum(axis=1)}
    options["class_of_stratum"] = np.arange(size) if is_own else None
    covered = []
    for _ in range(runs):
        cells = [
            rng.choice(size**2, count, p=own.ravel() / own.sum())
            for own, count in zip(shares, sizes, strict=True)
        ]
        classes = np.divmod(np.concatenate(cells), size)
        found = estimate(*classes, strata, strata.weights("area"), QUIET, **options)
        figures = found.overall, found.users, found.producers, found.shares
        low, high = np.hstack([each.low for each in figures]), np.hstack([e.high for e in figures])
        known = ~np.isnan(low)
        assert ((low >= 0) & (low < high) & (high <= 1))[known].all()
        holds = (low <= np.hstack(truths)) & (np.hstack(truths) <= high)
        covered.append(np.where(known, holds, np.nan))
    return np.nanmean(covered, axis=0)


def by_map(matrix):
    return np.eye(len(matrix))[:, :, None] * matrix


@pytest.mark.parametrize(
    ("shares", "sizes", "is_own"),
    [
        (by_map(RARE), [250, 110, 50], True),
        (RARE[None], [1000], False),
        (0.8 * by_map(RARE) + 0.2 * by_map(RARE.T).transpose(0, 2, 1), [250, 110, 50], False),
    ],
    ids=["stratified", "simple random", "other strata"],
)
def test_every_interval_covers_the_truth(shares, sizes, is_own):
    covered = coverage(shares, sizes, 600, is_own)
    assert 0.935 < covered.mean() < 0.97
    assert covered.min() >= 0.92 and covered.max() <= 0.99


def test_the_prior_does_not_outweigh_a_sample_of_200_classes():
    rows = 0.8 * np.eye(200) + 0.2 * np.random.default_rng(0).dirichlet(np.full(200, 0.1), 200)
    covered = coverage(by_map(rows / 200), [30] * 200, 2, True)[1:].reshape(3, 200).mean(axis=1)
    assert (covered > 0.92).all() and (covered < 0.98).all()


def test_the_bounds_of_common_classes_are_near_the_papers_and_repeatable(tmp_path):
    given = olofsson(tmp_path)
    first, second = (
        assess_accuracy(given["MAP"], given["REFERENCE"], design="stratified") for _ in range(2)
    )
    assert (first.overall_low, first.overall_high) == (second.overall_low, second.overall_high)
    assert (first.overall_low, first.overall_high) == pytest.approx((0.928, 0.965), abs=0.005)
    columns = first.table().columns
    for name in ("area", "users", "producers", "f1"):
        half = (columns[f"{name}_high"] - columns[f"{name}_low"]) / 2
        assert half[2:] == pytest.approx(columns[f"{name}_ci"][2:], rel=0.1)


@pytest.mark.parametrize("allocation", ["minimum", "equal"])
def test_the_sample_grows_to_reach_its_target(tmp_path, allocation):
    pixels = np.array([*[500] * 20, 240_000])
    values = np.repeat(np.arange(1, 22, dtype=np.uint8), pixels).reshape(500, 500)
    path = write_raster(tmp_path / "map.tif", values, **EQUAL_AREA)
    design = design_sample(path, target_se=0.02, allocation=allocation)
    se = np.sqrt(((pixels / pixels.sum()) ** 2 * 0.16 / design.quotas).sum())
    assert 0.0199 < se <= 0.02 and design.expected_se == pytest.approx(se, rel=1e-4)
    assert design_sample(path, count=2000, allocation=allocation).size == 2000
