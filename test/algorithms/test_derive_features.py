"""Derived features from the toolbox."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer

from builders import read_raster, write_raster


def test_roles_by_number_give_a_named_and_styled_index(run, stripes, tmp_path):
    values = read_raster(stripes.image)
    given = {"RASTERS": [write_raster(tmp_path / "plain.tif", values)], "DERIVE": "ndvi"}
    with pytest.raises(QgsProcessingException, match=r"DERIVE: ndvi needs .* Set BAND_ROLES"):
        run("derivefeatures", **given, OUTPUT=tmp_path / "out.tif")
    done = run("derivefeatures", **given, BAND_ROLES="red=3; nir=4", OUTPUT=tmp_path / "out.tif")
    red, nir = values[2:].astype(float)
    np.testing.assert_allclose(read_raster(done["OUTPUT"])[0], (nir - red) / (nir + red), 1e-6)
    layer = QgsRasterLayer(done["OUTPUT"])
    assert "ndvi" in layer.bandName(1) and layer.renderer().type() == "singlebandpseudocolor"
