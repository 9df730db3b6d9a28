"""Composites against NumPy, on scenes that are described by hand."""

import json
import pickle
import warnings
from dataclasses import asdict, replace
from datetime import date, timedelta

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from scipy.spatial.distance import cdist

from builders import NORTH, WEST, Log, write_raster
from landlearn.core import Job, LandlearnError, Raster
from landlearn.core.rasters.blocks import Blocks, values_at
from landlearn.core.rasters.features import read_features, sources
from landlearn.core.rasters.grid import Grid, Window
from landlearn.core.rasters.tally import tallying
from landlearn.core.scenes.composites import (
    Compositing,
    clear_shares,
    composite_features,
    count_features,
    period_gaps,
    report_gaps,
    require_bands,
    resolve,
)
from landlearn.core.scenes.cube import Cube, footprint
from landlearn.core.scenes.request import Scenes
from landlearn.core.scenes.scene import Asset, Flags, Level, QualityBand, Scene

BANDS = ("blue", "red", "nir")
EVERY = "p10;median;p83;min;max;mean;stddev;medoid;best_pixel;harmonic"
CLOUD, FILL = Flags((9,)), Flags((0,))


def scene(folder, day, bands, scl=None, *, scale=1e-4, offset=0, scl_size=10, west=WEST, tile="a"):
    def raster(name, values, size=10):
        path = folder / f"{day}_{tile}_{name}.tif"
        return Raster(write_raster(path, values, transform=(west, size, 0, NORTH, 0, -size)))

    assets = {n: Asset(raster(n, bands[n]), 1, scale, offset, (0,)) for n in bands}
    quality = [] if scl is None else [QualityBand(raster("scl", scl, scl_size), 1, CLOUD, FILL)]
    return Scene(f"{day}_{tile}", "test", day, assets, quality, Level.SURFACE)


