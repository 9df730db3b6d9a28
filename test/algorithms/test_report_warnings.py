"""A report starts with the warnings of its run, and the log sums up."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException

from builders import box, read_raster, scene, write_raster, write_vector
from landlearn import core

QUICK = {"HYPERPARAMETERS": "trees=5", "FOLDS": 2}


def cautions(path):
    """The list that opens the summary."""
    page = Path(path).read_text(encoding="utf-8")
    opening = re.search(r'Summary</h2>\s*<div class="warning cautions">(.*?)</div>', page, re.S)
    items = re.findall("<li>(.*?)</li>", opening[1]) if opening else []
    return [html.unescape(item) for item in items]


@pytest.fixture
def gappy(tmp_path):
    """A band lacks one class, another class has a single polygon, and a polygon lies outside."""
    image, _, _ = scene(tmp_path, labels=("a", "b", "c", "d"))
    values = read_raster(image)
    values[3, :, :12] = 0
    names = "<script>", "forest", "water"
    places = [(3 + 12 * stripe, row, names[stripe]) for stripe in range(3) for row in (1, 11, 21)]
    places += [(39, 1, "sand"), (900, 1, "water")]
    boxes, labels = [box(x, y, 6, 6) for x, y, _ in places], [name for *_, name in places]
    return {
        "RASTERS": [write_raster(tmp_path / "gappy.tif", values, nodata=0)],
        "TRAINING": write_vector(tmp_path / "labels.gpkg", boxes, cover=labels),
        "CLASS_FIELD": "cover",
        "OUTPUT": tmp_path / "map.tif",
        "REPORT": tmp_path / "report.html",
    }


@pytest.mark.parametrize("selection", ["none", "cfs"])
def test_the_summary_starts_with_the_warnings_by_seriousness(run, gappy, selection, tmp_path):
    done = run("classifyimage", **gappy, **QUICK, SELECTION=selection, MODEL=tmp_path / "m")
    found = cautions(done["REPORT"])
    phrases = ["'<script>' has no usable", "not assessable", "Dropped 108", "1 feature outside"]
    if selection == "none":
        phrases.insert(1, "25% of the area is left blank")
        assert "(EXCLUDE_BANDS) or with MISSING=impute" in found[1]
    assert [phrase for text in found for phrase in phrases if phrase in text] == phrases
    assert all(done.log.count(text) == 1 for text in found)
    page = Path(done["REPORT"]).read_text(encoding="utf-8")
    assert "<script>" not in page
    assert page.count("Trained on but not assessable") == 1
    assert re.search(r"Class field</dt>\s*<dd>cover<", page)
    assert core.load_model(done["MODEL"]).target == "class"


def test_a_class_that_is_not_on_the_map_is_named(run, stripes, tmp_path):
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 24, 40)], id=[1])
    outputs = {"OUTPUT": tmp_path / "map.tif", "REPORT": tmp_path / "report.html"}
    done = run("classifyimage", **stripes.sampling, **QUICK, **outputs, MASK=mask)
    assert [text.split(".")[0] for text in cautions(done["REPORT"])] == [
        "Trained, but nowhere on the map: 'water'"
    ]
    assert not cautions(run("classifyimage", **stripes.sampling, **QUICK, **outputs)["REPORT"])


def test_other_reports_hold_the_warnings_of_their_runs(run, stripes, tmp_path):
    samples = {"SAMPLES": stripes.samples}
    for algorithm, given in {
        "trainclassifier": {**samples, **QUICK, "MODEL": tmp_path / "m"},
        "exploresamples": samples,
        "explainmodel": {**samples, "MODEL": stripes.model, "REPEATS": 1},
        "reducedimensions": {"RASTERS": [stripes.image], "OUTPUT": tmp_path / "pca.tif"},
    }.items():
        done = run(algorithm, **given, REPORT=tmp_path / f"{algorithm}.html", TYPO=1)
        assert "no such parameter: TYPO" in cautions(done["REPORT"])[0]


def test_a_script_gets_the_same_list(gappy):
    warnings = []
    job = core.Job(warn=warnings.append)
    table = core.sample_rasters(gappy["RASTERS"], gappy["TRAINING"], "cover", job=job)
    training = core.train(table, "naive_bayes", job=job)
    core.predict(training.model, gappy["RASTERS"], gappy["OUTPUT"], job=job)
    core.write_report(training, gappy["REPORT"], warnings=warnings)
    assert sorted(cautions(gappy["REPORT"])) == sorted(set(warnings))


def test_the_log_does_not_grow_with_the_bands(run, stripes, tmp_path):
    planes = np.tile(read_raster(stripes.image), (10, 1, 1))
    lengths = []
    for count in 4, 40:
        image = write_raster(tmp_path / "a.tif", planes[:count], [f"a{n}" for n in range(count)])
        outputs = {"OUTPUT": tmp_path / "map.tif", "MODEL": tmp_path / "m"}
        done = run("classifyimage", **stripes.sampling | {"RASTERS": [image]}, **QUICK, **outputs)
        lines = done.log.splitlines()
        assert len(set(lines)) == len(lines)
        lengths.append(len(lines))
    assert lengths[0] == lengths[1]
    other = write_raster(tmp_path / "b.tif", planes, [f"b{n}" for n in range(40)])
    given = {"MODEL": done["MODEL"], "RASTERS": [other], "OUTPUT": tmp_path / "other.tif"}
    for pairing in {"RENAME": "a=b"}, {"BAND_MATCHING": "position"}:
        log = run("predict", **given, **pairing).log
        assert re.search(r"other names: a0 = b0 \(band 1 of 'b'\), .* and 28 more\.", log)
        assert len(log.splitlines()) < 10


def test_predictions_as_features_need_insisting_and_head_the_report(run, stripes, tmp_path):
    given = stripes.sampling | {"RASTERS": [stripes.image, stripes.probability]}
    outputs = {"OUTPUT": tmp_path / "map.tif", "REPORT": tmp_path / "report.html"}
    with pytest.raises(QgsProcessingException, match="set ALLOW_PREDICTIONS=true"):
        run("classifyimage", **given, **QUICK, **outputs)
    assert not list(tmp_path.iterdir())
    done = run("classifyimage", **given, **QUICK, **outputs, ALLOW_PREDICTIONS=True)
    assert ["own predictions" in text for text in cautions(done["REPORT"])] == [True]


def test_lost_samples_come_before_notes_on_files(gappy):
    table = core.sample_rasters(gappy["RASTERS"], gappy["TRAINING"], "cover")
    warnings = [
        "No CRS is set for 'dem', so that of the others is assumed.",
        "Skipped in 'plots': 9 features outside the rasters.",
        "The layer lacks 9 points of those drawn. That biases the estimates unless it was random.",
    ]
    core.write_report(core.train(table, "naive_bayes"), gappy["REPORT"], warnings=warnings)
    assert [text for text in cautions(gappy["REPORT"]) if text in warnings] == warnings[::-1]
