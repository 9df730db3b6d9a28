import sys
from dataclasses import replace

import numpy as np
import pytest
from osgeo import ogr
from scipy import ndimage
from scipy.spatial import KDTree

from builders import read_raster, write_raster
from landlearn.core import Job, LandlearnError, segment
from landlearn.core.objects import regions
from landlearn.core.objects.regions import Stitcher, cut
from landlearn.core.rasters.grid import Window

pytest.importorskip("skimage")
methods = pytest.mark.parametrize("method", ["slic", "felzenszwalb"])
TILE = 64


def fields(bands=4, shape=(150, 200), noise=0.1):
    """An image of 20 fields with sharp edges, and the field of each pixel."""
    random = np.random.default_rng(0)
    places = np.moveaxis(np.indices(shape), 0, 2)
    truth = KDTree(random.random((20, 2)) * shape).query(places)[1]
    image = random.normal(size=(bands, 20))[:, truth] + random.normal(0, noise, (bands, *shape))
    return image.astype(np.float32), truth


def hills(blur=2):
    noise = np.random.default_rng(1).normal(size=(3, 200, 200))
    return ndimage.gaussian_filter(noise, (0, blur, blur)).astype(np.float32)


def boundaries(ids):
    """For each line between columns, then for each between rows, where the ids differ."""
    return (ids[:, 1:] != ids[:, :-1]).T, ids[1:] != ids[:-1]


def require_regions(ids, least):
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        assert box is not None
        assert ndimage.label(ids[box] == number)[1] == 1
        if (ids[box] == number).sum() < least:
            assert set(ids[ndimage.binary_dilation(ids == number)].tolist()) <= {0, number}


@pytest.fixture
def run(tmp_path):
    def run(image, method="slic", tile=TILE, **settings):
        settings["job"] = replace(settings.get("job", Job()), tile_size=-(-4 * tile // 3))
        path = write_raster(tmp_path / "image.tif", image)
        result = segment(path, tmp_path / "ids.tif", method, **settings)
        return read_raster(tmp_path / "ids.tif")[0].astype(int), result

    return run


@methods
def test_segments_are_connected_regions_of_the_valid_pixels(run, method):
    image, _ = fields()
    image[0, 30:90, 50:140] = image[2, :, 170] = image[1, 128:, :70] = np.nan
    image[0, 63:65, 63:65] = 1
    ids, result = run(image, method, size=60, min_size=20, polygons=True)
    assert ((ids == 0) == np.isnan(image).any(axis=0)).all()
    require_regions(ids, 20)
    assert (ids == ids[63, 63]).sum() == 4
    assert (result.count, result.pixels) == (ids.max(), np.count_nonzero(ids))
    assert result.polygons.columns["segment_id"].tolist() == list(range(1, result.count + 1))
    shapes = [ogr.CreateGeometryFromWkb(wkb) for wkb in result.polygons.geometries]
    assert all(shape.IsValid() and shape.GetGeometryCount() == 1 for shape in shapes)
    assert [shape.GetArea() / 100 for shape in shapes] == np.bincount(ids.ravel())[1:].tolist()


@methods
@pytest.mark.parametrize("bands", [3, 30])
def test_segments_keep_to_the_fields(run, method, bands):
    image, truth = fields(bands)
    ids, _ = run(image, method, tile=768)
    overlaps = np.zeros((ids.max() + 1, 20))
    np.add.at(overlaps, (ids, truth), 1)
    assert overlaps.max(axis=1).sum() / ids.size > 0.98


@methods
@pytest.mark.parametrize("size", [20, 300])
@pytest.mark.parametrize("image", [fields()[0], fields(1, noise=1)[0], hills() * 1e4 + 5e3])
def test_size_is_the_mean_area_on_any_image(run, method, image, size):
    assert run(image, method, tile=768, size=size)[1].mean_size == pytest.approx(size, rel=0.3)


@methods
def test_tile_edges_hold_no_more_boundary_than_other_lines(run, method):
    ids, whole = (run(hills(), method, tile=tile, size=50)[0] for tile in (TILE, 768))
    for lines, untiled in zip(boundaries(ids), boundaries(whole), strict=True):
        edges = slice(TILE - 1, None, TILE)
        assert lines[edges].mean() == pytest.approx(lines.mean(), rel=0.3)
        assert (lines[edges] == untiled[edges]).mean() > 0.98


@methods
def test_threads_change_nothing(run, method):
    image = hills()[:, :100]
    one, three = (run(image, method, job=Job(threads=count))[0] for count in (1, 3))
    assert (one == three).all()


def test_the_units_of_a_band_change_nothing(run):
    image = hills()[:, :80, :80]
    assert (run(image)[0] == run(image * np.float32([1, 1024, 1 / 64])[:, None, None])[0]).all()


@methods
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (3, 5), (70, 70)])
def test_tiny_and_constant_images_are_covered(run, method, shape):
    ids, result = run(np.full(shape, 7, np.uint8), method)
    assert ids.min() == 1 and result.polygons is None
    require_regions(ids, 25)


def test_tiles_that_disagree_still_give_connected_segments_of_the_least_size():
    random, area, stitcher, tiles = np.random.default_rng(0), Window(0, 0, 40, 30), Stitcher(), []
    for window in area.tiles(8, 8):
        own = regions.connected(random.integers(0, 4, area.shape))
        pieces, tile = cut(own, area, window, 6)
        stitcher.add(window, tile)
        tiles.append((window, pieces))
    ids = np.zeros(area.shape, int)
    for (window, pieces), numbers in zip(tiles, stitcher.ids(6), strict=True):
        ids[window.slices(area)] = numbers[pieces]
    require_regions(ids, 6)


def test_a_small_region_joins_its_most_similar_neighbour():
    labels = np.array([[1, 1, 1, 2, 3, 3, 3, 0, 3]])
    image = np.array([[0, 0, 0, 6, 9, 9, 9, 0, 9]], float)[..., None]
    assert regions.without_small(labels, image, 2).tolist() == [[1, 1, 1, 2, 2, 2, 2, 0, 3]]


@pytest.mark.parametrize(
    ("value", "settings", "words"),
    [
        (1, {"method": "watershed"}, "`method` cannot be"),
        (1, {"size": 10_001}, "`grid` with larger pixels"),
        (1, {"min_size": 101}, "`min_size` is 101"),
        (1, {"compactness": 0}, "`compactness` is 0"),
        (np.nan, {}, "No pixel of `rasters`"),
    ],
)
def test_refusals_write_nothing(run, tmp_path, value, settings, words):
    with pytest.raises(LandlearnError, match=words):
        run(np.full((5, 5), value, np.float32), **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["image.tif"]


def test_a_missing_scikit_image_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.segmentation", None)
    with pytest.raises(ModuleNotFoundError, match="skimage"):
        run(hills())
