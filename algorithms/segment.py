"""landlearn:segment"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import (
    Qgis,
    QgsFillSymbol,
    QgsProcessingOutputNumber,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
)

from .. import core
from ..core.runtime import options
from ..core.runtime.limits import MAX_SEGMENT_SIZE
from .framework import declare, shared
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, on_request

if TYPE_CHECKING:
    from .framework.run import Run


class Segment(Algorithm):
    """Divides an image into segments: connected groups of similar pixels.

    All bands count equally, whatever their units. A pixel that lacks one is in no segment. Choose
    a size below that of the smallest things to be mapped: a roof in several segments can be
    classified, but a segment that is half roof and half lawn cannot.

    Describe the segments with 'Object features', then train on that table. This needs the Python
    package scikit-image.
    """

    title = "Segment image"
    folder = Group.OBJECTS
    keywords = "segmentation, obia, geobia, object-based, superpixels, slic, felzenszwalb"

    @override
    def declare(self) -> list[Any]:
        method = declare.choice(
            "METHOD",
            "Method",
            "slic gives segments of similar sizes. felzenszwalb gives large ones in uniform areas "
            "and small ones where there is detail, and is slower.",
            options.SEGMENTERS,
        )
        size = declare.integer(
            "SIZE",
            "Typical size (pixels)",
            "The mean area of a segment: 100 is about 10 by 10 pixels.",
            options.SEGMENT_SIZE,
            4,
            MAX_SEGMENT_SIZE,
        )
        least = declare.integer(
            "MIN_SIZE",
            "Minimum size (pixels)",
            "A smaller segment joins its most similar neighbour, if it has one. By default, a "
            "quarter of the typical size.",
            None,
            1,
            MAX_SEGMENT_SIZE,
        )
        compactness = declare.number(
            "COMPACTNESS",
            "Compactness (for slic)",
            "Lower values follow fainter edges. Higher ones give squarer segments, and near 1 a "
            "grid.",
            options.SEGMENT_COMPACTNESS,
            0.001,
            100,
        )
        polygons = declare.vector_output(
            "POLYGONS",
            "Segment polygons",
            "A polygon a segment, with its segment_id.",
            Qgis.ProcessingSourceType.VectorPolygon,
        )
        return [
            *shared.rasters(for_learning=False),
            *advanced(shared.categorical_bands()),
            method,
            size,
            least,
            *advanced(compactness, shared.threads()),
            declare.raster_output(
                "OUTPUT", "Segments", "Ids from 1, with nodata 0, drawn as outlines."
            ),
            on_request(polygons),
            QgsProcessingOutputNumber("SEGMENT_COUNT", "Number of segments"),
            QgsProcessingOutputNumber("MEAN_SIZE", "Mean area of a segment, in pixels"),
        ]

    @override
    def work(self, run: Run) -> Results:
        segments = core.segment(
            run.stack(),
            run.path("OUTPUT"),
            polygons=run.is_requested("POLYGONS"),
            job=run.job.part(0, 0.9 if run.is_requested("POLYGONS") else 1),
            **run.options("METHOD", "SIZE", "MIN_SIZE", "COMPACTNESS"),
        )
        if segments.polygons is not None:
            run.write("POLYGONS", segments.polygons, _outlined)
        return {"SEGMENT_COUNT": segments.count, "MEAN_SIZE": segments.mean_size}


def _outlined(layer: QgsVectorLayer) -> None:
    properties = {"style": "no", "outline_color": "#ffe600", "outline_width": "0.2"}
    layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol.createSimple(properties)))
