"""Edge-aware smoothing of a finished map."""

from types import SimpleNamespace

import numpy as np
import pytest

from builders import NORTH, WEST, read_raster, write_raster
from landlearn import core
from landscapes import NAMES, POND, ROAD, farmland, forest, imagery, labelled, maps


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("farm"), farmland()
    values = imagery(truth)
    image, points = labelled(folder, truth, values)
    model = forest(image, points)
    expected = maps(model, image, folder, smoothing="edge_aware")[0]
    plain = maps(model, image, folder)[0]
    shares, classes = folder / "shares.tif", folder / "map.tif"
    return SimpleNamespace(**locals())


def smoothed(folder, **options):
    core.smooth_map(folder / "smooth.tif", **options)
    return read_raster(folder / "smooth.tif")[0]


@pytest.mark.parametrize("tile_size", [1024, 25])
def test_probabilities_give_the_map_of_predict(farm, tmp_path, tile_size):
    job = core.Job(tile_size=tile_size)
    result = smoothed(tmp_path, probability=farm.shares, rasters=farm.image, job=job)
    assert (result == farm.expected).all()


def test_a_class_map_keeps_its_roads_and_ponds(farm, tmp_path):
    result = smoothed(tmp_path, class_map=farm.classes, rasters=farm.image)
    assert np.mean(result == farm.truth) > 0.95
    assert (result == farm.truth)[np.isin(farm.truth, (ROAD, POND))].all()


def test_imagery_may_lie_on_another_grid(farm, tmp_path):
    finer = np.pad(farm.values.repeat(3, 1).repeat(3, 2), ((0, 0), (6, 6), (6, 6)), "edge")
    transform = WEST - 20, 10 / 3, 0, NORTH + 20, 0, -10 / 3
    image = write_raster(tmp_path / "finer.tif", finer, NAMES, transform=transform)
    assert (smoothed(tmp_path, probability=farm.shares, rasters=image) == farm.expected).all()


def test_pixels_with_no_imagery_keep_their_class(farm, tmp_path):
    image = write_raster(tmp_path / "left.tif", farm.values[..., :60], NAMES)
    result = smoothed(tmp_path, probability=farm.shares, rasters=image)
    assert (result == farm.plain)[:, 60:].all() and np.mean((result == farm.truth)[:, :60]) > 0.95


def test_radius_and_minimum_area_still_apply(farm, tmp_path):
    given = {"probability": farm.shares, "rasters": farm.image}
    assert (smoothed(tmp_path, **given, radius=0) == farm.plain).all()
    assert POND not in smoothed(tmp_path, **given, min_area=0.05)


def test_imagery_of_another_place_is_refused(farm, tmp_path):
    transform = WEST + 9000, 10, 0, NORTH, 0, -10
    image = write_raster(tmp_path / "far.tif", farm.values, NAMES, transform=transform)
    with pytest.raises(core.LandlearnError, match=r"No pixel of the map .*far"):
        smoothed(tmp_path, probability=farm.shares, rasters=image)
    assert not (tmp_path / "smooth.tif").exists()


def test_the_imagery_is_not_overwritten(farm, tmp_path):
    image = write_raster(tmp_path / "image.tif", farm.values, NAMES)
    with pytest.raises(core.LandlearnError, match="image"):
        core.smooth_map(image, probability=farm.shares, rasters=image)
    assert (read_raster(image) == farm.values).all()