def series(folder, dates, units=((1e-4, 0),), shape=(66, 70), dtype=np.uint16):
    """Scenes with 20 m clouds, and their reflectance as (bands, dates, rows, columns)."""
    rng, scenes, truth = np.random.default_rng(1), [], []
    for index, day in enumerate(dates):
        scale, offset = units[index % len(units)]
        stored = ((rng.uniform(0.01, 0.6, (3, *shape)) - offset) / scale).astype(dtype)
        stored[rng.random(stored.shape) < 0.02] = 0
        scl = np.where(rng.random((shape[0] // 2, shape[1] // 2)) < 0.3, 9, 4).astype(np.uint8)
        scl[0, 0] = 9
        bands = dict(zip(BANDS, stored, strict=True))
        scenes.append(scene(folder, day, bands, scl, scale=scale, offset=offset, scl_size=20))
        is_clear = (scl == 4).repeat(2, 0).repeat(2, 1) & (stored != 0)
        truth.append(np.where(is_clear, stored.astype(float) * scale + offset, np.nan))
    return scenes, np.stack(truth, axis=1)


def every(days, count, start=date(2023, 1, 5)):
    return [start + timedelta(days * n) for n in range(count)]


def features_of(scenes, grid=None, **options):
    compositing = resolve(Scenes([], **options), scenes)
    cube = Cube(scenes, grid or footprint(scenes).grid, compositing.cloud_buffer)
    return [*composite_features(cube, compositing), *count_features(cube, compositing)]


def read(features):
    planes = read_features(features, features[0].grid.window)
    return {f.name: plane.floats() for f, plane in zip(features, planes, strict=True)}


def composite(scenes, grid=None, **options):
    return read(features_of(scenes, grid, **options))


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, axis=0, **options)


def assert_close(found, expected, atol=1e-6):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=atol)


@pytest.mark.parametrize(
    ("count", "units", "dtype"),
    [
        *((count, [(1e-4, 0)], np.uint16) for count in (1, 2, 3, 8, 13)),
        (37, [(1e-4, 0), (1e-4, -0.1)], np.uint16),
        (6, [(1e-4, -0.1), (2.75e-5, -0.2)], np.uint16),
        (6, [(2.75e-5, -0.2)], np.uint16),
        (6, [(1e-4, 0.3)], np.int16),
        (6, [(0.004, 0)], np.uint8),
        (7, [(1, 0)], np.float32),
    ],
)
def test_metrics_are_numpys(tmp_path, count, units, dtype):
    scenes, truth = series(tmp_path, every(9, count), units, dtype=dtype)
    found = composite(scenes, bands="red", statistics="p7;median;p75;min;max;mean;stddev")
    expected = quietly(np.nanpercentile, truth[1], [7, 50, 75, 0, 100])
    expected = [*expected, quietly(np.nanmean, truth[1]), quietly(np.nanstd, truth[1])]
    assert_close([*found.values()], [*expected, np.isfinite(truth[1]).sum(axis=0)])
    assert [*found][:2] == ["red_p7", "red_median"]


def test_the_largest_stored_numbers_are_values(tmp_path):
    scenes = [
        scene(tmp_path, day, {"red": np.array([[value, 0, 2000]], np.uint16)}, offset=offset)
        for day, value, offset in zip(
            every(5, 3), (3000, 65535, 65000), (-0.1, -0.1, 0), strict=True
        )
    ]
    found = composite(scenes, statistics="median;max")
    assert_close(found["red_median"], [[6.4535, np.nan, 0.1]])
    assert_close(found["red_max"], [[6.5, np.nan, 0.2]])


def test_indices_are_computed_by_date(tmp_path):
    scenes, (_, red, nir) = series(tmp_path, every(9, 7), [(1e-4, -0.1), (1e-4, 0)])
    found = composite(scenes, bands="NDVI;savi")
    assert_close(found["ndvi_median"], quietly(np.nanmedian, (nir - red) / (nir + red)))
    assert_close(found["savi_median"], quietly(np.nanmedian, 1.5 * (nir - red) / (nir + red + 0.5)))


def test_a_stored_index_wins_and_native_names_tell_bands(tmp_path):
    bands = {name: np.full((2, 2), n, np.uint16) for name, n in (("B04", 500), ("B08", 3000))}
    plain = replace(scene(tmp_path, date(2023, 5, 1), bands, scale=1), level=Level.UNKNOWN)
    assert_close(composite([plain], bands="ndvi")["ndvi_median"], 2500 / 3500)
    with pytest.raises(LandlearnError, match="savi needs reflectance from 0 to 1, but B08 reaches"):
        composite([plain], bands="savi")
    stored = replace(plain, bands={**plain.bands, "NDVI": plain.bands["B04"]})
    assert_close(composite([stored], bands="ndvi")["NDVI_median"], 500)


@pytest.mark.parametrize("units", [[(1e-4, 0), (1e-4, -0.1)], [(1e-4, 0), (2.75e-5, -0.2)]])
def test_the_medoid_is_the_date_nearest_to_all_others(tmp_path, units):
    scenes, truth = series(tmp_path, every(9, 7), units, (30, 40))
    found = composite(scenes, bands=[*BANDS, "ndvi"], statistics="medoid")
    expected = np.full((3, 30, 40), np.nan)
    for row, column in np.ndindex(30, 40):
        points = truth[..., row, column].T
        if len(points := points[np.isfinite(points).all(axis=1)]):
            expected[:, row, column] = points[cdist(points, points).sum(axis=1).argmin()]
    assert_close([found[f"{band}_medoid"] for band in BANDS], expected)
    assert_close(found["ndvi_medoid"], (expected[2] - expected[1]) / (expected[2] + expected[1]))


def test_the_best_pixel_is_near_the_day_and_far_from_cloud(tmp_path):
    dates, scenes, scores = [date(2022, 12, 29), date(2023, 1, 20), date(2023, 3, 1)], [], []
    for number, (day, days, column) in enumerate(
        zip(dates, (4, 18, 58), (5, 190, 100), strict=True)
    ):
        scl = np.full((20, 200), 4, np.uint8)
        scl[:8, column : column + 5] = 9
        scenes.append(scene(tmp_path, day, {"red": np.full(scl.shape, number + 1)}, scl, scale=1))
        metres = distance_transform_edt(scl == 4, 10.004).clip(max=1500).round()
        score = np.exp(-0.5 * (days / 38) ** 2) + 1 / (1 + np.exp(-0.008 * (metres - 750)))
        scores.append(score * (scl == 4))
    found = composite(scenes, statistics="best_pixel", target_day="01-02")["red_best_pixel"]
    assert np.array_equal(found, np.argmax(scores, axis=0) + 1)
    assert len(np.unique(found)) > 1


@pytest.mark.parametrize(("dates", "order"), [(every(30, 8), 1), (every(21, 30), 2)])
def test_harmonics_are_least_squares(tmp_path, dates, order):
    scenes, truth = series(tmp_path, dates, [(1e-4, -0.1)], (8, 10))
    found = composite(scenes, bands="nir", statistics="harmonic")
    angles = np.array([day.timetuple().tm_yday - 1 for day in dates]) * 2 * np.pi / 365.25
    waves = {
        f"{f.__name__}{k}": f(k * angles) for k in range(1, order + 1) for f in (np.cos, np.sin)
    }
    design = np.column_stack([np.ones(len(dates)), *waves.values()])
    for row, column in np.ndindex(8, 10):
        known = np.isfinite(values := truth[2, :, row, column])
        fitted = [found[f"nir_harmonic_{term}"][row, column] for term in ("mean", *waves)]
        if known.sum() < len(fitted):
            assert np.isnan(fitted).all()
        else:
            assert_close(fitted, np.linalg.lstsq(design[known], values[known], None)[0], 1e-4)
    amplitude = np.hypot(found["nir_harmonic_cos1"], found["nir_harmonic_sin1"])
    assert_close(found["nir_harmonic_amplitude1"], amplitude)


@pytest.mark.parametrize(
    ("dates", "options", "periods"),
    [
        (every(16, 23, date(2010, 9, 14)), {"period": "quarter"}, "q3 q4 q1 q2"),
        (every(16, 70, date(2010, 9, 14)), {"period": "quarter"}, "q3 q4 q1 q2"),
        (every(40, 3, date(2010, 11, 25)), {}, "m11 m12 m01 m02"),
        ([date(2020, 7, 1), date(2021, 8, 1), date(2022, 5, 9)], {}, "m05 m06 m07 m08"),
        ([date(2020, 2, 29), date(2021, 12, 1), date(2022, 1, 9)], {}, "m12 m01 m02"),
        ([date(2020, 5, 9)], {"start": "2020-04-01", "end": "2020-06-30"}, "m04 m05 m06"),
        ([date(2020, 5, 9)], {"start": "2000-01-01"}, "m05"),
    ],
)
def test_periods_follow_the_season(dates, options, periods):
    scenes = [Scene("scene", "test", day, {"red": Asset(Raster("unread.tif"))}) for day in dates]
    compositing = resolve(Scenes([], **{"period": "month", **options}), scenes)
    assert compositing.periods == tuple(periods.split())
    assert Compositing(**json.loads(json.dumps(asdict(compositing)))) == compositing


@pytest.fixture
def winter(tmp_path):
    """Scenes from November to April but for January, and the monthly medians of red."""
    dates = [day for day in every(20, 9, date(2022, 11, 3)) if day.month != 1]
    scenes, truth = series(tmp_path, dates)
    months = [[day.month == month for day in dates] for month in (11, 12, 1, 2, 3, 4)]
    return scenes, np.array([quietly(np.nanmedian, truth[1][own]) for own in months])


def test_gaps_are_filled_in_time_or_left(winter):
    scenes, medians = winter
    left = composite(scenes, bands="red", period="month", fill_gaps=False)
    assert_close([*left.values()][:6], medians)
    features = features_of(scenes, bands="red", period="month")
    filled = read(features)
    for row, column in np.ndindex(medians.shape[1:]):
        if len(known := np.flatnonzero(np.isfinite(line := medians[:, row, column]))):
            line[:] = np.interp(range(6), known, line[known])
    assert_close([*filled.values()][:6], medians)
    assert not filled["count_m01"].any()
    for feature in features:
        np.testing.assert_array_equal(read([feature])[feature.name], filled[feature.name])


def test_gaps_and_clear_shares_are_counted_while_reading(winter):
    (scenes, medians), log = winter, Log()
    features = features_of(scenes, bands="red", period="month")
    with tallying() as tally:
        list(Blocks.of(features, job := Job(tile_size=32)).map(lambda block: block.read(), job))
    never = np.isnan(medians).all(axis=0).mean()
    gaps = period_gaps(features, tally)
    assert [own.observations for own in gaps.values()] == [2, 1, 0, 1, 2, 1]
    assert_close([own.filled for own in gaps.values()], np.isnan(medians).mean((1, 2)) - never)
    assert_close([own.missing for own in gaps.values()], never)
    shares = clear_shares(features[0].reader.cube, tally)
    assert_close([*shares.values()][2], np.isfinite(medians[1]).mean())
    report_gaps(features, tally, log.job())
    assert "No scene is dated in m01, so those features are filled" in str(log)


def test_no_value_depends_on_blocks_threads_pixels_or_pickling(tmp_path):
    scenes, _ = series(tmp_path, every(19, 18), [(1e-4, -0.1), (1e-4, 0)], (70, 72))
    features = features_of(scenes, bands="red;nir;evi", statistics=EVERY, period="quarter")
    whole = np.array([*read(features).values()])
    sent = pickle.loads(pickle.dumps(features))
    blocks = Blocks.of(sent, job := Job(threads=3)).only(sent[0].grid.window.tiles(71, 23))
    for window, planes in zip(blocks.windows, blocks.map(lambda b: b.read(), job), strict=True):
        expected = whole[(..., *window.slices(blocks.grid.window))]
        np.testing.assert_array_equal([plane.floats() for plane in planes], expected)
    for pixels in [[777], [0, 5, 2000, 5039]]:
        expected = whole.reshape(len(whole), -1)[:, pixels]
        np.testing.assert_array_equal(values_at(features, np.array(pixels), job), expected)


def test_a_definition_serves_scenes_that_lack_a_band_it_does_not_need(tmp_path):
    scenes, truth = series(tmp_path, every(9, 3))
    compositing = resolve(Scenes([], bands="blue;red;evi"), scenes)
    scenes[1] = replace(scenes[1], bands={name: scenes[1].bands[name] for name in ("red", "nir")})
    blue, red, evi = composite_features(Cube(scenes, footprint(scenes).grid), compositing)
    assert_close(read([red])["red_median"], quietly(np.nanmedian, truth[1]))
    assert {source.name[-3:] for source in sources([red])} == {"red", "scl"}
    for feature in blue, evi:
        with pytest.raises(LandlearnError, match="'blue' is missing from '2023-01-14_a'"):
            require_bands([feature])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": "purple"}, "no band named 'purple'. Choose `bands` among blue, red, nir"),
        ({"bands": "nbr"}, "nbr is computed from nir, swir2. The scenes share no band named"),
        ({"statistics": "p101"}, "`statistics` cannot be 'p101'"),
        ({"statistics": "harmonic"}, "at least 4 dates over 120 days"),
        ({"period": "week"}, "`period` cannot be 'week'"),
        ({"target_day": "13-45"}, "`target_day`"),
        ({"cloud_buffer": -1}, "`cloud_buffer` cannot be -1"),
        ({"cloud_buffer": 1e6}, "over 500 pixels"),
    ],
)
def test_bad_requests_are_refused(tmp_path, options, message):
    with pytest.raises(LandlearnError, match=message):
        composite(series(tmp_path, every(9, 5), shape=(4, 4))[0], **options)


