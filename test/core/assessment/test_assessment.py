"""Class areas, sample designs and the estimates made from them."""

from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from worked_examples import EQUAL_AREA, olofsson

from builders import Log, point, write_raster, write_vector
from landlearn.core import (
    Job,
    LandlearnError,
    Raster,
    Table,
    assess_accuracy,
    design_sample,
    write_report,
)
from landlearn.core.assessment.design import allocate
from landlearn.core.rasters.classmap import ClassMap
from landlearn.core.rasters.counts import MapCounts
from landlearn.core.rasters.drawing import draw_pixels
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.samples.table import point_geometries

QUIET = Job(threads=1).quiet()
TILED = ["TILED=YES"]


def degrees(height, north=70, span=60):
    return {"crs": "EPSG:4326", "transform": (0, span / height, 0, north, 0, -span / height)}


def band_hectares(latitudes, width):
    """The areas between falling latitudes on WGS 84, over `width` degrees, in closed form."""
    minor, e, sine = 6356752.314245, 0.0818191908426, np.sin(np.radians(latitudes))
    below = minor**2 / 2 * (sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e)
    return -np.diff(below) * np.radians(width) / 1e4


def labelled(points, truth, grid):
    return replace(
        points,
        columns={**points.columns, "reference": truth.flat[grid.locate(points.positions())]},
    )


