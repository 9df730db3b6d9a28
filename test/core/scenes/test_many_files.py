"""What reading many scenes costs: decoded blocks, handles and memory."""

import pickle
import tracemalloc
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from builders import NORTH, WEST, require_driver, write_raster
from landlearn.core import Job, Raster, Stack
from landlearn.core.rasters.blocks import Blocks
from landlearn.core.rasters.grid import Window
from landlearn.core.rasters.source import Source
from landlearn.core.rasters.writer import Profile
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.scenes.composites import Compositing, composite_features
from landlearn.core.scenes.cube import Cube, footprint
from landlearn.core.scenes.scene import Asset, Flags, QualityBand, Scene

FIRST = date(2020, 1, 1)


@pytest.fixture
def requests(monkeypatch):
    """How often GDAL is asked for each window of each file."""
    counts, read = Counter(), gdal.Dataset.ReadAsArray

    def counting(dataset, *window, **options):
        counts[dataset.GetDescription(), window] += 1
        return read(dataset, *window, **options)

    monkeypatch.setattr(gdal.Dataset, "ReadAsArray", counting)
    return counts


def jpeg2000(path, values, size, block):
    if not require_driver("JP2OpenJPEG"):
        pytest.skip("this GDAL has no JPEG 2000 driver")
    plain = write_raster(
        path.with_suffix(".tif"), values, transform=(WEST, size, 0, NORTH, 0, -size)
    )
    options = ["REVERSIBLE=YES", "QUALITY=100", f"BLOCKXSIZE={block}", f"BLOCKYSIZE={block}"]
    with gdal_errors("writing"):
        gdal.Translate(str(path), plain, format="JP2OpenJPEG", creationOptions=options)
    return Raster(path)


def test_no_block_of_jpeg_2000_is_decoded_twice(tmp_path, requests):
    rng, scenes = np.random.default_rng(0), []
    swir = rng.integers(1, 5000, (3, 96, 96), np.uint16)
    for number, own in enumerate(swir):
        red = jpeg2000(tmp_path / f"red{number}.jp2", own.repeat(2, 0).repeat(2, 1), 10, 64)
        bands = {
            "red": Asset(red),
            "swir1": Asset(jpeg2000(tmp_path / f"s{number}.jp2", own, 20, 48)),
        }
        scl = jpeg2000(tmp_path / f"scl{number}.jp2", np.ones((96, 96), np.uint8), 20, 48)
        quality = [QualityBand(scl, cloud=Flags((9,)))]
        scenes.append(Scene("scene", "test", FIRST + timedelta(number), bands, quality))
    cube = Cube(scenes, footprint(scenes).grid, cloud_buffer=50)
    features = pickle.loads(pickle.dumps(composite_features(cube, Compositing(("red", "swir1")))))
    blocks = Blocks.of(features, job := Job(threads=4, tile_size=32), margin=3)
    median = np.median(swir, axis=0).repeat(2, 0).repeat(2, 1)
    for frame, planes in blocks.map(lambda block: (block.frame, block.read()), job):
        for plane in planes:
            assert np.array_equal(plane.values, median[frame.slices(cube.grid.window)])
    assert (len(requests), max(requests.values())) == (3 * (9 + 4 + 4), 1)


def test_the_bands_of_a_plain_jpeg_2000_are_decoded_together(tmp_path, requests):
    values = np.random.default_rng(0).integers(1, 5000, (3, 100, 70), np.uint16)
    stack = Stack(jpeg2000(tmp_path / "image.jp2", values, 10, 64))
    for band, own in zip(stack.features, values, strict=True):
        assert np.array_equal(band.read(Window(5, 9, 65, 80)).values, own[9:89, 5:])
    assert (len(requests), max(requests.values())) == (4, 1)


def test_blocks_that_leave_memory_are_read_back_from_disk(tmp_path, requests):
    values = np.add.outer(np.arange(600), np.arange(1100)).astype(np.float64)
    options = ["TILED=YES", "BLOCKXSIZE=1024", "BLOCKYSIZE=512", "COMPRESS=PACKBITS"]
    path = write_raster(tmp_path / "a.tif", values, options=options)
    scenes = [
        Scene("scene", "test", FIRST + timedelta(n), {"red": Asset(Raster(path, str(n)), offset=n)})
        for n in range(25)
    ]
    (mean,) = composite_features(
        Cube(scenes, footprint(scenes).grid), Compositing(("red",), ("mean",))
    )
    for window in Window(1000, 500, 50, 30), Window(3, 200, 1090, 320):
        assert np.array_equal(
            mean.read(window).values, values[window.slices(mean.grid.window)] + 12
        )
    assert (len(requests), max(requests.values())) == (4, len(scenes))


def test_a_thousand_scenes_need_few_handles(tmp_path):
    resource = pytest.importorskip("resource")
    path = write_raster(tmp_path / "a.tif", np.ones((4, 8), np.uint16))
    scenes = [
        Scene("scene", "test", FIRST + timedelta(n), {"red": Asset(Raster(path, str(n)), offset=n)})
        for n in range(1000)
    ]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256 + len([*Path("/dev/fd").iterdir()]), limits[1]))
    try:
        features = composite_features(Cube(scenes, footprint(scenes).grid), Compositing(("red",)))
        blocks = Blocks.of(features, job := Job(threads=2, tile_size=4))
        medians = [planes[0].values for planes in blocks.map(lambda block: block.read(), job)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert np.unique(medians).tolist() == [500.5]


def test_blocks_allow_for_what_a_composite_reads(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.ones((512, 512), np.uint16), options=["TILED=YES"])
    names = tuple(f"band{n}" for n in range(10))
    bands = {name: Asset(Raster(path, name)) for name in names}
    scenes = [Scene("scene", "test", FIRST + timedelta(5 * n), bands) for n in range(73)]
    grid = Source(path).grid.crop(Window(0, 0, 10980, 10980))
    features = composite_features(Cube(scenes, grid), Compositing(names, ("best_pixel",)))
    blocks = Blocks.of(features, Job(threads=16))
    tracemalloc.start()
    try:
        list(blocks.only(blocks.windows[:1]).map(lambda block: block.read(), Job()))
        assert tracemalloc.get_traced_memory()[1] * blocks.most_threads < 1 << 30
    finally:
        tracemalloc.stop()


def test_narrow_windows_of_many_bands_make_whole_overviews(tmp_path):
    values = np.add.outer(np.arange(300), np.arange(2100)).astype(np.float32)
    stack = Stack(write_raster(tmp_path / "a.tif", values))
    blocks = Blocks(stack.features, stack.grid.window.tiles(128, 256))
    profile = Profile([f"band{n}" for n in range(20)], np.float32, np.nan, "")
    blocks.write(
        lambda b: ([[b.read()[0].values] * 20], None), {tmp_path / "b.tif": profile}, Job()
    )
    with gdal_errors("reading"), gdal.Open(str(tmp_path / "b.tif")) as dataset:
        overview = dataset.GetRasterBand(20).GetOverview(0)
        assert overview.GetBlockSize() == [64, 64]
        assert np.array_equal(overview.ReadAsArray(), values[::4, ::4])
