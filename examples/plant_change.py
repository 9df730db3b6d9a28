"""Write a made-up later date of the example image: python examples/plant_change.py later.tif

Two blocks of forest become bare field and one of crop becomes water, by copying pixels from
elsewhere in the image. Every pixel gets noise, so that the two dates' maps err differently.
"""

import sys
from pathlib import Path

import numpy as np
from osgeo import gdal

NOISE = 0.05
# The row and column of each block, those of the pixels that it takes, and its height and width.
BLOCKS = [
    ((249, 55), (49, 40), (18, 24)),
    ((328, 11), (46, 107), (18, 24)),
    ((164, 183), (158, 466), (18, 24)),
]


def main(output: str) -> None:
    """Copy the image to `output`, with the changes."""
    gdal.UseExceptions()
    source = gdal.Open(str(Path(__file__).parent / "virginia" / "sentinel2.tif"))
    earlier = source.ReadAsArray()
    later = earlier.copy()
    for (row, column), (top, left), (height, width) in BLOCKS:
        taken = earlier[:, top : top + height, left : left + width]
        later[:, row : row + height, column : column + width] = taken
    factors = np.random.default_rng(0).normal(1, NOISE, later.shape)
    with gdal.GetDriverByName("GTiff").CreateCopy(output, source) as copy:
        copy.WriteArray(np.rint(later * factors).astype(later.dtype))


if __name__ == "__main__":
    main(sys.argv[1])