@pytest.mark.parametrize("options", [[], TILED])
@pytest.mark.parametrize(
    ("kind", "codes", "nodata"),
    [
        ("uint8", [0, 1, 7, 255], 255),
        ("uint8", [0, 3, 254, 255], None),
        ("int16", [-9999, -3, 0, 200], -9999),
        ("int32", [-5, 111, 523, 2_000_000], 111),
        ("float32", [1, 2, 30, np.nan], None),
    ],
)
def test_counts_and_areas_match_brute_force(tmp_path, kind, codes, nodata, options):
    values = np.random.default_rng(0).choice(codes, (1100, 1030)).astype(kind)
    values[1024:] = codes[0]
    path = write_raster(tmp_path / "m.tif", values, (), nodata, options=options, **degrees(1100))
    census = MapCounts(ClassMap(path), QUIET)
    kept = [code for code in codes if code == code and code != nodata]
    rows = band_hectares(np.linspace(70, 10, 1101), 60 / 1100)
    assert census.codes.tolist() == kept
    assert census.counts.tolist() == [(values == code).sum() for code in kept]
    assert census.hectares == pytest.approx([(values == c).sum(1) @ rows for c in kept], rel=3e-6)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (800_000, 100, 0, 5e6, 0, -100)),
        ("EPSG:32633", (300_000, 80, 60, 5e6, 60, -80)),
        ("EPSG:3413", (-1e6, 100, 0, 1e6, 0, -100)),
        ("EPSG:3413", (-1e6, 5000, 0, 1e6, 0, -5000)),
        ("EPSG:3857", (0, 3000, 0, 9e6, 0, -3000)),
    ],
)
def test_interpolated_areas_match_those_of_every_pixel(tmp_path, crs, transform):
    rows, columns = np.indices((150, 300))
    values = (columns // 77 + 4 * (rows > 40)).astype(np.uint8)
    classes = ClassMap(write_raster(tmp_path / "m.tif", values, transform=transform, crs=crs))
    exact = np.bincount(values.ravel(), classes.grid.pixel_areas(rows.ravel(), columns.ravel()))
    assert MapCounts(classes, QUIET).hectares == pytest.approx(exact / 1e4, rel=1e-5)


@pytest.mark.parametrize("shape", [(2, 5003), (5003, 2), (1, 1)])
def test_long_runs_and_lone_pixels_are_counted_exactly(tmp_path, shape):
    values = np.full(shape, 9, np.int32)
    values.flat[1:4:2] = [-7, 1_000_000][: values.size // 2]
    census = MapCounts(ClassMap(write_raster(tmp_path / "m.tif", values)), QUIET)
    assert np.array_equal([census.codes, census.counts], np.unique(values, return_counts=True))
    assert census.hectares == pytest.approx(census.counts * 0.01 / 0.9996**2, rel=1e-4)


def test_world_maps_have_the_area_of_the_earth(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.ones((36, 72), np.uint8), **degrees(36, 90, 180))
    assert MapCounts(ClassMap(path), QUIET).hectares == pytest.approx([5.10065622e10], rel=1e-5)
    y, x = np.indices((200, 400)) + 0.5
    globe = (np.hypot(x / 200 - 1, y / 100 - 1) < 1).astype(np.uint8)
    transform = (-18_040_096, 90_200.48, 0, 9_020_048, 0, -90_200.48)
    path = write_raster(tmp_path / "b.tif", globe, (), 0, transform, "ESRI:54009")
    assert MapCounts(ClassMap(path), QUIET).hectares == pytest.approx([5.10065622e10], rel=2e-3)


def test_sample_size_and_allocations_are_those_of_the_paper(tmp_path):
    path = olofsson(tmp_path)["MAP"]
    for allocation, quotas in {
        "proportional": [13, 10, 205, 413],
        "equal": [161, 160, 160, 160],
        "minimum": [50, 50, 179, 362],
    }.items():
        options = {"allocation": allocation, "count": 641 if allocation == "equal" else None}
        design = design_sample(path, expected_users="0.7,0.6, 0.9,0.95", **options)
        columns = design.points.columns
        assert design.size == 641
        assert np.bincount(columns["stratum"])[1:].tolist() == quotas
        hectares = np.bincount(columns["stratum"], columns["weight"])[1:]
        assert hectares == pytest.approx([18_000, 13_500, 288_000, 580_500])
        assert abs(np.corrcoef(columns["point"], columns["y"])[0, 1]) < 0.15


def test_quotas_respect_small_classes_and_leave_points_for_large_ones():
    pixels = np.array([1, 30, *[1000] * 8, 992_000])
    quotas = allocate(400, pixels / pixels.sum(), pixels, "minimum", 50)
    assert quotas.tolist() == [1, 30, *[50] * 8, 198]
    quotas = allocate(400, pixels / pixels.sum(), pixels, "proportional", 50)
    assert quotas.tolist() == [1, *[2] * 9, 381]
    assert (allocate(10**9, pixels / pixels.sum(), pixels, "equal", 50) == pixels).all()


@pytest.mark.parametrize("place", [EQUAL_AREA, degrees(1200)])
def test_points_fall_evenly_on_the_ground_for_any_thread_count(tmp_path, place):
    values = np.random.default_rng(0).choice(3, (1200, 1100), p=[0.1, 0.89, 0.01]).astype(np.uint8)
    path = write_raster(tmp_path / "m.tif", values, nodata=0, options=TILED, **place)
    census, quotas = MapCounts(ClassMap(path), QUIET), np.array([1000, 500])
    draws = [draw_pixels(census, quotas, seed, QUIET) for seed in range(12)]
    assert np.array_equal(draws[0], draw_pixels(census, quotas, 0, Job(threads=3)))
    assert all(len(set(pixels)) == 1500 for pixels, _ in draws)
    pixels, codes = np.hstack(draws)
    assert (values.flat[pixels] == codes).all()
    rows = np.ones(1200) if place is EQUAL_AREA else band_hectares(np.linspace(70, 10, 1201), 1)
    for own in (0, 1):
        areas = ((values == own + 1) * rows[:, None]).reshape(6, 200, 2, 550).sum(axis=(1, 3))
        row, column = np.divmod(pixels[codes == own + 1], 1100)
        expected = areas.ravel() / areas.sum() * len(row)
        seen = np.bincount(row // 200 * 2 + column // 550)
        assert ((seen - expected) ** 2 / expected).sum() < 31  # chi-squared, 11 df, p = 0.001


def landscape(tmp_path, place):
    """A true map, and two maps of it whose errors grow towards the top."""
    rng, north = np.random.default_rng(1), np.linspace(1, 0, 240)[:, None]
    truth = np.digitize(rng.random((240, 200)) + 0.5 * north, [0.55, 0.95, 1.2]).astype(np.uint8)
    paths = []
    for name in ("map", "other"):
        is_wrong = rng.random(truth.shape) < 0.1 + 0.4 * north
        values = np.where(is_wrong, rng.choice(4, truth.shape, p=[0.4, 0.3, 0.2, 0.1]), truth)
        paths.append((write_raster(tmp_path / f"{name}.tif", values.astype("u1"), **place), values))
    is_flat = place is EQUAL_AREA
    rows = np.full(240, 0.09) if is_flat else band_hectares(np.linspace(70, 10, 241), 0.25)
    return truth, np.broadcast_to(rows[:, None], truth.shape), *paths


@pytest.mark.parametrize("case", ["equal area", "degrees", "other map", "by pixel", "simple"])
def test_intervals_cover_the_truth_95_times_in_100(tmp_path, case):
    place = EQUAL_AREA if case == "equal area" else degrees(240)
    truth, hectares, first, other = landscape(tmp_path, place)
    path, values = other if case == "other map" else first
    grid, rng, runs = ClassMap(path).grid, np.random.default_rng(0), 150
    areas = np.bincount(truth.ravel(), hectares.ravel())
    overall = hectares[values == truth].sum() / hectares.sum()
    errors, widths = np.zeros((2, runs, 5))
    for seed in range(runs):
        options = {"strata": first[0]} if case == "other map" else {}
        if case in ("by pixel", "simple"):
            groups = [values == code for code in range(4)] if case == "by pixel" else [values >= 0]
            size = 600 // len(groups)
            pixels = np.concatenate([rng.choice(np.flatnonzero(g), size, False) for g in groups])
            places = point_geometries(grid.centres(*np.divmod(pixels, 200)))
            points = Table("points", {}, places, grid.crs)
            options = {"design": "stratified" if case == "by pixel" else "simple_random"}
        else:
            points = design_sample(first[0], count=600, seed=seed, job=QUIET).points
        result = assess_accuracy(path, labelled(points, truth, grid), job=QUIET, **options)
        errors[seed] = np.append(result.area_ha.value - areas, result.overall_accuracy - overall)
        widths[seed] = np.append(result.area_ha.ci, result.overall_ci)
    covered = np.abs(errors) <= widths
    assert 0.92 <= covered[:, :4].mean() <= 0.975
    assert covered.mean(axis=0).min() >= 0.89
    assert (np.abs(errors.mean(axis=0)) < 3.5 * errors.std(axis=0) / np.sqrt(runs)).all()


def test_a_point_in_every_pixel_gives_the_truth(tmp_path):
    values, truth = np.random.default_rng(0).integers(1, 3, (2, 12, 5), dtype=np.uint8)
    values[0, 0] = 3
    path = write_raster(tmp_path / "m.tif", values, **degrees(12))
    result = assess_accuracy(path, labelled(design_sample(path).points, truth, ClassMap(path).grid))
    rows = band_hectares(np.linspace(70, 10, 13), 5)
    expected = [(truth == code).sum(axis=1) @ rows for code in (1, 2, 3)]
    assert result.area_ha.value == pytest.approx(expected, rel=1e-5)
    assert result.overall_ci == 0 and not result.cautions()


@pytest.fixture
def halves(tmp_path):
    """Classes 1 and 2 side by side, with points that are labelled as the map says."""
    values = np.repeat([[1] * 30 + [2] * 10], 40, axis=0).astype(np.uint8)
    path = write_raster(tmp_path / "map.tif", values)
    return (
        path,
        values,
        labelled(design_sample(path, count=200).points, values, ClassMap(path).grid),
    )


def test_designed_points_are_never_stratified_by_another_map(tmp_path, halves):
    path, values, points = halves
    for other, message in ((values[:, ::-1], "another stratum"), (values[:20], "not drawn from")):
        wrong = write_raster(tmp_path / "other.tif", other)
        for options in ({}, {"design": "stratified"}, {"strata": wrong}):
            with pytest.raises(LandlearnError, match=f"{message}.*`strata`"):
                assess_accuracy(wrong, points, **options)
        result = assess_accuracy(wrong, points, strata=path)
        assert result.area_ha.value == pytest.approx(np.array([0.3, 0.1]) * len(other), rel=1e-3)
    with pytest.raises(LandlearnError, match="is stratified"):
        assess_accuracy(path, points, design="simple_random")


def test_strata_may_have_another_grid_and_cover_less(tmp_path, halves):
    path, values, points = halves
    finer = np.pad(values.repeat(2, 0).repeat(2, 1), ((0, 80), (0, 0)), constant_values=1)
    other = write_raster(tmp_path / "finer.tif", finer, transform=(500_000, 5, 0, 5e6, 0, -5))
    result = assess_accuracy(other, points, strata=path)
    assert result.mapped_ha == pytest.approx([12, 4], rel=1e-3)
    assert result.area_ha.value == pytest.approx([12, 4], rel=1e-3)
    assert "50.00% of the map's pixels lie outside" in " ".join(result.cautions())


def test_removed_and_added_points_are_noticed(halves):
    path, _, points = halves
    assert assess_accuracy(path, points.take(np.arange(150))).losses.removed == 50
    points.columns["design"][3] = None
    with pytest.raises(LandlearnError, match="added by hand"):
        assess_accuracy(path, points)


def test_labels_may_be_codes_or_names_and_points_of_any_kind(tmp_path, halves):
    named = Raster(
        halves[0],
        class_styles={
            1: ClassStyle("Forêt", ""),
            2: ClassStyle("Water", ""),
            5: ClassStyle("Ice", ""),
        },
    )
    places = [point(0, 0), point(1, 0).replace(")", " 9)"), "MULTI" + point(35, 0), point(36, 0)]
    places += [point(2, 0), point(99, 0), None]
    labels = [" FORÊT", "2.0", "water", "ice", None, "1", "1"]
    path = write_vector(tmp_path / "p.gpkg", places, reference=labels)
    result = assess_accuracy(named, path, design="stratified")
    assert result.legend.codes == [1, 2, 5]
    assert result.confusion.counts.tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert (result.losses.unlabelled, result.losses.off_map) == (1, 2)
    with pytest.raises(LandlearnError, match=r"No reference label.*paletted"):
        words = write_vector(tmp_path / "q.gpkg", places[:1], reference=["water"])
        assess_accuracy(halves[0], words, design="none")


def test_a_simple_random_sample_gives_binomial_intervals(tmp_path, halves):
    places = [point(column, 0) for column in range(20, 40)]
    path = write_vector(tmp_path / "p.gpkg", places, reference=[1] * 14 + [2] * 6)
    result = assess_accuracy(halves[0], path, design="simple_random")
    assert result.overall_accuracy == pytest.approx(0.8)
    assert result.overall_ci == pytest.approx(1.96 * np.sqrt(0.8 * 0.2 / 19))
    assert result.estimates.shares.value == pytest.approx([0.7, 0.3])
    assert result.estimates.f1.value == pytest.approx([20 / 24, 12 / 16])


def test_an_interval_without_width_is_explained(tmp_path, halves):
    log = Log()
    write_report(assess_accuracy(halves[0], halves[2], job=log.job()), tmp_path / "r.html")
    assert "not certainty" in str(log) and "not certainty" in (tmp_path / "r.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected_users": "80"}, "fractions"),
        ({"expected_users": "high"}, "fractions"),
        ({"expected_users": [0.8, 0.8, 0.8]}, "3 numbers.*2 classes"),
        ({"target_se": 0}, "`target_se`"),
        ({"allocation": "neyman"}, "`allocation`"),
    ],
)
def test_bad_settings_are_refused(halves, options, message):
    with pytest.raises(LandlearnError, match=message):
        design_sample(halves[0], **options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.arange(900, dtype=np.int16).reshape(30, 30), "more than 255"),
        (np.full((3, 3), 0.5), "not class codes"),
        (np.zeros((3, 3), np.uint8), "only nodata"),
    ],
)
def test_what_is_no_class_map_is_refused(tmp_path, values, message):
    with pytest.raises(LandlearnError, match=message):
        design_sample(write_raster(tmp_path / "m.tif", values, nodata=0))