def test_tiles_of_one_pass_are_one_observation(tmp_path):
    def tile(name, value, scl, red, west):
        bands = {
            "red": np.array([red], np.uint16) * value,
            "nir": np.full((1, 5), value, np.uint16),
        }
        return scene(
            tmp_path, date(2023, 5, 1), bands, np.uint8([scl]), scale=1, west=west, tile=name
        )

    scenes = [
        tile("a", 1, [4, 4, 9, 4, 4], [0, 1, 1, 0, 1], WEST),
        tile("b", 2, [4, 4, 4, 4, 9], [1, 1, 1, 1, 1], WEST + 20),
    ]
    assert_close(composite(scenes, bands="nir")["nir_median"], [[1, 1, 2, 2, 1, 2, np.nan]])
    assert_close(composite(scenes)["count"], [[0, 1, 1, 1, 1, 1, 0]])
    assert footprint(scenes).grid == footprint(scenes[::-1]).grid


@pytest.mark.parametrize("metres", [10, 60, 95])
def test_the_cloud_buffer_crosses_blocks_tiles_and_the_edge_of_the_grid(tmp_path, metres):
    scl = np.where(np.random.default_rng(0).random((150, 80)) < 0.003, 9, 4).astype(np.uint8)
    ones, day = {"red": np.ones((150, 40), np.uint16)}, date(2023, 5, 1)
    scenes = [
        scene(tmp_path, day, ones, scl[:, :40]),
        scene(tmp_path, day, ones, scl[:, 40:], west=WEST + 400, tile="b"),
    ]
    grid = footprint(scenes).grid.crop(Window(5, 5, 70, 140))
    (count,) = features_of(scenes, grid, cloud_buffer=metres)[1:]
    expected = (distance_transform_edt(scl == 4, 10) > metres)[5:-5, 5:-5]
    for window in grid.window.tiles(35, 50):
        assert np.array_equal(count.read(window).values, expected[window.slices(grid.window)])


