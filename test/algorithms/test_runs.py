"""Each algorithm's results: alone, in the background, in a model, and cancelled."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingOutputLayerDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEventLoop, QTimer

from builders import NORTH, UTM, WEST, box, point, read_raster, write_raster, write_vector
from landlearn.algorithms import ALGORITHMS
from landlearn.core import load_model, read_table

NAMES = [algorithm().name() for algorithm in ALGORITHMS]
FEW_TREES = {"HYPERPARAMETERS": "trees=10", "FOLDS": 2}
QUICK_RFE = {"SIZES": "2", "REPEATS": 1, **FEW_TREES}


@pytest.fixture(scope="module")
def coded(stripes, tmp_path_factory):
    """The true map of the stripes, and labelled points on it."""
    folder, columns = tmp_path_factory.mktemp("coded"), range(0, 36, 3)
    labels = stripes.truth[0, columns].tolist()
    return (
        write_raster(folder / "map.tif", stripes.truth.astype(np.uint8)),
        write_vector(folder / "points.gpkg", [point(at, 0) for at in columns], reference=labels),
    )


@pytest.fixture
def quick(stripes, coded, tmp_path):
    """Parameters for a short run of each algorithm, with its outputs in `tmp_path / "out"`."""
    out = tmp_path / "out"
    trained = {"MODEL": out / "model.landlearn", "REPORT": out / "report.html"}
    table = {"SAMPLES": stripes.samples, **trained}
    maps = {name: out / f"{name}.tif" for name in ("OUTPUT", "PROBABILITY", "UNCERTAINTY")}
    return {
        "classifyimage": {**stripes.sampling, **FEW_TREES, **trained, **maps},
        "samplerasters": {**stripes.sampling, "OUTPUT": out / "samples.gpkg"},
        "trainrandomforest": {**table, "TREES": 10, "TEST_SAMPLES": stripes.samples},
        "trainsvm": {**table, "COST": 2, "GAMMA": 0.5},
        "exploresamples": {"SAMPLES": stripes.samples, "REPORT": out / "report.html"},
        "selectfeatures": {**table, **QUICK_RFE, "OUTPUT": out / "ranking.csv"},
        "predict": {
            "MODEL": stripes.model,
            "RASTERS": [stripes.image],
            **maps,
            "REPORT": trained["REPORT"],
        },
        "trainclassifier": {**table, "CLASSIFIER": "knn", "REDUCTION": "pca_lda"},
        "trainregressor": {**table, **FEW_TREES, "TARGET_FIELD": "nir"},
        "composite": {
            "SCENES": [
                shutil.copy(stripes.image, Path(stripes.image).with_name("scene_20250615.tif"))
            ],
            "OUTPUT": maps["OUTPUT"],
            "COUNT": out / "count.tif",
            "REPORT": trained["REPORT"],
        },
        "matchradiometry": {
            "RASTERS": [stripes.image],
            "REFERENCE": [stripes.image],
            "OUTPUT": maps["OUTPUT"],
            "REPORT": trained["REPORT"],
        },
        "derivefeatures": {
            "RASTERS": [stripes.image],
            "DERIVE": "ndvi; nir_entropy5",
            "OUTPUT": maps["OUTPUT"],
        },
        "clusterimage": {"RASTERS": [stripes.image], "OUTPUT": maps["OUTPUT"], **trained},
        "reducedimensions": {
            "RASTERS": [stripes.image],
            "OUTPUT": maps["OUTPUT"],
            "REPORT": trained["REPORT"],
        },
        "compareclassifiers": {
            **table,
            "CLASSIFIERS": ["knn", "cart"],
            "METHODS": ["none", "cfs"],
            "OUTPUT": out / "comparison.xlsx",
        },
        "explainmodel": {
            **table,
            "MODEL": stripes.model,
            "OUTPUT": out / "importance.csv",
            "SHAP": out / "shap.csv",
        },
        "applicability": {
            "MODEL": stripes.model,
            "SAMPLES": stripes.samples,
            "RASTERS": [stripes.image],
            "OUTPUT": maps["OUTPUT"],
            "DISSIMILARITY": out / "dissimilarity.tif",
        },
        "suggestsamples": {
            "PROBABILITY": write_raster(
                Path(stripes.image).with_name("ties.tif"), np.full((2, 30, 30), 50, np.uint8)
            ),
            "OUTPUT": out / "points.gpkg",
        },
        "detectchange": {
            "BEFORE": stripes.probability,
            "AFTER": stripes.probability,
            "MIN_AREA": 0.1,
            "OUTPUT": maps["OUTPUT"],
            "CHANGED": out / "changed.tif",
            "MATRIX": out / "matrix.csv",
            "REPORT": trained["REPORT"],
        },
        "smoothmap": {"MAP": stripes.map, "MIN_AREA": 0.1, "OUTPUT": maps["OUTPUT"]},
        "segment": {
            "RASTERS": [stripes.image],
            "OUTPUT": maps["OUTPUT"],
            "POLYGONS": out / "segments.gpkg",
        },
        "mergeclasses": {
            "PROBABILITY": stripes.probability,
            "RULES": "land = crop, forest",
            "CORRECTIONS": stripes.training,
            "CLASS_FIELD": "class",
            "OUTPUT": maps["OUTPUT"],
            "OUTPUT_PROBABILITY": maps["PROBABILITY"],
        },
        "classareas": {
            "MAP": stripes.map,
            "ZONES": stripes.training,
            "OUTPUT": out / "areas.csv",
            "REPORT": trained["REPORT"],
        },
        "splitsamples": {
            "SAMPLES": stripes.samples,
            "OUTPUT_TRAIN": out / "train.gpkg",
            "OUTPUT_TEST": out / "test.csv",
        },
        "objectfeatures": {
            **stripes.sampling,
            "ZONES": stripes.training,
            "OUTPUT": out / "objects.gpkg",
        },
        "designsample": {"MAP": coded[0], "OUTPUT": out / "design.gpkg"},
        "assessaccuracy": {
            "MAP": coded[0],
            "REFERENCE": coded[1],
            "DESIGN": "stratified",
            "OUTPUT": out / "accuracy.csv",
            "MATRIX": out / "matrix.csv",
            "REPORT": trained["REPORT"],
        },
        "predictfeatures": {
            "MODEL": stripes.model,
            "INPUT": stripes.samples,
            "OUTPUT": out / "predicted.gpkg",
            "GRID": stripes.image,
            "MAP": out / "painted.tif",
        },
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_run_gives_its_files_and_results_with_rising_progress(qgis, run, quick, stripes, name):
    done = run(name, **quick[name])
    declared = qgis.processingRegistry().algorithmById(f"landlearn:{name}").outputDefinitions()
    # DISAGREEMENT needs a reference map in place of the points.
    assert set(done.results) == {output.name() for output in declared} - {"DISAGREEMENT"}
    for key, path in quick[name].items():
        if isinstance(path, Path):
            assert done[key] == str(path) and path.stat().st_size
    assert done.progress == sorted(done.progress)
    assert done.progress[0] < 100 == done.progress[-1]
    if "CV_ACCURACY" in done.results:
        assert done["CV_ACCURACY"] == 1
        assert load_model(done["MODEL"]).legend.names == ["crop", "forest", "water"]
    if "PROBABILITY" in done.results:
        assert (read_raster(done["OUTPUT"])[0] == stripes.truth).all()
        assert (read_raster(done["PROBABILITY"]).argmax(axis=0) + 1 == stripes.truth).all()
        assert done["UNMAPPED_SHARE"] == 0
    if name == "trainrandomforest":
        assert done["TEST_ACCURACY"] == 1 and done["OOB_ERROR"] < 0.01


@pytest.mark.parametrize("percent", [1, 60])
@pytest.mark.parametrize("name", NAMES)
def test_cancelling_writes_nothing(run, quick, tmp_path, name, percent):
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run(name, cancel_at=percent, **quick[name])
    assert not list(tmp_path.iterdir())


def test_the_log_gives_the_settings_and_any_misspelt_parameter(run, quick):
    log = run("trainsvm", **quick["trainsvm"], KERNAL="linear").log
    assert "no such parameter: KERNAL" in log
    assert "KERNEL=rbf, COST=2.0, GAMMA=0.5" in log


def test_progress_starts_again_on_a_feedback_that_was_used(qgis, stripes):
    feedback, percents = QgsProcessingFeedback(), []
    feedback.setProgress(100)
    feedback.progressChanged.connect(percents.append)
    algorithm = qgis.processingRegistry().algorithmById("landlearn:samplerasters")
    algorithm.run({**stripes.sampling, "OUTPUT": "memory:"}, QgsProcessingContext(), feedback)
    assert percents[0] < 50 and percents[-1] == 100


def test_a_label_raster_gives_a_group_a_patch(run, stripes, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", (stripes.truth - 1).astype(np.uint8))
    done = run(
        "samplerasters",
        RASTERS=[stripes.image],
        LABEL_RASTER=labels,
        MAX_PER_CLASS=7,
        OUTPUT=tmp_path / "samples.gpkg",
    )
    columns = read_table(done["OUTPUT"]).columns
    assert np.bincount(columns["class"]).tolist() == [7, 7, 7]
    assert len(set(columns["group_id"])) == 3


@pytest.mark.parametrize("kind", ["polygons", "raster"])
def test_a_mask_and_an_extent_limit_the_map(run, stripes, tmp_path, kind):
    inside = np.zeros(stripes.truth.shape, np.uint8)
    inside[2:7, 10:15] = 1
    masks = {
        "polygons": write_vector(tmp_path / "mask.gpkg", [box(10, 2, 5, 5)]),
        "raster": write_raster(tmp_path / "inside.tif", inside),
    }
    done = run(
        "predict",
        MODEL=stripes.model,
        RASTERS=[stripes.image],
        MASK=masks[kind],
        EXTENT=f"{WEST},{WEST + 200},{NORTH - 100},{NORTH} [{UTM}]",
        OUTPUT=tmp_path / "map.tif",
    )
    expected = np.where(inside, stripes.truth, 255)[:10, :20]
    assert read_raster(done["OUTPUT"])[0].tolist() == expected.tolist()


def in_background(qgis, name, parameters, context, cancel=False):
    """Run as the desktop's dialog does, and give whether it succeeded, the results and the log."""
    feedback, loop, ended = QgsProcessingFeedback(), QEventLoop(), []
    algorithm = qgis.processingRegistry().algorithmById(f"landlearn:{name}")
    task = QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback)
    task.executed.connect(lambda *outcome: (ended.extend(outcome), loop.quit()))
    if cancel:
        feedback.progressChanged.connect(feedback.cancel)
    qgis.taskManager().addTask(task)
    QTimer.singleShot(60_000, loop.quit)
    loop.exec()
    return *ended, feedback.textLog()


