"""Imagery of another date is refused; other ground in imagery like the samples is not."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from builders import DATA, NORTH, ROOT, WEST, Log, needs_data, read_raster, write_raster
from landlearn import core
from landlearn.core import LandlearnError, Method, Table

NAMES = ["blue", "green", "red", "nir"]
SPECTRA = np.array(
    [[300, 500, 350, 3200], [700, 900, 1100, 2400], [450, 750, 600, 4000], [500, 550, 400, 300]]
)
HAZE = np.array([350, 300, 250, -300])
EVEN = (0.25, 0.25, 0.25, 0.25)


def ground(shares=EVEN, seed=1, spectra=SPECTRA, count=120 * 120):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), count, p=shares)
    return y, spectra[y] * rng.normal(1, 0.07, (count, 4))


def table(y, X):
    return Table("samples", {**dict(zip(NAMES, X.T, strict=True)), "class": y + 1})


@pytest.fixture(scope="module")
def model():
    return core.train(table(*ground(seed=0, count=400)), "naive_bayes", folds=2).model


@pytest.fixture
def image(tmp_path):
    def write(X, name="scene", **options):
        values = X.T.reshape(4, -1, 120).astype(np.float32)
        return write_raster(tmp_path / f"{name}.tif", values, NAMES, **options)

    return write


@pytest.fixture
def predict(tmp_path):
    def run(model, rasters, **options):
        log = Log()
        core.predict(model, rasters, tmp_path / "map.tif", job=log.job(), **options)
        return str(log)

    return run


def test_the_refusal_names_the_bands_and_the_remedies(model, image, predict, tmp_path):
    hazy = image(ground()[1] + HAZE)
    message = r"'scene'.*blue is about 3[456]0 higher.*same season.*`check_ranges`"
    with pytest.raises(LandlearnError, match=message):
        predict(model, hazy)
    assert not (tmp_path / "map.tif").exists()
    assert "Mapped 14,400 pixels" in predict(model, hazy, check_ranges=False)
    assert "Mapped 14,400 pixels" in predict(replace(model, signatures=None), hazy)


@pytest.mark.parametrize("shares", [EVEN, (0.7, 0.1, 0.1, 0.1), (0.5, 0.5, 0, 0)])
@pytest.mark.parametrize("change", [lambda X: X + HAZE, lambda X: X * 1.5, lambda X: X * 0.6])
def test_offsets_and_gains_are_refused(model, image, predict, shares, change):
    with pytest.raises(LandlearnError, match="shifted"):
        predict(model, image(change(ground(shares)[1])))


@pytest.mark.parametrize("shares", [*np.eye(4), (0.9, 0.02, 0.02, 0.06), (0, 0.5, 0, 0.5)])
def test_other_class_shares_pass(model, image, predict, shares):
    assert "poor map" not in predict(model, image(ground(shares)[1]))


@pytest.mark.parametrize("shares", [(1, 0), (0.8, 0.2)])
@pytest.mark.parametrize("cover", [[1200, 1700, 2300, 2600], [150, 200, 250, 1200]])
def test_ground_that_no_label_covers_passes(model, image, predict, cover, shares):
    assert "Mapped" in predict(model, image(ground(shares, 1, np.array([cover, SPECTRA[0]]))[1]))


def test_one_band_alone_earns_a_warning(model, image, predict):
    assert "poor map: blue is about" in predict(model, image(ground()[1] + [600, 0, 0, 0]))


def test_gaps_that_differ_by_band_hide_no_shift(model, image, predict):
    X = ground()[1] + HAZE
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    with pytest.raises(LandlearnError, match="shifted"):
        predict(model, image(X))


def test_a_tile_of_another_date_is_refused_by_name(model, image, predict):
    tiles = [
        image(X, name, transform=(WEST + x, 10, 0, NORTH, 0, -10))
        for name, x, X in (("left", 0, ground()[1]), ("right", 1200, ground()[1] + HAZE))
    ]
    with pytest.raises(LandlearnError, match="tile 'right' are shifted"):
        predict(model, tiles)


def test_the_image_of_training_passes_however_little_the_labels_cover(model, image, predict):
    X = ground()[1] + HAZE
    X[:20] = ground(seed=0, count=400)[1][:20]
    assert "Mapped" in predict(model, image(X))


def test_tables_regressors_and_applicability_are_checked(model, image, predict, tmp_path):
    (y, X), samples = ground(), table(*ground(seed=0, count=400))
    with pytest.raises(LandlearnError, match="shifted"):
        core.predict_features(model, table(y, X + HAZE))
    assert len(core.predict_features(model, table(y, X + HAZE), check_ranges=False)) == len(y)
    with pytest.raises(LandlearnError, match="shifted"):
        core.applicability(model, samples, image(X + HAZE), tmp_path / "area.tif")
    regressor = core.train(core.prepare_samples(samples, target_field="class"), "linear").model
    assert "Mapped" in predict(regressor, image(X))
    with pytest.raises(LandlearnError, match="shifted"):
        predict(regressor, image(X + HAZE))


def test_a_saved_model_still_knows_a_shift_and_its_rows():
    folder = ROOT / "test" / "models" / "version3"
    saved, rows = core.load_model(folder / "signatures.landlearn"), folder / "samples.csv"
    assert core.explain_model(saved, rows).held_out == "whole groups held out"
    assert saved.signatures.means.shape[1] == 3
    assert len(saved.row_groups) == len(saved.row_hashes) == saved.settings["samples"]
    samples = core.read_table(rows)
    moved = {name: np.tile(samples.numbers(name) + 4, 10) for name in saved.features}
    with pytest.raises(LandlearnError, match="shifted"):
        core.predict_features(saved, Table("moved", moved))


@pytest.mark.parametrize(
    ("member", "damage"),
    [
        ("signatures/columns", lambda own: own + 1),
        ("signatures/classes", lambda own: own - 1),
        ("signatures/counts", lambda own: own * 0),
        ("signatures/means", lambda own: own * np.nan),
        ("signatures/covariances", lambda own: -own),
        ("signatures/covariances", lambda own: own[1:]),
        ("model/row_hashes", lambda own: own[::-1]),
        ("model/row_groups", lambda own: own[1:]),
    ],
)
def test_damaged_statistics_are_refused(tmp_path, member, damage):
    saved = ROOT / "test" / "models" / "version3" / "signatures.landlearn"
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "m.landlearn", "w") as new:
        for name in old.namelist():
            with old.open(name) as source, new.open(name, "w") as copy:
                if name == f"{member}.npy":
                    np.save(copy, damage(np.load(source)))
                else:
                    copy.write(source.read())
    with pytest.raises(LandlearnError, match="damaged"):
        core.load_model(tmp_path / "m.landlearn")


def test_a_file_takes_the_lowest_version_that_holds_it(model, tmp_path):
    for version, own in ((3, model), (1, replace(model, signatures=None, row_hashes=None))):
        core.save_model(own, tmp_path / "m.landlearn")
        with zipfile.ZipFile(tmp_path / "m.landlearn") as archive:
            assert json.loads(archive.read("model.json"))["version"] == version


@needs_data
@pytest.mark.parametrize("bands", [6, 7, 8])
def test_a_real_change_of_season(predict, tmp_path, bands):
    native = DATA / "chiapas_landsat7" / "native"
    first, second = sorted(native.glob("LE*.gtif"))
    stack = core.Stack(first, read_products=False)
    samples = core.sample_rasters(stack, native / "training_data.shp", "class")
    samples = core.prepare_samples(samples, features=stack.names[:bands])
    model = core.train(samples, Method("random_forest", "trees=5"), folds=2).model
    with pytest.raises(LandlearnError, match=r"shifted.*band 1 reflectance is about \d+ higher"):
        predict(model, second, band_matching="position")
    values = read_raster(first)
    for row, column in np.ndindex(3, 3):
        crop = values[:, 70 * row : 70 * row + 110, 70 * column : 70 * column + 110]
        path = write_raster(tmp_path / "crop.tif", crop, stack.names)
        assert "Mapped" in predict(model, path)