def test_the_cloud_buffer_is_in_metres_on_the_ground(tmp_path):
    scl = np.full((41, 41), 4, np.uint8)
    scl[20, 20] = 9
    # At 60 degrees north these pixels are 11 m high and 5.6 m wide.
    raster = Raster(
        write_raster(
            tmp_path / "a.tif", scl, transform=(10, 1e-4, 0, 60, 0, -1e-4), crs="EPSG:4326"
        )
    )
    one = Scene(
        "a", "test", date(2023, 5, 1), {"red": Asset(raster)}, [QualityBand(raster, 1, CLOUD)]
    )
    masked = composite([one], cloud_buffer=50)["count"] == 0
    assert (masked[20].sum(), masked[:, 20].sum()) == (17, 9)


def test_a_coarser_grid_averages_bands_and_masks_any_cloud(tmp_path):
    scl, red = np.full((6, 6), 4, np.uint8), np.arange(1, 37, dtype=np.uint16).reshape(6, 6)
    scl[5, 0] = 9
    scenes = [scene(tmp_path, date(2023, 5, 1), {"red": red}, scl)]
    grid = Grid(2, 2, (WEST, 30, 0, NORTH, 0, -30), footprint(scenes).grid.crs)
    assert_close(composite(scenes, grid)["red_median"], [[8e-4, 11e-4], [np.nan, 29e-4]])


