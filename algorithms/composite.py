"""landlearn:composite"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import QgsProcessingOutputNumber

from .. import core
from .framework import declare, scenes, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, on_request, optional

if TYPE_CHECKING:
    from .framework.run import Run


class Composite(Algorithm):
    """Makes one cloud-free image, or statistics over time, from a folder of downloaded scenes.

    It reads Sentinel-2, Landsat and HLS products as they come, STAC items, and any rasters with
    dates in their names. Scale and offset are applied, clouds and their shadows are masked, and
    neighbouring tiles are merged. Bands get names such as red_median or ndvi_p90_q3.

    Use it to look at the imagery, to draw training features on it, or to take it elsewhere.
    'Classify image' and 'Predict map' take the scenes themselves, and need no such file.
    """

    title = "Composite scenes"
    folder = Group.SAMPLES
    keywords = (
        "time series, cloud-free, mosaic, median, percentile, medoid, best available pixel, "
        "harmonic, spectral-temporal metrics, sentinel-2, landsat, hls, stac"
    )

    @override
    def declare(self) -> list[Any]:
        grid = declare.raster(
            "GRID",
            "Align to the pixels of",
            "A raster whose CRS and pixels to use. By default they are those of most scenes.",
        )
        return [
            scenes.scenes(),
            *scenes.selection(),
            *scenes.compositing("median"),
            *advanced(scenes.target_day(), optional(grid)),
            *shared.map_area(),
            *advanced(scenes.scheduler(), shared.threads()),
            declare.raster_output(
                "OUTPUT",
                "Composite",
                "A named band for each band, statistic and period, shown in true or false colour "
                "where the bands allow. Products give reflectance from 0 to 1.",
            ),
            on_request(
                declare.raster_output(
                    "COUNT",
                    "Clear observations",
                    "How many observations of each pixel were clear, with a band for each period.",
                )
            ),
            shared.report(),
            QgsProcessingOutputNumber("OBSERVATION_COUNT", "Number of observations used"),
        ]

    @override
    def work(self, run: Run) -> Results:
        result = core.composite(
            run.scenes() or [],
            run.path("OUTPUT"),
            count=run.path("COUNT"),
            grid=run.raster("GRID"),
            **run.mask(),
            extent=run.extent("EXTENT"),
            job=run.job,
            **run.options("SCHEDULER"),
        )
        steps.report(run, result)
        return {
            "OBSERVATION_COUNT": len(result.observations),
            "UNMAPPED_SHARE": result.coverage.unmapped_share,
        }
