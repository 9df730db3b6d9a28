from pathlib import Path


def test_predict_reports_only_when_asked(run, stripes, tmp_path):
    given = {"MODEL": stripes.model, "RASTERS": [stripes.image], "PROBABILITY": tmp_path / "p.tif"}
    assert not run("predict", **given).results.get("REPORT")
    html = Path(run("predict", **given, REPORT=tmp_path / "r.html")["REPORT"]).read_text("utf-8")
    assert html.count("<img ") == 3 and html.count("<td>480</td>") == 3


def test_classify_image_reports_the_smoothed_map(run, stripes, tmp_path):
    files = {"OUTPUT": tmp_path / "map.tif", "REPORT": tmp_path / "report.html"}
    run("classifyimage", **stripes.sampling, CLASSIFIER="naive_bayes", **files)
    html = files["REPORT"].read_text("utf-8")
    assert html.count("<img ") == 3 and "the classifier before smoothing" in html
