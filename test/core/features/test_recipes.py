"""A model makes its features again: from other scenes, from products, and from raw bands."""

from dataclasses import replace

import numpy as np
import pytest
from scene_builders import CLEAR, CLOUD, SIZE, pack, write_landsat, write_safe

from builders import NORTH, ROOT, WEST, read_raster, write_raster
from landlearn import core
from landlearn.core import LandlearnError, Scenes, Stack

TRUTH = np.repeat([[1, 2]], SIZE // 2, axis=1).repeat(SIZE, axis=0).astype(np.uint8)
METRES_30 = (WEST, 30, 0, NORTH, 0, -30)
MONTHS = (4, 5, 6, 7, 8)
SAVED = ROOT / "test" / "models" / "version3" / "scenes"


def noise(seed):
    return np.random.default_rng(seed).integers(0, 200, TRUTH.shape)


def landsat(folder, day, seed=0, cloudy=slice(0), **options):
    """Class 1 is green, and class 2 bare. Clouds are bright, over some rows."""
    bands = {f"SR_B{n}": 9000 + noise(seed + n) for n in range(2, 8)}
    bands["SR_B5"] += np.where(TRUTH == 1, 10_000, 2000)
    qa = np.full(TRUTH.shape, CLEAR)
    qa[cloudy] = CLOUD
    bands = {name: np.where(qa == CLOUD, 40_000, values) for name, values in bands.items()}
    return write_landsat(folder, day, bands, qa, **options)


def season(folder, year, months=MONTHS):
    for month in months:
        landsat(folder, f"{year}-{month:02}-10", 10 * month + year, slice(month - 4, month))
    return folder


def fit(rasters, folder, transform=METRES_30, **options):
    labels = write_raster(folder / "labels.tif", TRUTH, transform=transform)
    table = core.sample_rasters(rasters, label_raster=labels)
    model = core.train(core.prepare_samples(table, **options), "naive_bayes").model
    core.save_model(model, folder / "model.landlearn")
    return folder / "model.landlearn"


def mapped(model, rasters, folder, **options):
    core.predict(model, rasters, folder / "map.tif", **options)
    return read_raster(folder / "map.tif")[0]


def test_a_model_of_one_year_maps_the_scenes_of_the_next(tmp_path):
    stack = Stack(Scenes(season(tmp_path / "a", 2021)), derive="ndvi; nir_mean3")
    assert {"red_p10", "ndvi_p90", "nir_mean3"} <= set(stack.names)
    model = fit(stack, tmp_path)
    assert (mapped(model, Scenes(season(tmp_path / "b", 2022)), tmp_path) == TRUTH).all()
    assert (mapped(model, Stack(Scenes(tmp_path / "b")), tmp_path) == TRUTH).all()


def test_only_the_bands_behind_the_kept_features_are_needed(tmp_path):
    heights = write_raster(tmp_path / "dem.tif", noise(0), ["dem"], transform=METRES_30)
    stack = Stack([Scenes(season(tmp_path / "a", 2021)), heights], derive="ndvi; dem_slope")
    model = fit(stack, tmp_path, features="ndvi_median")
    assert not core.load_model(model).recipe.derived
    for file in season(tmp_path / "b", 2022).glob("*/*SR_B[12367].TIF"):
        file.unlink()
    assert (mapped(model, Scenes(tmp_path / "b"), tmp_path) == TRUTH).all()


def test_scenes_of_other_seasons_are_left_out_or_refused(tmp_path):
    model, warnings = fit(Scenes(season(tmp_path / "a", 2021)), tmp_path), []
    winter = season(tmp_path / "b", 2022, (1, 12))
    with pytest.raises(LandlearnError, match=r"10 April to 10 August.*`check_ranges`"):
        mapped(model, Scenes(winter), tmp_path)
    mapped(model, Scenes(season(winter, 2022)), tmp_path, job=core.Job(warn=warnings.append))
    assert "2022-01-10, 2022-12-10" in warnings[0]


def test_another_level_is_refused(tmp_path):
    def product(folder, level):
        bands = {"B08": np.where(TRUTH == 1, 5000, 2000) + noise(0)}
        return write_safe(tmp_path / folder, bands=bands, level=level, ending=".tif")

    model = fit(Scenes(product("a", "L2A")), tmp_path, (WEST, 10, 0, NORTH, 0, -10))
    with pytest.raises(LandlearnError, match=r"surface reflectance.*top-of-atmosphere"):
        mapped(model, Scenes(product("b", "L1C")), tmp_path)


def test_a_series_that_was_masked_needs_masks_again(tmp_path):
    days = [f"2021{month:02}10" for month in MONTHS]
    series = [TRUTH * 1000.0 + noise(month) for month in MONTHS]
    image = write_raster(tmp_path / "evi.tif", series, days, transform=METRES_30)
    clear = np.zeros_like(series, np.uint8)
    masks = write_raster(tmp_path / "masks.tif", clear, days, transform=METRES_30)
    model = fit(Scenes(image, cloud_masks=masks), tmp_path)
    assert (mapped(model, Scenes(image, cloud_masks=masks), tmp_path) == TRUTH).all()
    with pytest.raises(LandlearnError, match="no mask for 'evi'"):
        mapped(model, Scenes(image), tmp_path)


def test_a_product_among_the_rasters_is_scaled_and_masked(tmp_path):
    product = landsat(tmp_path, "2021-05-03", cloudy=slice(3))
    files = sorted([*product.glob("*SR_B[2-7].TIF"), *product.glob("*QA_PIXEL.TIF")])
    (stored,) = read_raster(next(product.glob("*SR_B4.TIF")))
    for rasters in product, pack(product, tmp_path / f"{product.name}.tar"), files:
        stack = Stack(rasters)
        red = stack.read()[stack.names.index("red")].floats()
        assert np.isnan(red[:3]).all()
        np.testing.assert_allclose(red[3:], stored[3:] * 0.0000275 - 0.2, atol=1e-6)
    other = landsat(tmp_path, "2022-05-06", 9, slice(1), sensor="LC09")
    found = mapped(fit(product, tmp_path), other, tmp_path)
    assert (found[1:] == TRUTH[1:]).all() and not np.isin(found[0], TRUTH).any()


def test_a_model_of_stored_numbers_still_gets_them(tmp_path):
    product = landsat(tmp_path, "2021-05-03")
    files = sorted([*product.glob("*SR_B[2-7].TIF"), *product.glob("*QA_PIXEL.TIF")])
    model = fit(Stack(files, read_products=False), tmp_path)
    assert core.load_model(model).ranges.min() >= 9000
    for rasters in files, Stack(files), product:
        assert (mapped(model, rasters, tmp_path) == TRUTH).all()
    with pytest.raises(LandlearnError, match="not trained on `scenes`"):
        mapped(model, Scenes(product), tmp_path)


@pytest.fixture
def bands():
    red, nir = 400 + noise(1), np.where(TRUTH == 1, 4000, 900) + noise(2)
    return np.array([red // 2, red, nir], np.float32)


def image(path, bands, names=("blue", "red", "nir"), transform=METRES_30):
    return write_raster(path, bands, names, transform=transform)


def test_derived_features_follow_their_bands(tmp_path, bands):
    original = image(tmp_path / "a.tif", bands)
    model = fit(Stack(original, derive="ndvi; red_mean3"), tmp_path, features="ndvi; red_mean3")
    other = image(tmp_path / "b.tif", bands[:0:-1], ["B08", "B04"])
    assert (mapped(model, other, tmp_path, rename="red=B04; nir=B08") == TRUTH).all()
    core.derive_features(original, tmp_path / "derived.tif", "ndvi; red_mean3")
    assert (mapped(model, tmp_path / "derived.tif", tmp_path) == TRUTH).all()
    finer = image(tmp_path / "c.tif", bands, transform=(WEST, 10, 0, NORTH, 0, -10))
    with pytest.raises(LandlearnError, match=r"red_mean3 were on pixels of 30 m.* 10 m"):
        mapped(model, finer, tmp_path)


@pytest.mark.parametrize("name", ["evi", "nir_entropy3"])
def test_the_units_behind_a_derived_feature_are_checked(tmp_path, bands, name):
    stack = Stack(image(tmp_path / "a.tif", bands), derive=f"ndvi; {name}")
    model = fit(stack, tmp_path, features=f"ndvi; {name}")
    with pytest.raises(LandlearnError, match="the units differ"):
        mapped(model, image(tmp_path / "b.tif", bands / 10_000), tmp_path)


def test_tables_of_unlike_recipes_are_not_merged_in_silence(tmp_path, bands):
    labels = write_raster(tmp_path / "labels.tif", TRUTH, transform=METRES_30)
    path = image(tmp_path / "a.tif", bands)
    one, other = (
        core.sample_rasters(Stack(path, derive="ndvi", band_roles=roles), label_raster=labels)
        for roles in ("", "red=1")
    )
    texts = np.where(np.arange(len(one)) % 2, *(t.columns["src_recipe"] for t in (one, other)))
    with pytest.raises(LandlearnError, match="different scene settings or derived"):
        core.prepare_samples(replace(one, columns={**one.columns, "src_recipe": texts}))


def test_a_saved_model_and_table_keep_their_recipes(tmp_path):
    scenes = Scenes(season(tmp_path / "b", 2022))
    for model in SAVED / "model.landlearn", core.train(SAVED / "samples.csv", "naive_bayes").model:
        assert (mapped(model, scenes, tmp_path) == TRUTH).all()