def test_embeddings_are_converted_before_they_are_averaged(tmp_path):
    stored = np.int8([[100, -20], [50, -128]])
    asset = Asset(Raster(write_raster(tmp_path / "a.tif", stored)), 1, 1 / 127.5, 0, (-128,), True)
    scenes = [Scene("a", "test", date(2023, 1, 1), {"A00": asset}, level=Level.EMBEDDING)]
    cube = Cube(scenes, Grid(1, 1, (WEST, 20, 0, NORTH, 0, -20), footprint(scenes).grid.crs))
    assert_close(read(cube.bands(cube.observations[0]))["A00"], (1e4 - 400 + 2500) / 3 / 127.5**2)


def test_saturation_masks_one_band_of_an_observation(tmp_path):
    bands = dict.fromkeys(("red", "nir"), np.uint16([[1000, 3000]]))
    one = scene(tmp_path, date(2023, 5, 1), bands, np.uint8([[0, 8]]), offset=-0.1)
    one = replace(
        one, quality=[QualityBand(one.quality[0].raster, saturated={"red": Flags(bits=8)})]
    )
    cube = Cube([one], footprint([one]).grid)
    assert_close([*read(cube.bands(cube.observations[0])).values()], [[[0, np.nan]], [[0, 0.2]]])


@pytest.mark.parametrize("day", ["07-15", "2019-07-15", date(2019, 7, 15), "196"])
def test_a_target_day_has_no_year(day):
    assert Compositing(("red",), target_day=day).target_day == "07-15"


def test_scenes_of_another_season_are_refused(tmp_path):
    scenes, _ = series(tmp_path, every(9, 2), shape=(4, 4))
    summer = Compositing(("red",), period="month", periods=("m06", "m07"))
    with pytest.raises(LandlearnError, match="is of m06, m07, but the scenes run from 2023-01-05"):
        require_bands(composite_features(Cube(scenes, footprint(scenes).grid), summer))


def test_the_footprint_has_the_commonest_crs_and_refuses_a_stray_scene(tmp_path):
    def tile(name, crs, west, north=NORTH):
        transform = west, 10, 0, north, 0, -10
        path = write_raster(tmp_path / f"{name}.tif", np.ones((9, 9)), transform=transform, crs=crs)
        return Scene(name, "test", date(2023, 5, 1), {"red": Asset(Raster(path))})

    eastern = [tile("b", "EPSG:32634", 264_000), tile("c", "EPSG:32634", 264_050)]
    scenes = [tile("a", "EPSG:32633", 736_000), *eastern]
    assert footprint(scenes).grid.crs == footprint(eastern).grid.crs
    assert 14 * 9 <= composite(scenes)["count"].sum() <= 14 * 9 + 90
    with pytest.raises(LandlearnError, match="too far apart for one raster: see 'stray'"):
        footprint([*scenes, tile("stray", "EPSG:32634", 700_000, 1_000_000)])


def test_a_plain_series_loses_no_band_in_silence():
    both = dict.fromkeys(("red", "nir"), Asset(Raster("unread.tif")))
    scenes = [Scene(f"red_{day}", "test", day, both) for day in every(9, 3)]
    scenes[1] = replace(scenes[1], bands={"red": both["red"]})
    with pytest.raises(LandlearnError, match="'nir' is missing beside 'red_2023-01-14'"):
        resolve(Scenes([]), scenes)
    assert resolve(Scenes([], bands="red"), scenes).bands == ("red",)
