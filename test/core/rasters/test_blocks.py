"""Features with inputs and margins, and the block engine."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from osgeo import gdal
from scipy import ndimage

from builders import TRANSFORM, read_raster, write_raster
from landlearn.core import Cancelled, Job, Stack
from landlearn.core.features.indices import NormalisedDifference
from landlearn.core.rasters.blocks import Blocks
from landlearn.core.rasters.features import Feature, read_features
from landlearn.core.rasters.grid import Window
from landlearn.core.rasters.source import Plane, Source
from landlearn.core.rasters.writer import Profile
from landlearn.core.runtime.spatial import gdal_errors
from landlearn.core.samples.footprints import open_mask

TILED = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32"]
VALUES = np.random.default_rng(0).integers(0, 20, (2, 50, 70)).astype(np.int16)


class Sum(Feature):
    """Of the valid pixels in a square."""

    def __init__(self, source, margin):
        self.name, self.grid, self.inputs, self.margin = "sum", source.grid, [source], margin
        self.windows = []

    def compute(self, window, inputs):
        self.windows.append(window)
        sums = box_sum(np.nan_to_num(inputs[0].floats()), self.margin)
        return Plane(sums[window.slices(window.grown(self.margin))], None)


def box_sum(values, margin):
    return ndimage.convolve(values * 1.0, np.ones((2 * margin + 1,) * 2), mode="constant")


@pytest.fixture(params=[TILED, []], ids=["tiled", "striped"])
def stack(tmp_path, request):
    return Stack(write_raster(tmp_path / "a.tif", VALUES, nodata=0, options=request.param))


@pytest.mark.parametrize("tile_size", [4, 16, 1024])
def test_nested_margins_leave_no_seam(tmp_path, stack, tile_size):
    index = NormalisedDifference("index", *stack.features)
    features = [Sum(Sum(index, 2), 3), index, Sum(stack.features[0], 1)]
    job, area = Job(threads=3, tile_size=tile_size), Window(0, 3, 66, 47)
    rasters = {tmp_path / "out.tif": Profile(["a", "b", "c"], np.float64, np.nan, "")}
    Blocks.of(features, job, area=area).write(
        lambda block: ([np.array([plane.floats() for plane in block.read()])], None), rasters, job
    )
    first, second = np.where(VALUES, VALUES, np.nan)
    exact = (first - second) / (first + second)
    expected = [box_sum(box_sum(np.nan_to_num(exact), 2), 3), exact, box_sum(VALUES[0], 1)]
    assert_allclose(read_raster(tmp_path / "out.tif"), np.array(expected)[:, 3:, :66], atol=1e-9)


def test_a_shared_input_is_computed_once_and_an_unused_one_never(stack):
    shared, unused = Sum(stack.features[0], 1), Sum(stack.features[1], 1)
    read_features([Sum(shared, 1), Sum(shared, 4), shared], Window(10, 10, 5, 5))
    assert (shared.windows, unused.windows) == ([Window(6, 6, 13, 13)], [])


def test_a_block_comes_with_its_margin_and_its_part_of_the_mask(tmp_path, stack):
    inside, job = np.indices((50, 70)).sum(axis=0) < 30, Job(tile_size=16)
    mask = open_mask(write_raster(tmp_path / "m.tif", inside.astype("u1")), stack.grid, job)

    def total(block):
        sums = box_sum(block.read()[0].values, 2)[block.window.slices(block.frame)]
        return sums[~block.outside].sum()

    blocks = Blocks.of(stack.features, job, margin=2, mask=mask)
    assert len(blocks.windows) > 10
    assert blocks.reduce(total, np.add, 0, job) == box_sum(VALUES[0], 2)[inside].sum()


def test_features_can_be_sent_to_another_process(stack):
    index = NormalisedDifference("index", *stack.features)
    copy, window = pickle.loads(pickle.dumps(index)), stack.grid.window
    assert_array_equal(copy.read(window).floats(), index.read(window).floats())


def test_a_cancel_stops_the_writing_and_leaves_no_file(tmp_path, stack):
    shares = [0]
    job = Job(1, on_progress=shares.append, is_cancelled=lambda: shares[-1] > 0.3, tile_size=8)
    with pytest.raises(Cancelled):
        Blocks.of(stack.features, job).write(
            lambda block: ([block.read()[0].values[None]], None),
            {tmp_path / "out.tif": Profile(["a"], np.int16, 0, "")},
            job,
        )
    assert max(shares) < 0.4 and [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.parametrize("options", [TILED, [*TILED, "INTERLEAVE=BAND"], ["BLOCKYSIZE=3"]])
@pytest.mark.parametrize("numbers", [[2], [3, 1]])
def test_a_window_of_many_megabytes_is_read_whole(tmp_path, options, numbers):
    values = np.random.default_rng(0).random((3, 900, 700))
    raster = Source(write_raster(tmp_path / "image.tif", values, options=options))
    for number, plane in zip(numbers, raster.read(Window(7, 33, 693, 801), numbers), strict=True):
        assert_array_equal(plane.values, values[number - 1, 33:834, 7:], strict=True)


@pytest.mark.parametrize("tiled", ["YES", "NO"])
@pytest.mark.parametrize("bands", [1, 10, 200])
def test_many_threads_hold_a_bounded_amount(tmp_path, bands, tiled):
    path, options = str(tmp_path / "scene.tif"), [f"TILED={tiled}", "SPARSE_OK=YES"]
    with (
        gdal_errors("writing"),
        gdal.GetDriverByName("GTiff").Create(
            path, 10_980, 10_980, bands, gdal.GDT_UInt16, options
        ) as scene,
    ):
        scene.SetGeoTransform(TRANSFORM)
    blocks = Blocks.of(Stack(path).features, Job(threads=64), work_bytes=50)
    assert sum(window.size for window in blocks.windows) == 10_980**2
    assert blocks.most_threads >= (8 if bands <= 10 else 2)
    assert blocks.most_threads * blocks.windows[0].size * (2 * bands + 50) < 600e6
