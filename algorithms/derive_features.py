"""landlearn:derivefeatures"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from .framework import declare, derived, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced

if TYPE_CHECKING:
    from .framework.run import Run


class DeriveFeatures(Algorithm):
    """Computes spectral indices, window statistics, texture and terrain from rasters.

    Each feature becomes a named band. Windows use the pixels that have a value, so gaps and edges
    do not spread. Slope and aspect follow true distances and true north, in any CRS.

    Use it to look at features, or to take them elsewhere. To classify with them, list them in
    'Classify image' or 'Sample rasters', so that the model computes them again on any image.
    """

    title = "Derive features"
    folder = Group.SAMPLES
    keywords = "ndvi, evi, index, tasseled cap, focal, texture, glcm, haralick, slope, aspect, tpi"

    @override
    def declare(self) -> list[Any]:
        derive = derived.derive()
        derive.setFlags(derive.flags() & ~Qgis.ProcessingParameterFlag.Optional)
        return [
            *shared.rasters(),
            *advanced(shared.categorical_bands()),
            derive,
            derived.band_roles(),
            *shared.map_area(),
            *advanced(shared.threads()),
            declare.raster_output(
                "OUTPUT", "Derived features", "A named Float32 band a feature; the first is shown."
            ),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.derive_features(
            run.stack(),
            run.path("OUTPUT"),
            run["DERIVE"],
            **run.mask(),
            extent=run.extent("EXTENT"),
            job=run.job,
            **run.options("BAND_ROLES"),
        )
        return {"UNMAPPED_SHARE": result.coverage.unmapped_share}
