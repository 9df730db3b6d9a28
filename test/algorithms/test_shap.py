import numpy as np
import pytest

from landlearn.core import load_model, read_table


@pytest.mark.parametrize("extension", ["gpkg", "csv"])
def test_base_plus_the_values_is_each_samples_probability(run, stripes, tmp_path, extension):
    files = {"SHAP": tmp_path / f"shap.{extension}", "REPORT": tmp_path / "report.html"}
    files["OUTPUT"] = tmp_path / "importance.csv"
    outcome = run("explainmodel", MODEL=stripes.model, SAMPLES=stripes.samples, **files)
    model, samples = load_model(stripes.model), read_table(stripes.samples)
    found = read_table(outcome["SHAP"])
    total = found.numbers("base") + sum(found.numbers(f"shap_{name}") for name in model.features)
    assert np.allclose(total, model.predict_proba(samples).max(axis=1), atol=1e-6)
    assert np.allclose(total, found.numbers("probability"), atol=1e-6)
    assert extension == "csv" or np.array_equal(found.positions(), samples.positions())
    assert "SHAP values by class" in files["REPORT"].read_text(encoding="utf-8")
    assert outcome.progress == sorted(outcome.progress)


def test_a_subset_is_stated_and_keeps_the_samples_ids(run, stripes, tmp_path):
    given = {"MODEL": stripes.model, "SAMPLES": stripes.samples, "SHAP_ROWS": 7}
    outcome = run("explainmodel", **given, SHAP=tmp_path / "shap.gpkg")
    found, samples = read_table(outcome["SHAP"]), read_table(stripes.samples)
    assert len(found) == 7 and "Set SHAP_ROWS to 0" in outcome.log
    assert np.array_equal(found.ids, samples.ids[found.columns["sample"] - 1])
