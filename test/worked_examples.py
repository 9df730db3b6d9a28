"""The examples of Olofsson et al. (2014) and Stehman (2014), as rasters and points.

Expected values are recomputed from the papers' formulas, and agree with R's mapaccuracy.
"""

import numpy as np

from builders import write_raster, write_vector

EQUAL_AREA = {"crs": "EPSG:6933", "transform": (0, 30, 0, 3_000_000, 0, -30)}

OLOFSSON_NAMES = ["Deforestation", "Forest gain", "Stable forest", "Stable non-forest"]
OLOFSSON_PIXELS = [200_000, 150_000, 3_200_000, 6_450_000]
OLOFSSON_COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
OLOFSSON_OVERALL = 0.9465118881, 0.0184836177
OLOFSSON = {
    "mapped_ha": [18_000, 13_500, 288_000, 580_500],
    "area_ha": [21157.762238, 11686.153846, 285769.930070, 581386.153846],
    "area_ci": [6157.634386, 3755.826025, 15509.836298, 16281.656352],
    "users": [0.88, 0.73333333, 0.92727273, 0.96307692],
    "users_ci": [0.07404098, 0.10075701, 0.03974537, 0.02053350],
    "producers": [0.74866140, 0.84715640, 0.93450891, 0.96160899],
    "producers_ci": [0.21330985, 0.25440836, 0.03432442, 0.01836154],
}

STEHMAN_PIXELS = [40_000, 30_000, 20_000, 10_000]
STEHMAN_MAP = "AAAAAAABBB ABBBBBBBBB BBCCCCCCBB DDDDDDDDDD"
STEHMAN_REFERENCE = "AAAAACBABC ABBBBBAABB CCCCCDDBBA DDDDDDDCCB"
STEHMAN_OVERALL = 0.63, 1.96 * 0.08464218806
STEHMAN = {
    "area_ha": 9000 * np.array([0.35, 0.34, 0.2, 0.11]),
    "area_ci": 9000 * 1.96 * np.array([0.08224780, 0.07585307, 0.06427977, 0.03072223]),
    "users": [0.74193548, 0.57446809, 0.5, 0.7],
    "users_ci": 1.96 * np.array([0.16454202, 0.12478225, 0.21511194, 0.15267613]),
    "producers": [0.65714286, 0.79411765, 0.3, 0.63636364],
    "producers_ci": 1.96 * np.array([0.14771009, 0.11654791, 0.15041083, 0.16227967]),
}
STEHMAN_MATRIX = [
    [0.23, 0.04, 0.04, 0],
    [0.12, 0.27, 0.08, 0],
    [0, 0.02, 0.06, 0.04],
    [0, 0.01, 0.02, 0.07],
]


def olofsson(folder):
    """The parameters of `assessaccuracy` for the example."""
    codes = np.repeat(np.arange(1, 5, dtype=np.uint8), OLOFSSON_PIXELS).reshape(-1, 2500)
    pixels = _first_pixels(OLOFSSON_PIXELS, OLOFSSON_COUNTS.sum(axis=1))
    labels = np.repeat(np.tile([1, 2, 3, 4], 4), OLOFSSON_COUNTS.ravel())
    return {
        "MAP": write_raster(folder / "change.tif", codes, **EQUAL_AREA),
        "REFERENCE": _points(folder, pixels, 2500, labels.tolist()),
        "DESIGN": "stratified",
    }


def stehman(folder):
    """The same for the example whose strata are not the map's classes."""
    strata = np.repeat(np.arange(1, 5, dtype=np.uint8), STEHMAN_PIXELS).reshape(-1, 250)
    pixels, codes = _first_pixels(STEHMAN_PIXELS, [10] * 4), strata.copy()
    codes.flat[pixels] = _codes(STEHMAN_MAP)
    return {
        "MAP": write_raster(folder / "map.tif", codes, **EQUAL_AREA),
        "STRATA": write_raster(folder / "strata.tif", strata, **EQUAL_AREA),
        "REFERENCE": _points(folder, pixels, 250, _codes(STEHMAN_REFERENCE)),
        "DESIGN": "stratified",
    }


def _codes(letters):
    return [" ABCD".index(letter) for letter in letters.replace(" ", "")]


def _first_pixels(sizes, counts):
    starts = np.cumsum(sizes) - sizes
    return np.concatenate([at + np.arange(n) for at, n in zip(starts, counts, strict=True)])


def _points(folder, pixels, width, labels):
    places = [f"POINT ({30 * (p % width) + 15} {2_999_985 - 30 * (p // width)})" for p in pixels]
    return write_vector(folder / "points.gpkg", places, EQUAL_AREA["crs"], reference=labels)
