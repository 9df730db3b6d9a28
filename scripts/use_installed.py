"""Map the example in the current folder with an installed Landlearn. Run by test-install."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from osgeo import gdal

from landlearn import core

assert Path(core.__file__).is_relative_to(sys.prefix), core.__file__
assert not any(map(find_spec, ("qgis", "xgboost", "skimage", "numba", "distributed")))
for name in core.__all__:
    getattr(core, name)  # each is imported on first use

table = core.sample_rasters("sentinel2.tif", "training.geojson", "class", max_per_class=200)
selection = core.select_features(
    table, "rfe", core.Method("random_forest", "trees=30"), sizes="4", repeats=1, folds=3
)
core.save_model(selection.model, "model.landlearn")
core.write_report(selection, "report.html")
core.predict(core.load_model("model.landlearn"), "sentinel2.tif", "map.tif")

gdal.UseExceptions()
accuracy = selection.training.cv_accuracy
assert accuracy > 0.85, accuracy
assert np.unique(gdal.Open("map.tif").ReadAsArray()).tolist() == [1, 2, 3, 4, 5, 6]
assert "marsh" in Path("report.html").read_text(encoding="utf-8")
print(f"Mapped with GDAL {gdal.__version__} and NumPy {np.__version__}: {accuracy:.1%} accurate")
