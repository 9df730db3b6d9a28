"""Class, probability and uncertainty rasters, against scikit-learn's own trees."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from osgeo import gdal
from scipy.stats import entropy
from sklearn.ensemble import RandomForestClassifier

from builders import NORTH, WEST, Log, box, read_raster, scene, write_raster, write_vector
from landlearn.core import (
    Cancelled,
    Extent,
    Job,
    LandlearnError,
    Legend,
    Method,
    Model,
    Raster,
    predict,
    read_table,
    sample_rasters,
    train,
)
from landlearn.core.features import stack as stacks
from landlearn.core.models.predictors.forest import ForestVotes
from landlearn.core.rasters.classmap import ClassMap, stored_legend
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors

RNG = np.random.default_rng(0)
NAMES, CODES = ["B8", "B8A", "B12", "B2"], np.array([0, 1, 7])
VALUES = RNG.integers(1, 3000, (4, 35, 50)).astype(np.int16)
# Random labels and few trees make for plenty of ties.
FOREST = RandomForestClassifier(6, random_state=0).fit(
    RNG.integers(1, 3000, (60, 4)), np.arange(60) % 3
)
MODEL = Model(NAMES, Legend.from_codes(CODES), [ForestVotes.from_trees(FOREST.estimators_, 4, 3)])


@pytest.fixture(autouse=True)
def gdal_exceptions():
    with gdal_errors("GDAL"):
        yield


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", VALUES, NAMES)


def votes(values):
    rows = values.reshape(4, -1).T
    answers = np.array([tree.predict(rows) for tree in FOREST.estimators_])
    return np.array([(answers == n).mean(axis=0) for n in range(3)]).reshape(3, *values.shape[1:])


def classes(values):
    return CODES[votes(values).argmax(axis=0)]


def run(folder, rasters, model=MODEL, **options):
    paths = [folder / f"{name}.tif" for name in ("map", "p", "u")]
    coverage = predict(
        model, rasters, paths[0], probability=paths[1], uncertainty=paths[2], **options
    )
    codes, probability, uncertainty = map(read_raster, paths)
    return codes[0], probability, uncertainty, coverage


def test_outputs_follow_from_the_votes(tmp_path, image):
    shares = votes(VALUES)
    second, best = np.sort(shares, axis=0)[1:]
    assert (second == best).any()
    codes, percent, uncertainty, coverage = run(tmp_path, image)
    assert_array_equal(codes, classes(VALUES))
    assert percent.dtype == np.uint8
    assert_array_equal(percent, np.rint(100 * shares))
    assert_allclose(uncertainty, [best - second, entropy(shares, base=3)], atol=1e-6)
    assert coverage == (codes.size, codes.size)
    assert_allclose(run(tmp_path, image, probability_type="float32")[1], shares, atol=1e-7)
    predict(MODEL, image, tmp_path / "alone.tif")
    assert_array_equal(read_raster(tmp_path / "alone.tif")[0], codes)


@pytest.mark.parametrize("options", [["BLOCKYSIZE=1"], ["TILED=YES", "BLOCKXSIZE=16"]])
@pytest.mark.parametrize("estimator", ["random_forest", "svm"])
def test_tiles_threads_and_memory_change_nothing(tmp_path, monkeypatch, estimator, options):
    path, polygons, truth = scene(tmp_path, names=NAMES)
    settings = "trees=10" if estimator == "random_forest" else "C=1; gamma=0.1"
    model = train(
        sample_rasters(path, polygons, "class"), Method(estimator, settings), folds=2
    ).model
    tiled = gdal.Translate(str(tmp_path / "b.tif"), path, creationOptions=options)
    tiled.FlushCache()
    given = str(tmp_path / "b.tif"), tiled, gdal.Translate("", path, format="MEM")
    results = [
        run(tmp_path, r, model, probability_type="float32", job=Job(4, tile_size=16)) for r in given
    ]
    monkeypatch.undo()
    whole = run(tmp_path, path, model, probability_type="float32", job=Job(1))
    assert_array_equal(whole[0], truth + 1)
    for result in results:
        for ours, theirs in zip(result, whole, strict=True):
            assert_array_equal(ours, theirs)


def test_band_order_and_unused_bands_change_nothing(tmp_path):
    holes = np.full(VALUES.shape[1:], -1, np.int16)
    paths = [
        write_raster(tmp_path / f"{name}.tif", band, nodata=-1)
        for name, band in zip([*NAMES, "unused"], [*VALUES, holes], strict=True)
    ]
    for order in (paths[::-1], sorted(paths)):
        assert_array_equal(run(tmp_path, order)[0], classes(VALUES))


@pytest.mark.parametrize("fill", [None, np.array([10, 900.5, 2000, 2900], np.float32)])
def test_missing_values_are_skipped_or_filled(tmp_path, fill):
    missing, log = np.random.default_rng(1).random(VALUES.shape) < 0.3, Log()
    missing[:, :16] = True
    missing[:, 3, 3] = False
    path = write_raster(tmp_path / "a.tif", np.where(missing, -1, VALUES), NAMES, nodata=-1)
    mapped = missing.sum(axis=0) <= (0 if fill is None else 2)
    filled = VALUES if fill is None else np.where(missing, fill[:, None, None], VALUES)
    model = replace(MODEL, fill=fill)
    codes, percent, uncertainty, coverage = run(tmp_path, path, model, job=log.job(tile_size=16))
    assert_array_equal(codes, np.where(mapped, classes(filled), 255))
    assert_array_equal(percent == 255, [~mapped] * 3)
    assert_array_equal(uncertainty == -9999, [~mapped] * 2)
    assert coverage == (mapped.size, mapped.sum())
    assert f"({1 - mapped.mean():.1%})" in str(log)


def test_a_raster_of_one_pixel_without_georeferencing(tmp_path):
    path = write_raster(tmp_path / "a.tif", VALUES[:, :1, :1], NAMES, transform=None, crs=None)
    assert_array_equal(run(tmp_path, path)[0], classes(VALUES[:, :1, :1]))


@pytest.mark.parametrize("codes", [(10, 20, 300), (-1, 0, 1), (0, 1, 255), (-5, 255, 65535)])
def test_the_map_holds_exactly_the_codes_and_carries_the_legend(tmp_path, codes):
    names = ["<script>&", "forêt", '水 "x"']
    legend = Legend.from_codes(
        codes, {c: ClassStyle(n, "") for c, n in zip(codes, names, strict=True)}
    )
    path = write_raster(tmp_path / "a.tif", VALUES, NAMES, nodata=int(VALUES[0, 0, 0]))
    run(tmp_path, path, replace(MODEL, target_type=legend))
    written = ClassMap(tmp_path / "map.tif")
    values, missing = written.read(written.grid.window)
    assert_array_equal(missing, (VALUES[0, 0, 0] == VALUES).any(axis=0))
    assert_array_equal(values[~missing], np.take(codes, votes(VALUES).argmax(axis=0))[~missing])
    (probability,) = stacks.Stack(tmp_path / "p.tif").sources
    assert stored_legend(written.source) == stored_legend(probability) == legend
    assert [band.description for band in probability.bands.values()] == [f"p_{n}" for n in names]
    entries = ElementTree.parse(tmp_path / "map.qml").iter("paletteEntry")
    styled = [(int(e.get("value")), e.get("label"), e.get("color")) for e in entries]
    assert styled == list(legend.classes)


def test_extent_keeps_the_pixels_whose_centres_it_holds(tmp_path, image):
    extent = Extent(WEST + 33, NORTH - 9999, WEST + 404, NORTH - 56)
    assert_array_equal(run(tmp_path, image, extent=extent)[0], classes(VALUES)[6:, 3:40])
    assert ClassMap(tmp_path / "map.tif").grid.transform[::3] == (WEST + 30, NORTH - 60)
    degrees = Extent(14, 44, 16, 46, "EPSG:4326")
    assert_array_equal(run(tmp_path, image, extent=degrees)[0], classes(VALUES))
    with pytest.raises(LandlearnError, match="`extent` holds no pixel"):
        run(tmp_path, image, extent=(0, 0, 1, 1))


def test_masks_of_every_kind_agree(tmp_path, image):
    inside = np.zeros(VALUES.shape[1:], np.uint8)
    inside[4:20, 6:30] = inside[10:30, 20:24] = 1
    polygons = write_vector(tmp_path / "m.gpkg", [box(6, 4, 24, 16), box(20, 10, 4, 20)], n=[1, 2])
    coarse = np.where(np.arange(16)[:, None] < 1, 9, inside[:32:2, ::2])
    raster = write_raster(tmp_path / "m.tif", coarse, (), 9, (WEST, 20, 0, NORTH, 0, -20))
    extent, vectors = (WEST + 80, NORTH - 350, WEST + 500, NORTH), gdal.OpenEx(polygons)
    layers = polygons, read_table(polygons), vectors.GetLayer()
    for mask in (*layers, raster, Raster(raster), gdal.Open(raster)):
        codes, *_, coverage = run(
            tmp_path, image, mask=mask, extent=extent, job=Job(3, tile_size=16)
        )
        assert_array_equal(codes, np.where(inside, classes(VALUES), 255)[:, 8:])
        assert coverage == (inside[:, 8:].sum(),) * 2


def test_a_failed_run_leaves_every_file_as_it_was(tmp_path, image):
    mask = write_raster(tmp_path / "mask.tif", np.zeros((9, 9), np.uint8))
    output, progress = tmp_path / "map.tif", [0]
    output.write_text("earlier")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    cancelling = Job(
        on_progress=progress.append, is_cancelled=lambda: progress[-1] > 0.5, tile_size=16
    )
    for error, message, options in [
        (Cancelled, "Cancelled", {"job": cancelling}),
        (LandlearnError, "`mask` leaves no pixel", {"mask": Raster(mask)}),
        (LandlearnError, "also an input", {"probability": image}),
        (LandlearnError, "also an input", {"probability": mask, "mask": Raster(mask)}),
        (LandlearnError, "Two outputs", {"probability": output}),
        (LandlearnError, "GeoTIFF", {"uncertainty": tmp_path / "u.png"}),
    ]:
        with pytest.raises(error, match=message):
            predict(MODEL, image, output, **options)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
