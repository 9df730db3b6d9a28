"""Every classifier, reduction and regressor, from the toolbox to a map."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import scale

from builders import point, read_raster, write_raster, write_vector
from landlearn.core import load_model, read_table
from landlearn.core.models.learners import CLASSIFIERS, REGRESSORS
from landlearn.core.runtime.options import REDUCTIONS

BANDS = ["blue", "green", "red", "nir"]
CLASSES = ["crop", "forest", "water"]
QUICK = {
    "random_forest": "trees=10; mtry=2",
    "extra_trees": "trees=10",
    "xgboost": "trees=40",
    "svm": "C=1,10; gamma=0.1",
}
needs_xgboost = pytest.mark.skipif(not find_spec("xgboost"), reason="xgboost is not installed")


def each(names):
    return [pytest.param(name, marks=[needs_xgboost] * (name == "xgboost")) for name in names]


def quick(name):
    return {"HYPERPARAMETERS": QUICK.get(name), "FOLDS": 2}


@pytest.mark.parametrize("name", each(CLASSIFIERS))
def test_a_classifier_maps_an_image_in_one_step(run, stripes, tmp_path, name):
    done = run(
        "classifyimage",
        **stripes.sampling,
        **quick(name),
        CLASSIFIER=name,
        OUTPUT=tmp_path / "map.tif",
        PROBABILITY=tmp_path / "probability.tif",
        REPORT=tmp_path / "report.html",
    )
    classes, percents = read_raster(done["OUTPUT"])[0], read_raster(done["PROBABILITY"])
    assert done["CV_ACCURACY"] > 0.98 and (classes == stripes.truth).mean() > 0.99
    assert (np.take_along_axis(percents, classes[None] - 1, 0) == percents.max(axis=0)).all()
    assert np.abs(percents.sum(axis=0, dtype=int) - 100).max() <= 1
    assert CLASSIFIERS[name].title in Path(done["REPORT"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", each(CLASSIFIERS))
def test_a_classifier_selects_features_then_predicts_pixels_and_rows(run, stripes, tmp_path, name):
    selected = run(
        "selectfeatures",
        SAMPLES=stripes.samples,
        CLASSIFIER=name,
        **quick(name),
        SIZES="2",
        REPEATS=1,
        MODEL=tmp_path / "model.landlearn",
        OUTPUT=tmp_path / "ranking.csv",
        REPORT=tmp_path / "report.html",
    )
    model = selected["MODEL"]
    assert sorted(load_model(model).features) == sorted(selected["SELECTED"].split(";"))
    mapped = run("predict", MODEL=model, RASTERS=[stripes.image], OUTPUT=tmp_path / "map.tif")
    assert (read_raster(mapped["OUTPUT"])[0] == stripes.truth).mean() > 0.99
    rows = run("predictfeatures", MODEL=model, INPUT=stripes.samples, OUTPUT=tmp_path / "rows.gpkg")
    columns = read_table(rows["OUTPUT"]).columns
    assert (columns["predicted"] == columns["class"]).mean() > 0.99
    np.testing.assert_allclose(sum(columns[f"p_{label}"] for label in CLASSES), 1, atol=1e-3)


@pytest.mark.parametrize("reduction", REDUCTIONS[1:])
def test_a_model_with_a_reduction_takes_the_raw_bands(run, stripes, tmp_path, reduction):
    model = run(
        "trainclassifier",
        SAMPLES=stripes.samples,
        CLASSIFIER="logistic",
        REDUCTION=reduction,
        COMPONENTS=2,
        FOLDS=2,
        MODEL=tmp_path / "model.landlearn",
    )["MODEL"]
    assert load_model(model).stages[-1].n_inputs == 2
    backwards = write_raster(tmp_path / "image.tif", read_raster(stripes.image)[::-1], BANDS[::-1])
    done = run("predict", MODEL=model, RASTERS=[backwards], OUTPUT=tmp_path / "map.tif")
    assert (read_raster(done["OUTPUT"])[0] == stripes.truth).all()


@pytest.fixture(scope="module")
def plots(run, tmp_path_factory):
    """An image, the biomass that two of its bands decide, and the samples of 200 plots."""
    folder, rng = tmp_path_factory.mktemp("plots"), np.random.default_rng(0)
    values = rng.integers(1, 1000, (4, 20, 30)).astype(np.uint16)
    biomass = 0.3 * values[3] - 0.1 * values[2] + 100
    values[0, 0, 0] = 0
    image = write_raster(folder / "image.tif", values, BANDS, nodata=0)
    pixels = 1 + rng.permutation(599)[:200]
    places = [point(pixel % 30, pixel // 30) for pixel in pixels]
    points = write_vector(folder / "plots.gpkg", places, biomass=biomass.flat[pixels], pixel=pixels)
    sampling = {"RASTERS": [image], "TRAINING": points, "KEEP_FIELDS": ["biomass", "pixel"]}
    samples = run("samplerasters", **sampling, OUTPUT=folder / "samples.gpkg")["OUTPUT"]
    return image, biomass, samples


@pytest.mark.parametrize("name", each(REGRESSORS))
def test_a_regressor_goes_from_plots_to_a_map_of_values(run, plots, tmp_path, name):
    image, biomass, samples = plots
    trained = run(
        "trainregressor",
        SAMPLES=samples,
        TARGET_FIELD="src_biomass",
        REGRESSOR=name,
        **quick(name),
        MODEL=tmp_path / "model.landlearn",
        REPORT=tmp_path / "report.html",
    )
    assert trained["CV_R2"] > 0.6
    assert f"{trained['CV_RMSE']:.4g}".replace("-", "−") in Path(trained["REPORT"]).read_text(
        "utf-8"
    )
    model, spread = trained["MODEL"], tmp_path / "spread.tif"
    done = run(
        "predict", MODEL=model, RASTERS=[image], OUTPUT=tmp_path / "map.tif", UNCERTAINTY=spread
    )
    (found,) = read_raster(done["OUTPUT"])
    assert found.dtype == np.float32 and np.argwhere(np.isnan(found)).tolist() == [[0, 0]]
    assert (
        np.nanmean(np.square(found - biomass)) < (1e-8 if name == "linear" else 0.3) * biomass.var()
    )
    assert spread.exists() == (name == "random_forest") != ("only a forest" in done.log)
    rows = run("predictfeatures", MODEL=model, INPUT=samples, OUTPUT=tmp_path / "rows.gpkg")
    columns = read_table(rows["OUTPUT"]).columns
    np.testing.assert_allclose(columns["predicted"], found.flat[columns["src_pixel"]], atol=1e-2)


def test_a_forests_values_and_spread_are_those_of_scikit_learns_trees(run, plots, tmp_path):
    image, _, samples = plots
    training = {"SAMPLES": samples, "TARGET_FIELD": "src_biomass", **quick("random_forest")}
    model = run("trainregressor", **training, MODEL=tmp_path / "model.landlearn")["MODEL"]
    maps = {"OUTPUT": tmp_path / "map.tif", "UNCERTAINTY": tmp_path / "spread.tif"}
    run("predict", MODEL=model, RASTERS=[image], **maps)
    columns, names = read_table(samples).columns, sorted(BANDS)
    forest = RandomForestRegressor(10, max_features=2, min_samples_leaf=5, random_state=0)
    forest.fit(np.transpose([columns[name] for name in names]), columns["src_biomass"])
    pixels = read_raster(image)[[BANDS.index(name) for name in names]].reshape(4, -1).T[1:]
    answers = np.array([tree.predict(pixels) for tree in forest.estimators_])
    for path, expected in zip(maps.values(), (answers.mean(0), answers.std(0)), strict=True):
        np.testing.assert_allclose(read_raster(path).ravel()[1:], expected, atol=1e-3)


@needs_xgboost
def test_without_xgboost_training_gives_advice_and_a_model_still_maps(
    run, stripes, tmp_path, monkeypatch
):
    training = {"SAMPLES": stripes.samples, "CLASSIFIER": "xgboost", **quick("xgboost")}
    model = run("trainclassifier", **training, MODEL=tmp_path / "model.landlearn")["MODEL"]
    monkeypatch.setitem(sys.modules, "xgboost", None)
    for name in [name for name in sys.modules if name.endswith(".models.boosting")]:
        monkeypatch.delitem(sys.modules, name)
    advice = "needs the Python package xgboost.* install"
    with pytest.raises(QgsProcessingException, match=advice):
        run("trainclassifier", **training, MODEL=tmp_path / "out" / "model.landlearn")
    assert not (tmp_path / "out").exists()
    done = run("predict", MODEL=model, RASTERS=[stripes.image], OUTPUT=tmp_path / "map.tif")
    assert (read_raster(done["OUTPUT"])[0] == stripes.truth).mean() > 0.99


def test_principal_components_open_as_a_stretched_composite(run, stripes, tmp_path):
    done = run(
        "reducedimensions", RASTERS=[stripes.image], COMPONENTS=3, OUTPUT=tmp_path / "pc.tif"
    )
    scaled = scale(read_raster(stripes.image).reshape(4, -1).T.astype(float))
    pca, found = PCA(3).fit(scaled), read_raster(done["OUTPUT"]).reshape(3, -1)
    np.testing.assert_allclose(np.abs(found.T), np.abs(pca.transform(scaled)), atol=1e-4)
    assert done["EXPLAINED_VARIANCE"] == pytest.approx(pca.explained_variance_ratio_.sum())
    layer = QgsRasterLayer(done["OUTPUT"])
    renderer = layer.renderer()
    assert renderer.usesBands() == [1, 2, 3] and layer.bandName(2).endswith("PC2")
    stretch = renderer.greenContrastEnhancement()
    ends = [stretch.minimumValue(), stretch.maximumValue()]
    assert ends == pytest.approx(np.percentile(found[1], [2, 98]), rel=1e-4)


@pytest.mark.parametrize("source", ["TRAINING", "LABEL_RASTER", "kpca"])
def test_other_components_tell_the_classes_apart(run, stripes, tmp_path, source):
    labels = write_raster(tmp_path / "labels.tif", stripes.truth.astype(np.uint8))
    given = {
        "TRAINING": {"METHOD": "lda", **stripes.sampling},
        "LABEL_RASTER": {"METHOD": "lda", "LABEL_RASTER": labels},
        "kpca": {"METHOD": "kpca", "COMPONENTS": 2},
    }
    files = {"OUTPUT": tmp_path / "out.tif", "REPORT": tmp_path / "report.html"}
    done = run("reducedimensions", **{"RASTERS": [stripes.image], **given[source]}, **files)
    assert done["COMPONENT_COUNT"] == 2 and done["RECONSTRUCTION_RMSE"] is None
    for plane in read_raster(done["OUTPUT"]):
        assert max(plane[stripes.truth == code].std() for code in (1, 2, 3)) < plane.std() / 3
    layer = QgsRasterLayer(done["OUTPUT"])
    assert layer.renderer().type() == "singlebandpseudocolor"


def test_lda_without_a_class_field_is_refused(run, stripes, tmp_path):
    given = {**stripes.sampling, "CLASS_FIELD": None}
    with pytest.raises(QgsProcessingException, match="Give TRAINING with CLASS_FIELD"):
        run("reducedimensions", **given, METHOD="lda", OUTPUT=tmp_path / "out.tif")
