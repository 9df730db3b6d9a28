"""The weights of capped samples last through saved tables."""

import numpy as np
import pytest

from builders import read_raster, write_raster


@pytest.mark.parametrize("suffix", ["gpkg", "csv", "shp"])
def test_a_saved_and_split_table_keeps_the_class_shares(run, tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = np.kron(1 + (rng.random((40, 40)) < 0.1), np.ones((3, 3))).astype(np.uint8)
    bands = (0.7 * labels + rng.normal(size=(2, 120, 120))).astype(np.float32)
    image = write_raster(tmp_path / "image.tif", bands, ["red", "nir"])
    table = run(
        "samplerasters",
        RASTERS=[image],
        LABEL_RASTER=write_raster(tmp_path / "labels.tif", labels),
        MAX_PER_CLASS=1000,
        OUTPUT=tmp_path / f"samples.{suffix}",
    )["OUTPUT"]
    parts = {f"OUTPUT_{name}": tmp_path / f"{name.lower()}.{suffix}" for name in ("TRAIN", "TEST")}
    parts = run("splitsamples", SAMPLES=table, **parts)
    trained = run(
        "trainrandomforest",
        SAMPLES=parts["OUTPUT_TRAIN"],
        TEST_SAMPLES=parts["OUTPUT_TEST"],
        TREES=30,
        MODEL=tmp_path / "forest",
        REPORT=tmp_path / "report.html",
    )
    mapped = run("predict", MODEL=trained["MODEL"], RASTERS=[image], OUTPUT=tmp_path / "map.tif")
    accuracy = (read_raster(mapped["OUTPUT"])[0] == labels).mean()
    assert accuracy > 0.85  # even classes give 0.66
    assert trained["CV_ACCURACY"] == pytest.approx(accuracy, abs=0.04)
    assert trained["TEST_ACCURACY"] == pytest.approx(accuracy, abs=0.06)
    assert "labelled pixels" in (tmp_path / "report.html").read_text(encoding="utf-8")
