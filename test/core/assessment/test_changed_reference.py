"""Reference labels that are numbered otherwise, and design points that were changed."""

from dataclasses import replace

import numpy as np
import pytest

from builders import box, write_raster, write_vector
from landlearn.core import LandlearnError, Legend, assess_accuracy, design_sample
from landlearn.core.assessment.renumbering import require_same_codes
from landlearn.core.samples.table import column_of, point_geometries


@pytest.fixture
def classes(tmp_path):
    """Five stripes, of the codes 1 to 5."""
    return write_raster(
        tmp_path / "map.tif", np.tile(np.arange(1, 6, dtype="u1").repeat(10), (40, 1))
    )


@pytest.fixture
def points(classes):
    """A design whose labels agree with the map at three points in four."""
    points = design_sample(classes, count=200, allocation="equal").points
    rng, mapped = np.random.default_rng(0), points.columns["stratum"]
    return changed(
        points, reference=np.where(rng.random(200) < 0.7, mapped, rng.integers(1, 6, 200))
    )


def changed(points, **columns):
    return replace(points, columns={**points.columns, **columns})


def without_places(points):
    """The points as the first release wrote them."""
    return changed(points, design=column_of(t.split(" at ")[0] for t in points.columns["design"]))


@pytest.mark.parametrize(
    ("codes", "shown"),
    [
        ([0, 1, 2, 3, 4], "0 as 1, 1 as 2, 2 as 3, 3 as 4, 4 as 5"),
        ([2, 3, 4, 5, 6], "2 as 1, 3 as 2, 4 as 3, 5 as 4, 6 as 5"),
        ([1, 4, 3, 2, 5], "2 as 4, 4 as 2"),
        ([1, 2, 3, 4, 9], "9 as 5"),
        ([10, 20, 30, 40, 50], "10 as 1, 20 as 2, 30 as 3, 40 as 4, 50 as 5"),
        ([3, 1, 2, 5, 4], "1 as 2, 2 as 3, 3 as 1, 4 as 5, 5 as 4"),
    ],
)
def test_a_renumbering_is_refused_and_shown(classes, points, codes, shown):
    points = changed(points, reference=np.array(codes)[points.columns["reference"] - 1])
    for design in (None, "none"):
        with pytest.raises(LandlearnError, match=rf"classes: {shown}\..*`check_codes=False`"):
            assess_accuracy(classes, points, design=design)
    agreement = (points.columns["reference"] == points.columns["stratum"]).mean()
    result = assess_accuracy(classes, points, check_codes=False)
    assert result.overall_accuracy == pytest.approx(agreement, abs=1e-4)


@pytest.mark.parametrize("size", [2, 3, 6, 16, 200])
def test_poor_maps_and_small_samples_are_not_refused_by_chance(size):
    rng, legend = np.random.default_rng(0), Legend.from_codes(range(size), {})
    for _ in range(10 if size == 200 else 300):
        mapped, true = rng.dirichlet(np.ones(size), 2)
        skill = rng.choice([0, 0.1, 0.3])
        shares = mapped[:, None] * (skill * np.eye(size) + (1 - skill) * true)
        counts = rng.multinomial(rng.choice([4, 10, 30, 100, 2000]), shares.ravel())
        require_same_codes(counts.reshape(size, size), legend, "map", "points")


def test_a_class_that_is_mapped_too_freely_is_no_swap_but_a_poor_map_can_have_one():
    legend = Legend.from_codes([1, 2, 3], {})
    require_same_codes(np.array([[50, 400, 9], [1, 45, 4], [5, 5, 40]]), legend, "map", "points")
    poor = np.array([[506, 9, 123], [16, 17, 12], [35, 0, 139]])
    require_same_codes(poor, legend, "map", "points")
    with pytest.raises(LandlearnError, match="1 as 2, 2 as 1"):
        require_same_codes(poor[:, [1, 0, 2]], legend, "map", "points")


def test_the_pixels_of_a_polygon_are_one_observation(classes, tmp_path):
    two = write_vector(tmp_path / "a.gpkg", [box(0, 0, 9, 30), box(10, 0, 9, 30)], reference=[2, 1])
    assert assess_accuracy(classes, two, design="none").overall_accuracy == 0
    shapes = [box(10 * (at % 5), at, 9, 1) for at in range(30)]
    many = write_vector(tmp_path / "b.gpkg", shapes, reference=[at % 5 for at in range(30)])
    with pytest.raises(LandlearnError, match="0 as 1"):
        assess_accuracy(classes, many, design="none")


@pytest.mark.parametrize("form", [lambda points: points, without_places])
def test_moved_copied_and_added_points_are_named(classes, points, form):
    points, xy = form(points), points.positions()
    expected = assess_accuracy(classes, points).overall_accuracy
    nudged = replace(points, geometries=point_geometries(xy + 4.9)).take(np.arange(200)[::-1])
    assert assess_accuracy(classes, nudged).overall_accuracy == pytest.approx(expected)
    xy[[4, 8], 1] += 10, 1e6
    moved = replace(points, geometries=point_geometries(xy))
    with pytest.raises(LandlearnError, match=r"pixel: point 5 \(row 5\), point 9 \(row 9\)\."):
        assess_accuracy(classes, moved)
    copied = points.take(np.r_[:150, 2])
    with pytest.raises(LandlearnError, match=r"Copied: point 3 \(row 3\), point 3 \(row 151\)\."):
        assess_accuracy(classes, copied)
    copied.columns["point"][150] = 999
    with pytest.raises(LandlearnError, match=r"Copied: point 3 \(row 3\), point 999"):
        assess_accuracy(classes, copied)
    copied.columns["design"][150] = None
    with pytest.raises(LandlearnError, match=r"point 999 \(row 151\)\. Points added by hand"):
        assess_accuracy(classes, copied)


def test_a_point_of_a_sheet_is_moved_by_its_coordinates(classes, points):
    sheet = replace(points, geometries=None, crs="")
    sheet.columns["y"][4] += 10
    with pytest.raises(LandlearnError, match=r"pixel: point 5 \(row 5\)\."):
        assess_accuracy(classes, sheet)


def test_coordinates_that_were_calculated_in_another_crs_move_nothing(classes, points):
    x, y = np.random.default_rng(0).random((2, 200)) * 1000
    for own in (points, without_places(points)):
        assert assess_accuracy(classes, changed(own, x=x, y=y)).confusion.counts.sum() == 200