def test_tasks_run_in_the_background_on_project_layers(qgis, project, stripes, tmp_path):
    image, training = QgsRasterLayer(stripes.image, "image"), QgsVectorLayer(stripes.training, "t")
    project.addMapLayers([image, training])
    context = QgsProcessingContext()
    context.setProject(project)
    given = {"RASTERS": [image.id()], "TRAINING": training.id(), "CLASS_FIELD": "class"}
    output = {"OUTPUT": QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)}

    succeeded, results, log = in_background(qgis, "samplerasters", given | output, context)
    assert succeeded, log
    assert context.getMapLayer(results["OUTPUT"]).featureCount() == 12 * 36

    succeeded, results, log = in_background(
        qgis, "classifyimage", given | output | FEW_TREES, context
    )
    assert succeeded, log
    assert (read_raster(results["OUTPUT"])[0] == stripes.truth).all()

    given["OUTPUT"] = str(tmp_path / "map.tif")
    succeeded, _, log = in_background(qgis, "classifyimage", given, context, cancel=True)
    assert not succeeded and "Cancelled" in log
    assert not list(tmp_path.iterdir())


def chain(**steps):
    """A model of these algorithms. A tuple stands for another step's result."""
    model, source = QgsProcessingModelAlgorithm("chain"), QgsProcessingModelChildParameterSource
    for name, parameters in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"landlearn:{name}")
        child.setChildId(name)
        for key, value in parameters.items():
            is_link = isinstance(value, tuple)
            made = source.fromChildOutput(*value) if is_link else source.fromStaticValue(value)
            child.addParameterSources(key, [made])
        if name == "predict":
            output = QgsProcessingModelOutput("map")
            output.setChildId(name)
            output.setChildOutputName("OUTPUT")
            child.setModelOutputs({"map": output})
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    return model


