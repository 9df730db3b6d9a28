import re
import runpy

import numpy as np

from builders import ROOT, read_raster


def test_the_python_example_of_the_manual_makes_a_map(tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path("example.py")["training"].cv_accuracy > 0.9
    assert np.unique(read_raster("map.tif")).tolist() == [1, 2, 3, 4, 5, 6]
    assert len(read_raster("probability.tif")) == 6
    assert "marsh" in (tmp_path / "report.html").read_text(encoding="utf-8")
