"""Bad input gets a message with the layer and the cause, and nothing is written."""

from pathlib import Path

import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer

from builders import box, read_raster, write_raster, write_vector


@pytest.fixture
def refused(run, tmp_path, monkeypatch):
    """The message of a failed run. Relative paths start at `tmp_path`, which must not change."""
    monkeypatch.chdir(tmp_path)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(name, **parameters):
        before = contents()
        with pytest.raises(QgsProcessingException) as caught:
            run(name, **parameters)
        assert contents() == before
        return str(caught.value)

    return refused


@pytest.fixture
def bad_files(stripes, tmp_path):
    whole = Path(stripes.image).read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.tif").write_text("not a raster")
    (tmp_path / "earlier.tif").write_text("an earlier map")
    values = read_raster(stripes.image)
    write_raster(tmp_path / "own.tif", values, ["a", "b", "c", "long_band_name"])
    write_raster(tmp_path / "away.tif", values, transform=(0, 10, 0, 0, 0, -10))
    write_vector(tmp_path / "far.gpkg", [box(900, 0, 2, 2)], **{"class": ["a"]})
    write_vector(tmp_path / "one.gpkg", [box(0, 0, 2, 2), box(5, 5, 2, 2)], **{"class": ["a", "a"]})


@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"RASTERS": ["absent.tif"]}, ["RASTERS", "absent.tif", "No such file"]),
        ({"RASTERS": ["text.tif"]}, ["text.tif", "not recognized"]),
        ({"RASTERS": ["cut.tif"]}, ["'cut'", "cannot be read"]),
        ({"RASTERS": ["own.tif", "away.tif"]}, ["away", "no area in common"]),
        ({"TRAINING": "absent.gpkg"}, ["TRAINING", "absent.gpkg", "No such file"]),
        ({"TRAINING": "one.gpkg|layername=two"}, ["TRAINING", "one.gpkg|layername=two"]),
        ({"TRAINING": "own.tif"}, ["TRAINING", "own.tif", "cannot be opened"]),
        ({"TRAINING": "far.gpkg"}, ["'far'", "outside the rasters"]),
        ({"TRAINING": "one.gpkg"}, ["one'", "only one class"]),
        ({"CLASS_FIELD": "kind"}, ["'training' has no field 'kind'", "class"]),
        ({"CLASSIFIER": "forest"}, ["CLASSIFIER", "'forest'", "random_forest, svm"]),
        ({"FOLDS": 1}, ["FOLDS", "from 2 to 100"]),
        ({"HYPERPARAMETERS": "tres=5"}, ["tres", "trees"]),
        ({"MASK": "far.gpkg"}, ["MASK"]),
        ({"OUTPUT": "map.png"}, ["map.png", ".tif"]),
        ({"OUTPUT": "text.tif/map.tif"}, ["map.tif cannot be written"]),
        ({"RASTERS": ["own.tif"], "OUTPUT": "own.tif"}, ["own.tif is also an input"]),
        ({"PROBABILITY": "earlier.tif"}, ["Two outputs", "earlier.tif"]),
    ],
    ids=lambda value: None if isinstance(value, list) else str(value),
)
def test_classifying_refuses(refused, stripes, change, words):
    sound = {**stripes.sampling, "HYPERPARAMETERS": "trees=3", "FOLDS": 2}
    outputs = {"OUTPUT": "earlier.tif", "MODEL": "new/folder/model"}
    message = refused("classifyimage", **sound | outputs | change)
    assert all(word in message for word in words), message


@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize(
    ("output", "words"), [("s.shp", "cut the field names long_band_name"), ("s.abc", ".gpkg")]
)
def test_a_format_that_cannot_hold_the_samples_is_refused(refused, stripes, output, words):
    message = refused("samplerasters", **stripes.sampling | {"RASTERS": ["own.tif"]}, OUTPUT=output)
    assert output in message and words in message


@pytest.mark.usefixtures("bad_files")
def test_predicting_refuses_other_bands_and_other_files(refused, stripes):
    message = refused("predict", MODEL=stripes.model, RASTERS=["own.tif"], OUTPUT="map.tif")
    assert all(word in message for word in ("nir", "long_band_name", "RENAME")), message
    for model in ("text.tif", "absent.landlearn"):
        assert model in refused("predict", MODEL=model, RASTERS=[stripes.image], OUTPUT="map.tif")


def test_a_layer_of_pictures_is_refused(refused, stripes, tmp_path):
    tiles = QgsRasterLayer(f"type=xyz&url={tmp_path.as_uri()}/{{z}}/{{x}}/{{y}}.png", "Base", "wms")
    message = refused("samplerasters", **stripes.sampling | {"RASTERS": [tiles]}, OUTPUT="s.gpkg")
    assert "'Base'" in message and "export it as a GeoTIFF" in message
