"""Outputs connect to inputs in the model designer, and the example models run."""

import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsRasterLayer,
)
from qgis.core import QgsProcessingModelChildParameterSource as Source

from builders import ROOT, read_raster
from landlearn.algorithms import ALGORITHMS
from landlearn.core import load_model, read_table

EXAMPLES = ROOT / "examples" / "models"
SAMPLES = "samplerasters.OUTPUT objectfeatures.OUTPUT splitsamples.OUTPUT_TRAIN *.OUTPUT_TEST"
POINTS = "designsample.OUTPUT suggestsamples.OUTPUT predictfeatures.OUTPUT"
MAPS = "classifyimage.OUTPUT predict.OUTPUT smoothmap.OUTPUT predictfeatures.MAP"
# Outputs, and the inputs that must take each of them. * stands for every algorithm that has one.
CONNECTIONS = [
    ("*.MODEL", "*.MODEL"),
    ("*.SELECTED", "*.FEATURES"),
    (SAMPLES, "*.SAMPLES *.TEST_SAMPLES predictfeatures.INPUT"),
    (f"{SAMPLES} {POINTS}", "*.TRAINING *.REFERENCE"),
    ("*.PROBABILITY", "*.PROBABILITY *.RASTERS"),
    (MAPS, "*.MAP *.STRATA *.LABEL_RASTER *.RASTERS *.GRID *.EXTENT"),
    ("reducedimensions.OUTPUT *.UNCERTAINTY *.DISSIMILARITY", "*.RASTERS"),
    ("segment.OUTPUT", "*.SEGMENTS *.GRID"),
    ("segment.POLYGONS objectfeatures.OUTPUT predictfeatures.OUTPUT", "*.ZONES *.MASK"),
    ("applicability.OUTPUT", "*.MASK *.STRATA"),
    ("*.SAMPLE_SIZE", "*.COUNT"),
]


def child(name, **given):
    """A step of a model. A tuple names the output of another step."""
    step = QgsProcessingModelChildAlgorithm(f"landlearn:{name}")
    step.setChildId(name)
    for key, value in given.items():
        is_output = isinstance(value, tuple)
        source = Source.fromChildOutput(*value) if is_output else Source.fromStaticValue(value)
        step.addParameterSources(key, [source])
    return step


def model_of(*steps):
    model = QgsProcessingModelAlgorithm("model", "tests")
    for step in steps:
        model.addChildAlgorithm(step)
    model.updateDestinationParameters()
    return model


def chain(*steps, result):
    """A model whose output `result` is that output of its last step."""
    output = QgsProcessingModelOutput("result", "result")
    output.setChildId(steps[-1].childId())
    output.setChildOutputName(result)
    steps[-1].setModelOutputs({"result": output})
    return model_of(*steps)


def matching(patterns, declared):
    for pattern in patterns.split():
        owner, name = pattern.split(".")
        found = [each for each in declared if each[1] == name and owner in ("*", each[0])]
        assert found, pattern
        yield from found


@pytest.fixture(scope="module")
def offered(qgis):
    """For each input of each algorithm, the outputs that the designer lists as its sources."""
    algorithms = [kind().create() for kind in ALGORITHMS]
    model = model_of(*(child(algorithm.name()) for algorithm in algorithms))
    offers = {}
    for algorithm in algorithms:
        for parameter in (p for p in algorithm.parameterDefinitions() if not p.isDestination()):
            kind = qgis.processingRegistry().parameterType(parameter.type())
            if not hasattr(kind, "acceptedOutputTypes"):
                pytest.skip("this QGIS keeps the accepted outputs inside the designer")
            accepted = kind.acceptedOutputTypes(), kind.acceptedDataTypes(parameter)
            sources = model.availableSourcesForChild("", kind.acceptedParameterTypes(), *accepted)
            offers[algorithm.name(), parameter.name()] = {
                (source.outputChildId(), source.outputName()) for source in sources
            }
    return offers


@pytest.mark.parametrize(("outputs", "inputs"), CONNECTIONS)
def test_the_designer_offers_outputs_to_the_inputs_that_take_them(offered, outputs, inputs):
    algorithms = [kind().create() for kind in ALGORITHMS]
    declared = [(a.name(), output.name()) for a in algorithms for output in a.outputDefinitions()]
    pairs = product(matching(outputs, declared), matching(inputs, offered))
    assert [(output, target) for output, target in pairs if output not in offered[target]] == []


def test_the_designer_withholds_outputs_of_the_wrong_kind(offered):
    assert ("samplerasters", "OUTPUT") not in offered["objectfeatures", "ZONES"]
    assert ("predict", "OUTPUT") not in offered["trainsvm", "SAMPLES"]


