"""A map against a reference map, checked with NumPy."""

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, WEST, Log, read_raster, write_raster
from landlearn import core
from landlearn.core import LandlearnError
from landlearn.core.rasters.classmap import ClassMap
from landlearn.core.runtime.spatial import gdal_errors

EQUAL_AREA = "EPSG:3035"


def maps(size=4):
    """Indices of classes, of which a third were drawn again."""
    rng = np.random.default_rng(0)
    first, other = rng.integers(size, size=(2, 90, 120))
    return first, np.where(rng.random(first.shape) < 1 / 3, other, first)


def crossed(first, second, size=4, weights=None):
    return np.bincount((first * size + second).ravel(), weights, size**2).reshape(size, size)


def named(path, names):
    with gdal_errors("naming"), gdal.Open(path, gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames(names)
    return path


@pytest.fixture
def write(tmp_path):
    def write(name, values, dtype=np.uint8, crs=EQUAL_AREA, **options):
        return write_raster(tmp_path / f"{name}.tif", values.astype(dtype), crs=crs, **options)

    return write


@pytest.mark.parametrize(
    ("dtype", "codes"),
    [
        (np.uint8, [0, 1, 2, 255]),
        (np.int32, [-5, 0, 300, 2**31 - 1]),
        (np.float32, [1, 2, 3, 4]),
        (np.uint8, range(30)),
    ],
)
def test_counts_hectares_and_disagreement_equal_numpy(write, tmp_path, dtype, codes):
    first, second = maps(size := len(codes))
    mapped, true = np.array(codes)[first], np.array(codes)[second]
    mapped[:10], true[:, :20] = 99, 99
    result = core.assess_accuracy(
        write("map", mapped, dtype, nodata=99),
        reference_raster=write("other", true, dtype, nodata=99),
        disagreement=tmp_path / "wrong.tif",
        job=core.Job(tile_size=32),
    )
    counts = crossed(first[10:, 20:], second[10:, 20:], size)
    assert result.legend.codes == list(codes)
    assert np.array_equal(result.confusion.counts, counts)
    assert result.overall_accuracy == pytest.approx(counts.trace() / counts.sum())
    assert result.overall_ci is result.overall_low is None
    columns = result.table().columns
    assert columns["mapped_ha"] == pytest.approx(counts.sum(axis=1) / 100, rel=1e-4)
    assert columns["area_ha"] == pytest.approx(counts.sum(axis=0) / 100, rel=1e-4)
    assert columns["users"] == pytest.approx(counts.diagonal() / counts.sum(axis=1))
    assert result.left_out_ha == pytest.approx((16, 10), rel=1e-4)
    expected = np.where((mapped == 99) | (true == 99), 255, mapped != true)
    assert np.array_equal(read_raster(tmp_path / "wrong.tif")[0], expected)
    assert ClassMap(tmp_path / "wrong.tif").class_styles()[1].name == "disagree"


def test_names_are_matched_whatever_their_codes(write):
    first, second = maps()
    mapped = named(write("map", first), ["crop", "forest", "town", "water"])
    other = named(write("other", 3 - second), ["Water", "marsh", "forest", "crop"])
    with pytest.raises(LandlearnError, match=r"\(marsh\) as 2 \(town\)"):
        core.assess_accuracy(mapped, reference_raster=other)
    result = core.assess_accuracy(mapped, reference_raster=other, check_codes=False)
    assert result.legend.names == ["crop", "forest", "town", "water", "marsh"]
    assert np.array_equal(
        result.confusion.counts, crossed(first, np.array([0, 1, 4, 3])[second], 5)
    )
    assert "Only 'other' has 'marsh'" in " ".join(result.cautions())


def test_other_codes_without_names_are_refused_unless_insisted_on(write, tmp_path):
    first, second = maps()
    mapped, wrong = named(write("map", first), [*"abcd"]), tmp_path / "wrong.tif"
    options = {"reference_raster": write("other", second + 1), "disagreement": wrong}
    with pytest.raises(LandlearnError, match="numbered otherwise"):
        core.assess_accuracy(mapped, **options)
    assert not wrong.exists()
    log = Log()
    result = core.assess_accuracy(mapped, **options, check_codes=False, job=log.job())
    assert result.overall_accuracy == pytest.approx(np.mean(first == second + 1))
    assert "'other' has no class names" in str(log)


def test_a_finer_reference_that_covers_part_of_the_map(write):
    first, second = maps()
    fine = second.repeat(2, 0).repeat(2, 1)
    fine[::2, ::2] = 0
    other = write("other", fine, transform=(WEST + 200, 5, 0, NORTH, 0, -5))
    mapped = write("map", np.roll(first, 20, axis=1))
    result = core.assess_accuracy(mapped, reference_raster=other)
    expected = crossed(first.repeat(2, 0).repeat(2, 1)[:, :200], fine[:, :200])
    assert np.array_equal(result.confusion.counts, expected)
    assert result.left_out_ha == pytest.approx((18, 18), rel=1e-3)


def test_a_reference_in_another_crs(write, tmp_path):
    mapped = write("map", maps()[0][:9, :12].repeat(10, 0).repeat(10, 1), crs="EPSG:32633")
    other = str(tmp_path / "other.tif")
    with gdal_errors("warping"):
        gdal.Warp(other, mapped, dstSRS="EPSG:4326", width=600, dstNodata=255).Close()
    result = core.assess_accuracy(mapped, reference_raster=other)
    assert result.overall_accuracy > 0.99
    assert result.hectares.sum() == pytest.approx(108, rel=0.01)


def test_agreement_is_by_area_where_pixels_differ(write):
    first = np.ones((60, 10))
    second = np.where(np.arange(60)[:, None] < 30, 2, first)
    place = {"crs": "+proj=longlat +R=6371000", "transform": (0, 1, 0, 60, 0, -1)}
    result = core.assess_accuracy(
        write("map", first, **place), reference_raster=write("other", second, **place)
    )
    assert result.overall_accuracy == pytest.approx(0.5 / np.sin(np.pi / 3), rel=1e-4)


def test_refusals(write, tmp_path):
    first = maps()[0]
    mapped, noise = write("map", first), np.random.default_rng(0).random(first.shape)
    far = write("far", first, transform=(WEST + 9000, 10, 0, NORTH, 0, -10))
    for message, options in [
        ("no area in common", {"reference_raster": far}),
        ("no area in common", {"reference_raster": write("empty", 0 * first, nodata=0)}),
        ("no class in common", {"reference_raster": write("tens", first + 10)}),
        ("not class codes", {"reference_raster": write("ndvi", noise, np.float32)}),
        ("looks like an image", {"reference_raster": write("dem", noise * 900, np.int16)}),
        ("no sample", {"reference_raster": mapped, "design": "stratified"}),
        ("but not both", {"reference_raster": mapped, "reference": "points.gpkg"}),
        ("Give either", {}),
        ("needs `reference_raster`", {"reference": "points.gpkg", "disagreement": "wrong.tif"}),
        ("input", {"reference_raster": mapped, "disagreement": mapped}),
    ]:
        with pytest.raises(LandlearnError, match=message):
            core.assess_accuracy(mapped, **options)