def test_a_dataset_in_memory_without_a_crs_is_taken_as_metres():
    with gdal_errors("creating"):
        dataset, log = gdal.GetDriverByName("MEM").Create("", 100, 100), Log()
    assert design_sample(dataset, job=log.job()).hectares == pytest.approx([1])
    assert "taken as metres" in str(log)


def test_a_sample_serves_a_map_that_numbers_the_same_names_otherwise(tmp_path):
    codes = np.random.default_rng(0).integers(1, 4, (40, 40), dtype=np.uint8)

    def named(file, values, *names):
        class_styles = {code: ClassStyle(name, "") for code, name in enumerate(names, 1)}
        return Raster(write_raster(tmp_path / file, values), class_styles=class_styles)

    first = named("first.tif", codes, "barren", "forest", "urban")
    second = named("second.tif", np.maximum(codes - 1, 1), "forest", "urban")
    points = labelled(design_sample(first, count=150).points, codes, ClassMap(first).grid)
    result = assess_accuracy(second, points, strata=first)
    hectares = dict(zip(result.legend.names, result.area_ha.value, strict=True))
    expected = dict(
        zip(("barren", "forest", "urban"), np.bincount(codes.ravel())[1:] / 100, strict=True)
    )
    assert hectares == pytest.approx(expected, rel=0.002)
    assert result.estimates.overall.value == pytest.approx((codes > 1).mean(), abs=1e-6)