def test_selected_features_pass_to_another_classifier(run, stripes, tmp_path):
    samples = "samplerasters", "OUTPUT"
    quick = {"SIZES": "2", "REPEATS": 1, "FOLDS": 2, "HYPERPARAMETERS": "trees=5"}
    model = chain(
        child("samplerasters", **stripes.sampling),
        child("selectfeatures", SAMPLES=samples, **quick),
        child("trainsvm", SAMPLES=samples, FEATURES=("selectfeatures", "SELECTED"), COST=1),
        result="MODEL",
    )
    features = load_model(run(model, result=tmp_path / "svm.landlearn")["result"]).features
    selected = run("selectfeatures", SAMPLES=stripes.samples, **quick)["SELECTED"].split(";")
    assert sorted(features) == sorted(selected)
    assert len(features) == 2


def test_temporary_rasters_and_samples_pass_to_a_classifier(run, stripes, tmp_path):
    rasters, training = ("reducedimensions", "OUTPUT"), ("samplerasters", "OUTPUT")
    model = chain(
        child("reducedimensions", RASTERS=[stripes.image], COMPONENTS=2),
        child("samplerasters", **stripes.sampling, MAX_PER_CLASS=20),
        child(
            "classifyimage",
            RASTERS=rasters,
            TRAINING=training,
            CLASS_FIELD="class",
            HYPERPARAMETERS="trees=10",
        ),
        result="OUTPUT",
    )
    mapped = run(model, result=tmp_path / "map.tif")["result"]
    assert (read_raster(mapped) == stripes.truth).mean() > 0.98


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.model3")), ids=lambda path: path.stem)
def test_an_example_is_valid_and_has_help(path):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(path))
    assert model.validate() == (True, [])
    keys = ["ALG_DESC", *(parameter.name() for parameter in model.parameterDefinitions())]
    assert [key for key in keys if not model.helpContent().get(key)] == []
    for step in model.childAlgorithms().values():
        assert all(map(step.algorithm().parameterDefinition, step.parameterSources()))


@pytest.fixture(scope="module")
def example(qgis_process, stripes, tmp_path_factory):
    """Runs an example on the stripes, from a profile where the models are in the toolbox."""
    profile = tmp_path_factory.mktemp("profile")
    own = Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "profiles", "default", "QGIS")
    shutil.copytree(own, profile / "profiles" / "default" / "QGIS")
    shutil.copytree(EXAMPLES, profile / "profiles" / "default" / "processing" / "models")

    def example(name, **parameters):
        variables = {"QGIS_CUSTOM_CONFIG_PATH": str(profile)}
        return qgis_process(
            f"model:{name}", environment=variables, **stripes.sampling, **parameters
        )

    return example


def assert_shows_the_stripes(path, stripes, share):
    assert (read_raster(path) == stripes.truth).mean() > share
    layer = QgsRasterLayer(path)
    assert [each.label for each in layer.renderer().classes()] == ["crop", "forest", "water"]


def test_the_selection_example_maps_with_the_bands_it_keeps(example, stripes, tmp_path):
    done = example(
        "Sample, select features and predict",
        MAX_PER_CLASS=20,
        SIZES=2,
        class_map=tmp_path / "map.tif",
        model=tmp_path / "model.landlearn",
        ranking=tmp_path / "ranking.csv",
        report=tmp_path / "report.html",
    )
    assert_shows_the_stripes(done["class_map"], stripes, 0.99)
    best = read_table(done["ranking"]).columns["feature"][:2]
    assert set(load_model(done["model"]).features) == set(best)
    assert Path(done["report"]).is_file()


def test_the_object_example_classifies_every_segment(example, stripes, tmp_path):
    done = example(
        "Classify objects",
        SIZE=16,
        class_map=tmp_path / "map.tif",
        classified_objects=tmp_path / "objects.gpkg",
        model=tmp_path / "model.landlearn",
    )
    assert_shows_the_stripes(done["class_map"], stripes, 0.95)
    predicted = read_table(done["classified_objects"]).columns["predicted"]
    assert set(predicted) == {"crop", "forest", "water"}


def test_the_validation_example_samples_the_smoothed_map(example, stripes, tmp_path):
    done = example(
        "Classify, smooth and design a sample",
        MIN_AREA=0.1,
        TARGET_SE=0.02,
        smoothed_map=tmp_path / "map.tif",
        points_to_label=tmp_path / "points.gpkg",
    )
    assert_shows_the_stripes(done["smoothed_map"], stripes, 0.99)
    points = read_table(done["points_to_label"])
    # Olofsson's equation 13, at the default user's accuracy of 0.8.
    assert len(points) == pytest.approx(0.8 * 0.2 / 0.02**2, rel=0.25)
    assert np.sum(points.columns["weight"]) == pytest.approx(stripes.truth.size / 100, rel=0.01)
