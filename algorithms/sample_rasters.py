"""landlearn:samplerasters"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run


class SampleRasters(Algorithm):
    """Reads every band under labelled points, lines or polygons, or under a raster of classes.

    The output has a point for each pixel, with its class, its group (the feature, patch or tile
    that it came from) and a field for each band. It is the input of the training algorithms. If the
    labels lie in clumps, src_clump numbers those, and cross-validation holds them out whole.

    A polygon takes the pixels whose centres it covers, or the pixel it lies in if it covers none.
    A line takes every pixel that it touches. A pixel claimed by two classes is dropped. Missing
    band values are written as NULL.
    """

    title = "Sample rasters"
    folder = Group.SAMPLES
    keywords = "extract, training, signature, pixel values, roi"

    @override
    def declare(self) -> list[Any]:
        return [
            *shared.rasters(beside_scenes=True),
            optional(shared.training()),
            optional(shared.class_field("TRAINING")),
            optional(
                declare.raster(
                    "LABEL_RASTER",
                    "Label raster (instead of features)",
                    "A raster of whole-number classes, with nodata where there is no label. "
                    "Separate patches are each a group. Where labels cover an area, the groups are "
                    "square tiles, sized by how far the map lies from the labels.",
                )
            ),
            shared.max_per_class(),
            *shared.made_features(),
            *advanced(
                shared.categorical_bands(),
                shared.group_field("TRAINING"),
                optional(
                    declare.field(
                        "KEEP_FIELDS",
                        "Fields to keep",
                        "Other attributes to copy. Their names get the prefix src_, which keeps "
                        "them from being taken as features.",
                        "TRAINING",
                        several=True,
                    )
                ),
                shared.ignore_classes(),
            ),
            *shared.seed_and_threads(),
            declare.vector_output(
                "OUTPUT",
                "Samples",
                "A point for each sampled pixel. Shapefiles cannot hold long band names.",
                Qgis.ProcessingSourceType.VectorPoint,
            ),
        ]

    @override
    def work(self, run: Run) -> Results:
        samples = core.sample_rasters(
            run.stack(derive=True),
            run.table("TRAINING"),
            label_raster=run.raster("LABEL_RASTER"),
            job=run.job.part(0, 0.9),
            **run.options(*steps.SAMPLING, "KEEP_FIELDS"),
        )
        run.write("OUTPUT", samples, steps.class_style(run, samples))
        return {}
