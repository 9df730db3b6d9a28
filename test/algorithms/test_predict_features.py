import numpy as np
import pytest
from qgis.core import QgsProcessingException

from builders import box, read_raster, write_vector
from landlearn.core import load_model
from landlearn.core.rasters.classmap import stored_legend
from landlearn.core.rasters.source import Source


@pytest.fixture
def parcels(stripes, tmp_path):
    """A parcel on each stripe, with the values under it; the second lacks one."""
    values = read_raster(stripes.image)[:, 0, [0, 12, 24]].astype(float).tolist()
    values[0][1] = None
    columns = dict(zip(("blue", "green", "red", "nir"), values, strict=True))
    return write_vector(tmp_path / "p.gpkg", [box(12 * n, 2, 12, 5) for n in range(3)], **columns)


def test_predicted_polygons_are_painted_with_the_models_legend(run, stripes, parcels, tmp_path):
    given = {"MODEL": stripes.model, "INPUT": parcels, "OUTPUT": "memory:"}
    done = run("predictfeatures", **given, GRID=stripes.image, MAP=tmp_path / "map.tif")
    expected = np.full(stripes.truth.shape, 255)
    expected[2:7, :12], expected[2:7, 24:] = 1, 3
    assert np.array_equal(read_raster(done["MAP"])[0], expected)
    assert stored_legend(Source(done["MAP"])) == load_model(stripes.model).legend
    with pytest.raises(QgsProcessingException, match="Set GRID"):
        run("predictfeatures", **given, MAP=tmp_path / "other.tif")


def test_a_regressors_values_are_painted(run, stripes, parcels, tmp_path):
    trained = {"SAMPLES": stripes.samples, "TARGET_FIELD": "nir", "REGRESSOR": "linear"}
    model = run("trainregressor", **trained, MODEL=tmp_path / "m")["MODEL"]
    painted = {"GRID": stripes.image, "MAP": tmp_path / "map.tif"}
    done = run("predictfeatures", MODEL=model, INPUT=parcels, OUTPUT="memory:", **painted)
    first = next(done.context.getMapLayer(done["OUTPUT"]).getFeatures())["predicted"]
    values = read_raster(done["MAP"])[0]
    assert (values[2:7, :12] == first).all()
    assert np.isnan(values).sum() == values.size - 120
