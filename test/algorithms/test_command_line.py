"""Whole jobs through `qgis_process`."""

import os
import shutil
import signal
import subprocess
from subprocess import PIPE, STDOUT

import numpy as np
import pytest
from qgis.core import QgsRasterLayer, QgsVectorLayer

from builders import DATA, ROOT, needs_data, read_raster
from landlearn.core import load_model, read_table

QUICK = {"REPEATS": 1, "FOLDS": 3, "HYPERPARAMETERS": "trees=50"}


def sample_select_predict(qgis_process, folder, rasters, sizes, **sampling):
    sampled = qgis_process("samplerasters", RASTERS=rasters, OUTPUT=folder / "s.gpkg", **sampling)
    selected = qgis_process(
        "selectfeatures",
        SAMPLES=sampled["OUTPUT"],
        SIZES=sizes,
        MODEL=folder / "model.landlearn",
        OUTPUT=folder / "ranking.csv",
        REPORT=folder / "report.html",
        **QUICK,
    )
    mapped = qgis_process(
        "predict", MODEL=selected["MODEL"], RASTERS=rasters[::-1], OUTPUT=folder / "map.tif"
    )
    return selected, mapped


def test_a_style_file_beside_the_training_layer_colours_the_map(qgis_process, tmp_path):
    example = shutil.copytree(ROOT / "examples" / "virginia", tmp_path / "forêt d'été")
    done = qgis_process(
        "classifyimage",
        RASTERS=example / "sentinel2.tif",
        TRAINING=example / "training.geojson",
        CLASS_FIELD="class",
        MAX_PER_CLASS=100,
        HYPERPARAMETERS="trees=20",
        TUNE="false",
        OUTPUT=example / "map.tif",
    )
    assert 0.85 < done["CV_ACCURACY"] <= 1
    assert "TUNE=False" in done.messages
    training = QgsVectorLayer(str(example / "training.geojson"))
    drawn = QgsRasterLayer(done["OUTPUT"])
    categories = training.renderer().categories()
    colours = {each.value(): each.symbol().color().name() for each in categories}
    assert {each.label: each.color.name() for each in drawn.renderer().classes()} == colours


def test_bad_input_fails_with_a_plain_message(qgis_process, stripes, tmp_path):
    sampling = {**stripes.sampling, "CLASS_FIELD": "kind"}
    done = qgis_process("samplerasters", **sampling, OUTPUT=tmp_path / "new" / "s.gpkg")
    assert done.code != 0
    assert "'training' has no field 'kind'" in done.messages
    assert "Traceback" not in done.messages
    assert not list(tmp_path.iterdir())


def test_without_scikit_learn_training_says_how_to_install_it(qgis_process, stripes, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(sklearn=None, joblib=None, threadpoolctl=None)"
    )
    hidden = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])}
    done = qgis_process(
        "trainsvm", SAMPLES=stripes.samples, MODEL=tmp_path / "model", environment=hidden
    )
    assert done.code != 0
    assert "needs the Python package scikit-learn" in done.messages
    assert "Traceback" not in done.messages


def test_ctrl_c_stops_a_run_and_writes_nothing(stripes, tmp_path):
    command = ["qgis_process", "run", "landlearn:trainrandomforest", "--", "TREES=10000"]
    command += [f"SAMPLES={stripes.samples}", f"MODEL={tmp_path / 'model'}"]
    with subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, text=True) as process:
        assert any("Random forest on" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        try:
            output = process.communicate(timeout=10)[0]
        finally:
            process.kill()
    assert process.returncode > 0
    assert "Cancelled" in output and "Traceback" not in output
    assert not list(tmp_path.iterdir())


@needs_data
def test_landsat_bands_with_their_own_holes_are_mapped(qgis_process, tmp_path):
    folder = DATA / "nc_landsat7" / "native"
    bands = sorted(folder.glob("lsat7_2000_*.tif"))
    selected, mapped = sample_select_predict(
        qgis_process,
        tmp_path,
        bands,
        "3",
        TRAINING=folder / "landsat96_polygons.shp",
        CLASS_FIELD="id",
    )
    assert 0.55 < selected["CV_ACCURACY"] < 0.9
    layers = [QgsRasterLayer(str(folder / f"{n}.tif")) for n in selected["SELECTED"].split(";")]
    holes = np.any(
        [read_raster(each.source()) == each.dataProvider().sourceNoDataValue(1) for each in layers],
        axis=0,
    )
    codes = read_raster(mapped["OUTPUT"])
    assert ((codes == 255) == holes).all()
    assert mapped["UNMAPPED_SHARE"] == pytest.approx(holes.mean())
    assert np.unique(codes[~holes]).tolist() == load_model(selected["MODEL"]).legend.codes


@needs_data
def test_cloudy_dates_rank_low(qgis_process, tmp_path):
    folder = DATA / "slovenia_s2_timeseries"
    selected, mapped = sample_select_predict(
        qgis_process,
        tmp_path,
        [folder / "s2_l1c_5dates.tif"],
        "10,20",
        TRAINING=folder / "lulc.gpkg",
        CLASS_FIELD="LULC_ID",
        IGNORE_CLASSES=0,
    )
    ranking = read_table(selected["OUTPUT"]).columns["feature"]
    is_cloudy = np.array(["20150731" in name or "20150820" in name for name in ranking])
    assert (len(ranking), is_cloudy.sum()) == (65, 26)
    assert not is_cloudy[:10].any()
    assert np.flatnonzero(is_cloudy).mean() > np.flatnonzero(~is_cloudy).mean() + 10
    truth = read_raster(folder / "lulc.tif")
    assert (read_raster(mapped["OUTPUT"]) == truth)[truth > 0].mean() > 0.8
