"""Outputs in every place and format that QGIS offers."""

import shutil
from pathlib import Path

import pytest
from qgis.core import QgsProcessingException, QgsProviderRegistry, QgsVectorLayer

from builders import UTM, box, read_raster, scene, write_vector
from landlearn.core import load_model

TEMPORARY = "TEMPORARY_OUTPUT"
BANDS = ["blue", "green", "red", "nir"]
LABELS = ["=1+1", "forêt", "水"]


def layers_in(path):
    parts = QgsProviderRegistry.instance().querySublayers(str(path))
    return {part.name(): QgsVectorLayer(part.uri()).featureCount() for part in parts}


@pytest.mark.parametrize("name", ["s.gpkg", "s.shp", "s.fgb", "s.csv", "s.xlsx", "s", TEMPORARY])
def test_samples_keep_their_values_in_every_format(run, tmp_path, name):
    image, training, _ = scene(tmp_path, LABELS)
    output = name if name == TEMPORARY else tmp_path / "déjà vu" / name
    done = run(
        "samplerasters", RASTERS=[image], TRAINING=training, CLASS_FIELD="class", OUTPUT=output
    )
    layer = done.context.getMapLayer(done["OUTPUT"]) or QgsVectorLayer(done["OUTPUT"])
    assert [n for n in layer.fields().names() if n != "fid"] == ["class", "group_id", *BANDS]
    under = read_raster(image).reshape(4, 4, 10, 3, 12)[:, :, 1:7, :, 3:9].reshape(4, -1).T
    rows = [[float(row[band]) for band in BANDS] for row in layer.getFeatures()]
    assert sorted(rows) == sorted(under.tolist())
    assert name in ("s.csv", "s.xlsx") or layer.crs().authid() == UTM
    model = run("trainrandomforest", SAMPLES=layer, TREES=3, FOLDS=2, MODEL=TEMPORARY)["MODEL"]
    assert load_model(model).legend.names == LABELS
    assert sorted(load_model(model).features) == sorted(BANDS)


@pytest.mark.parametrize(
    ("spelling", "layer"),
    [
        ("{}", "Ann's"),
        ("{}|layername=samples", "samples"),
        ("ogr:dbname='{escaped}' table=\"samples\" (geom)", "samples"),
    ],
)
def test_the_other_layers_of_a_geopackage_survive(run, stripes, tmp_path, spelling, layer):
    package = shutil.copy(stripes.training, str(tmp_path / "Ann's.gpkg"))
    write_vector(package, [box(0, 0, 1, 1)], layer="roads")
    output = spelling.format(package, escaped=package.replace("'", "\\'"))
    sampling = {**stripes.sampling, "TRAINING": f"{package}|layername=training", "OUTPUT": output}
    run("samplerasters", **sampling)
    done = run("samplerasters", **sampling, MAX_PER_CLASS=10)
    assert layers_in(package) == {"training": 12, "roads": 1, layer: 30}
    assert QgsVectorLayer(done["OUTPUT"]).featureCount() == 30


def test_a_table_goes_beside_its_samples_in_a_geopackage(run, stripes, tmp_path):
    package = shutil.copy(stripes.samples, tmp_path)
    quick = {"SIZES": "2", "REPEATS": 1, "FOLDS": 2, "HYPERPARAMETERS": "trees=5"}
    done = run("selectfeatures", SAMPLES=package, OUTPUT=f"{package}|layername=ranks", **quick)
    assert layers_in(package) == {"samples": 12 * 36, "ranks": 4}
    assert "MODEL" not in done.results and "REPORT" not in done.results


def test_a_cancel_that_comes_too_late_for_a_database_lets_the_layer_finish(run, stripes, tmp_path):
    package = shutil.copy(stripes.training, tmp_path)
    run("samplerasters", **stripes.sampling, OUTPUT=f"{package}|layername=s", cancel_at=95)
    assert layers_in(package) == {"training": 12, "s": 12 * 36}


@pytest.mark.parametrize("ending", ["", "|layername=training", "|layername=TRAINING"])
def test_the_input_layer_is_not_replaced(run, stripes, tmp_path, ending):
    package = shutil.copy(stripes.training, tmp_path)
    with pytest.raises(QgsProcessingException, match="is also an input"):
        run("samplerasters", **stripes.sampling | {"TRAINING": package}, OUTPUT=package + ending)
    assert layers_in(package) == {"training": 12}


@pytest.mark.parametrize(
    ("model", "report", "expected"),
    [
        (TEMPORARY, TEMPORARY, ("MODEL.landlearn", "REPORT.html")),
        ("v1.2", "page", ("v1.2.landlearn", "page.html")),
        ("m.landsat", "page.htm", ("m.landsat.landlearn", "page.htm")),
    ],
)
def test_files_get_their_extension(run, stripes, tmp_path, model, report, expected):
    model, report = (name if name == TEMPORARY else tmp_path / name for name in (model, report))
    done = run(
        "trainrandomforest", SAMPLES=stripes.samples, TREES=3, FOLDS=2, MODEL=model, REPORT=report
    )
    paths = Path(done["MODEL"]), Path(done["REPORT"])
    assert tuple(path.name for path in paths if path.is_file()) == expected
