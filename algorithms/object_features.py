"""landlearn:objectfeatures"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis

from .. import core
from ..core.runtime import options
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import Parameter, advanced, optional

if TYPE_CHECKING:
    from .framework.run import Run

_POLYGONS = Qgis.ProcessingSourceType.VectorPolygon


class ObjectFeatures(Algorithm):
    """Describes segments or polygons by the rasters under them, their shape and their neighbours.

    The output has a polygon for each object, and a field such as red_mean for each band and
    statistic. With training features it also has a class, and is the input of the training
    algorithms and then of 'Predict features'.

    An object takes the pixels whose centres it covers, or the pixel it lies in if it covers none.
    Zones may overlap. Missing pixels are left out, and an object with no others gets NULL.

    Given a model, only the features that it uses are computed.
    """

    title = "Object features"
    folder = Group.OBJECTS
    keywords = "zonal statistics, obia, segments, parcels, shape, texture, glcm, ndvi"

    @override
    def declare(self) -> list[Any]:
        model = optional(declare.prefilled(shared.model(), None))
        model.setHelp(
            "A model trained on objects. Only its features are computed, with its grey levels, "
            "whatever the choice of statistics, shape, texture and context."
        )
        return [
            *shared.rasters(),
            *advanced(shared.categorical_bands()),
            optional(
                declare.raster(
                    "SEGMENTS",
                    "Segments",
                    "A raster of whole-number ids, such as the output of 'Segment image'.",
                )
            ),
            optional(
                declare.features(
                    "ZONES",
                    "Zones (instead of segments)",
                    "Polygons in any CRS, such as parcels or stands. Their segment_id is their "
                    "own, else their key, else their place in the layer.",
                    _POLYGONS,
                )
            ),
            *_features(),
            optional(shared.training()),
            optional(shared.class_field("TRAINING")),
            model,
            *advanced(*_rare_options(), shared.threads()),
            declare.vector_output(
                "OUTPUT",
                "Objects",
                "A polygon for each object. Shapefiles cannot hold the long field names.",
                _POLYGONS,
            ),
        ]

    @override
    def work(self, run: Run) -> Results:
        model = run["MODEL"] and core.load_model(run["MODEL"], run.job)
        objects = core.object_features(
            run.stack(model and model.recipe),
            run.raster("SEGMENTS"),
            zones=run.table("ZONES"),
            training=run.table("TRAINING"),
            model=model,
            job=run.job.part(0, 0.9),
            **run.options("STATISTICS", "RED", "GREEN", "NIR", "SHAPE", "TEXTURE", "GREY_STEP"),
            **run.options("CONTEXT", "KEEP_FIELDS", "BAND_MATCHING", "RENAME"),
            **run.options("CLASS_FIELD", "GROUP_FIELD", "IGNORE_CLASSES", "MIN_OVERLAP"),
        )
        run.write("OUTPUT", objects, steps.class_style(run, objects))
        return {}


def _features() -> list[Parameter]:
    band = "Its name, or its number among the bands of the rasters."
    return [
        declare.choice(
            "STATISTICS",
            "Statistics",
            "What to compute for each band and index. The variance divides by the number of "
            "pixels. cv is the standard deviation over the size of the mean, and 0 at a mean of 0.",
            options.OBJECT_STATISTICS,
            list(options.OBJECT_STATISTICS),
            several=True,
        ),
        declare.text("RED", "Red band, for NDVI", band),
        declare.text("GREEN", "Green band, for NDWI", band),
        declare.text("NIR", "Near-infrared band, for NDVI and NDWI", band),
        declare.boolean(
            "SHAPE",
            "Shape",
            "Area in pixels, perimeter in pixel edges, compactness against a circle and a square, "
            "and the fractal dimension, which is held to 6 for a single pixel.",
            True,
        ),
        declare.boolean(
            "TEXTURE",
            "Texture",
            "Grey-level co-occurrence contrast, homogeneity and entropy. A field such as "
            "red_contrast_8 ends in the width of a grey level.",
        ),
        declare.boolean(
            "CONTEXT",
            "Context",
            "The number of neighbours, and for each band the mean of their means. An object "
            "without neighbours takes its own mean.",
        ),
    ]


def _rare_options() -> list[Parameter]:
    step = declare.number(
        "GREY_STEP",
        "Width of a grey level",
        "For the texture of bands, in their units. By default: 8 for bytes, and otherwise the "
        "power of two that gives about 32 levels. Indices always take 1/16.",
        None,
    )
    return [
        declare.precise(step),
        declare.number(
            "MIN_OVERLAP",
            "Overlap needed for a label",
            "Training polygons label an object if they cover this share of it, or if one has this "
            "share inside it. An object that two classes contest stays unlabelled.",
            0.5,
            0,
            1,
        ),
        shared.group_field("TRAINING"),
        shared.ignore_classes(),
        optional(
            declare.field(
                "KEEP_FIELDS",
                "Fields of the zones to keep",
                "Attributes to copy. Their names get the prefix src_, which keeps them from being "
                "taken as features.",
                "ZONES",
                several=True,
            )
        ),
        declare.choice(
            "BAND_MATCHING",
            "Match the model's bands by",
            "'name' finds each band by its name. 'position' takes the bands in the order that "
            "they had in training.",
            options.BAND_MATCHINGS,
        ),
        declare.text(
            "RENAME",
            "Rename the model's bands",
            "Text to replace in their names before matching, such as 2023=2024, with semicolons "
            "between replacements. The fields keep the model's names.",
        ),
    ]
