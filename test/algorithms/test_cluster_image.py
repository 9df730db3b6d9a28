import numpy as np
import pytest
from qgis.core import QgsProcessingException

from builders import read_raster


def test_predict_repeats_the_map_of_clusters(run, stripes, tmp_path):
    given = {"RASTERS": [stripes.image], "OUTPUT": tmp_path / "clusters.tif"}
    found = run("clusterimage", **given, CLUSTERS=3, DERIVE="ndvi", MODEL=tmp_path / "kmeans")
    codes = read_raster(found["OUTPUT"])
    assert found["CLUSTER_COUNT"] == 3 and found["EXPLAINED_VARIANCE"] > 0.9
    assert len(np.unique(10 * codes + stripes.truth)) == 3
    given["OUTPUT"] = tmp_path / "again.tif"
    assert (read_raster(run("predict", **given, MODEL=found["MODEL"])["OUTPUT"]) == codes).all()


def test_too_many_clusters_are_refused_with_the_limit(run, stripes, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"CLUSTERS is 5000.*2 to 255"):
        run("clusterimage", RASTERS=[stripes.image], CLUSTERS=5000, OUTPUT=tmp_path / "map.tif")
