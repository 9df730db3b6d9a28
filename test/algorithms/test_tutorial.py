import re
import subprocess

import numpy as np
import pytest
from osgeo import gdal

from builders import ROOT
from landlearn.core import read_table
from landlearn.core.runtime.spatial import gdal_errors


def label_from(sample, class_map):
    """Stand in for the analyst, by taking another map as the truth."""
    with gdal_errors("labelling"), gdal.Open(class_map) as truth:
        codes, to_pixel = truth.ReadAsArray(), gdal.InvGeoTransform(truth.GetGeoTransform())
        with gdal.OpenEx(sample, gdal.OF_VECTOR | gdal.OF_UPDATE) as dataset:
            layer = dataset.GetLayer(0)
            for point in list(layer):
                column, row = gdal.ApplyGeoTransform(to_pixel, point["x"], point["y"])
                point["reference"] = str(codes[int(row), int(column)])
                layer.SetFeature(point)
    return codes


def test_the_tutorials_commands_lead_from_imagery_to_areas(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    variables, *before, last = re.findall(r"```sh\n(.*?)```", text, re.S)

    def run(*blocks):
        script = "".join([variables, *blocks])
        done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    out = tmp_path / "build" / "tutorial"
    run(*before)
    truth = label_from(str(out / "validation.gpkg"), str(out / "first.tif"))
    run(last)
    areas = read_table(out / "areas.csv")
    true_hectares = np.bincount(truth.ravel())[1:] / 100
    assert areas.numbers("area_ha").sum() == pytest.approx(true_hectares.sum(), rel=0.002)
    assert (abs(areas.numbers("area_ha") - true_hectares) < 2 * areas.numbers("area_ci")).all()
    assert len(list(out.glob("*.html"))) == 4
