"""Counting the pixels of each code, and drawing among them."""

import numpy as np
import pytest

from builders import write_raster
from landlearn.core import Job
from landlearn.core.rasters.blocks import Blocks
from landlearn.core.rasters.classmap import ClassMap
from landlearn.core.rasters.counts import PixelCounts
from landlearn.core.rasters.drawing import draw_pixels
from landlearn.core.rasters.patches import largest_patch


@pytest.mark.parametrize("seed", range(6))
def test_counts_are_exact_and_each_quota_is_met_with_distinct_pixels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    codes = rng.choice(10 ** (seed + 3), [2, 9, 300][seed % 3], replace=False) - 50
    values = np.repeat(rng.choice(codes, (90, 40)), 3, axis=1).astype(np.int32)
    path = write_raster(tmp_path / "a.tif", values, nodata=int(codes[0]), options=["TILED=YES"])
    job = Job(tile_size=[16, 64][seed % 2])
    counts = PixelCounts(Blocks.fixed([ClassMap(path)], job), job)
    present, sizes = np.unique(values[values != codes[0]], return_counts=True)
    assert (counts.codes.tolist(), counts.counts.tolist()) == (present.tolist(), sizes.tolist())
    quotas = np.minimum(rng.integers(0, 2 * sizes), sizes)
    pixels, drawn = draw_pixels(counts, quotas, seed, job)
    assert (np.diff(pixels) > 0).all() and (values.flat[pixels] == drawn).all()
    assert [np.count_nonzero(drawn == code) for code in present] == quotas.tolist()


def test_the_largest_patch_is_measured_across_blocks(tmp_path):
    values = np.indices((40, 50)).sum(axis=0).astype(np.uint8) % 2 + 1
    values[5, 3:48] = values[5:30, 20] = 3
    values[32:] = 0
    classes = ClassMap(write_raster(tmp_path / "a.tif", values, nodata=0))
    for side in (7, 100):
        assert largest_patch(Blocks.squares([classes], side), Job()) == 45 + 24