@pytest.mark.parametrize("trainer", ["selectfeatures", "trainsvm"])
def test_steps_link_up_in_a_model(run, stripes, tmp_path, trainer):
    samples = {"SAMPLES": ("samplerasters", "OUTPUT")}
    model = chain(
        samplerasters=stripes.sampling,
        selectfeatures={**samples, **QUICK_RFE},
        trainsvm={**samples, "FEATURES": ("selectfeatures", "SELECTED"), "COST": 1, "GAMMA": 1},
        predict={"MODEL": (trainer, "MODEL"), "RASTERS": [stripes.image]},
    )
    (output,) = (each.name() for each in model.destinationParameterDefinitions())
    done = run(model, **{output: tmp_path / "map.tif"})
    assert (read_raster(done[output])[0] == stripes.truth).all()
    steps = done["CHILD_RESULTS"]
    selected = steps["selectfeatures"]["SELECTED"].split(";")
    assert len(selected) == 2
    assert sorted(load_model(steps[trainer]["MODEL"]).features) == sorted(selected)


def test_a_bad_choice_in_a_model_is_not_read_as_the_default(run, stripes):
    model = chain(trainsvm={"SAMPLES": stripes.samples, "KERNEL": "cubic"})
    with pytest.raises(QgsProcessingException, match="KERNEL"):
        run(model)
