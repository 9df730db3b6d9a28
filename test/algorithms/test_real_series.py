"""Composites of real scenes against NumPy, and models that are carried to another year."""

import re
import shutil

import numpy as np
import pytest
from algorithms.test_composite import assert_close, quietly, shown

from builders import DATA, needs_data, read_raster
from landlearn import core

pytestmark = needs_data

SLOVENIA, MATO_GROSSO = DATA / "slovenia_s2_timeseries", DATA / "mato_grosso_modis"
NDVI = {
    "SCENES": [SLOVENIA / "ndvi_68dates.tif"],
    "CLOUD_MASKS": [SLOVENIA / "cloud_mask_68dates.tif"],
}
QUICK = {"HYPERPARAMETERS": "trees=10", "FOLDS": 2}


def year(number, month=1):
    last = f"{number}-12-31" if month == 1 else f"{number + 1}-{month - 1:02}-28"
    return {"START": f"{number}-{month:02}-01", "END": last}


def test_sentinel_2_items(run, tmp_path):
    items = sorted((DATA / "sentinel2_l2a_stac").glob("*33TWL*"))
    asked = {"BANDS": "red; ndvi", "STATISTICS": ["median", "p90"], "COUNT": tmp_path / "n.tif"}
    done = run("composite", SCENES=items, **asked, OUTPUT=tmp_path / "c.tif")
    red, nir, scl = (
        np.array([read_raster(item / f"{name}.tif")[0] for item in items], np.float64)
        for name in ("B04", "B08", "SCL")
    )
    red[np.isin(scl, (0, 1, 3, 8, 9, 10)) | (red == 0)] = nir[nir == 0] = np.nan
    red, nir, bands = red[:, ::9, ::9], nir[:, ::9, ::9], shown(done["OUTPUT"])
    assert_close(bands["red_median"][::9, ::9], quietly(np.nanmedian, red / 10_000))
    ndvi = quietly(np.nanpercentile, (nir - red) / (nir + red), 90)
    assert_close(bands["ndvi_p90"][::9, ::9], ndvi)
    assert (shown(done["COUNT"])["count"][::9, ::9] == np.isfinite(red).sum(axis=0)).all()


def test_a_landsat_product(run, tmp_path):
    product = next((DATA / "landsat_c2_l2").glob("LC08*"))
    done = run("composite", SCENES=[product], OUTPUT=tmp_path / "c.tif")
    nir, qa, saturated = (
        read_raster(next(product.glob(f"*_{name}.TIF")))[0]
        for name in ("SR_B5", "QA_PIXEL", "QA_RADSAT")
    )
    is_clear = (qa & 0b11111 == 0) & (nir > 0) & (saturated & 0b10000 == 0)
    expected = np.where(is_clear, nir * 2.75e-5 - 0.2, np.nan)
    assert_close(shown(done["OUTPUT"])["nir_median"], expected)


def test_a_series_with_cloud_masks(run, tmp_path):
    asked = {"STATISTICS": ["p10", "stddev"], **year(2017)}
    done = run("composite", **NDVI, **asked, OUTPUT=tmp_path / "c.tif")
    ndvi, clouds = (read_raster(paths[0])[32:] for paths in NDVI.values())
    clear, bands = np.where(clouds, np.nan, ndvi), shown(done["OUTPUT"])
    assert_close(bands["NDVI_p10"], np.nanpercentile(clear, 10, axis=0), 1e-6)
    assert_close(bands["NDVI_stddev"], np.nanstd(clear, axis=0), 1e-6)


def test_a_series_with_a_list_of_dates(run, tmp_path):
    asked = {"BANDS": "nir", "PERIOD": "quarter", **year(2010, 9)}
    done = run("composite", SCENES=[MATO_GROSSO], **asked, OUTPUT=tmp_path / "c.tif")
    days = np.array(re.findall(r"\d{4}-\d\d-\d\d", (MATO_GROSSO / "timeline").read_text()))
    nir = read_raster(MATO_GROSSO / "nir.tif")[(days >= "2011-01-01") & (days < "2011-04-01")]
    assert_close(shown(done["OUTPUT"])["nir_median_q1"], np.median(nir, axis=0), 1e-6)


@pytest.mark.parametrize(("first", "second"), [(2016, 2017), (2017, 2016)])
def test_the_default_statistics_carry_to_another_year(run, tmp_path, first, second):
    labels = {"TRAINING": SLOVENIA / "lulc.gpkg", "CLASS_FIELD": "LULC_ID", "IGNORE_CLASSES": "0"}
    model, output = tmp_path / "m.landlearn", tmp_path / "map.tif"
    run("classifyimage", **NDVI, **year(first), **labels, **QUICK, MODEL=model, OUTPUT=output)
    run("predict", MODEL=model, **NDVI, **year(second), OUTPUT=output)
    truth = read_raster(SLOVENIA / "lulc.tif")
    assert (read_raster(output) == truth)[truth > 0].mean() > 0.82


@pytest.mark.parametrize("first", [2010, 2011])
def test_a_model_of_crops_is_not_refused_in_other_years(tmp_path, first):
    def scenes(number):
        return core.Scenes(MATO_GROSSO, *year(number, 9).values())

    job, points = core.Job().quiet(), core.read_table(MATO_GROSSO / "samples.csv")
    points = points.take(np.flatnonzero(points.columns["from"] == f"{first}-09-01"))
    table = core.sample_rasters(scenes(first), points, "label", job=job)
    model = core.train(table, core.Method("random_forest", "trees=5"), folds=2, job=job).model
    for other in (first - 1, first + 1):
        assert core.predict(model, scenes(other), tmp_path / "map.tif", job=job) == (999, 999)


def test_the_file_and_the_scenes_give_nearly_the_same_map(tmp_path):
    job, folder = core.Job().quiet(), DATA / "sentinel2_l2a_stac"
    scenes = core.Scenes(sorted(folder.glob("*33TWL*")), statistics="p10; median; p90")
    core.composite(scenes, file := tmp_path / "c.tif", job=job)
    labels = shutil.copy(next(folder.glob("*33TWL_20230815*")) / "SCL.tif", tmp_path / "labels.tif")
    others = [0, 1, 2, 3, 7, 8, 9, 10, 11, 12]
    options = {"label_raster": labels, "ignore_classes": others, "max_per_class": 200}
    table = core.sample_rasters(scenes, **options, job=job)
    model = core.train(table, core.Method("random_forest", "trees=10"), folds=2, job=job).model
    for name, given in ("scenes.tif", scenes), ("file.tif", file):
        core.predict(model, given, tmp_path / name, job=job)
    same = read_raster(tmp_path / "scenes.tif") == read_raster(tmp_path / "file.tif")
    assert same.mean() > 0.998
