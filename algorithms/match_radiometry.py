"""landlearn:matchradiometry"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, override

from qgis.core import Qgis, QgsProcessingOutputNumber, QgsProcessingParameterMultipleLayers

from .. import core
from ..core.runtime.options import MIN_CORRELATION
from .framework import declare, shared, steps
from .framework.algorithm import Algorithm, Group, Results
from .framework.declare import advanced, with_help

if TYPE_CHECKING:
    from .framework.run import Run


class MatchRadiometry(Algorithm):
    """Brings an image to the radiometry of another date, so that one model serves both.

    It finds the pixels that did not change (IR-MAD), which leaves out clouds and real change, and
    fits a gain and an offset to each band. The report shows each fit on pixels that were held out.

    That corrects for haze, sun angle, calibration and units. It cannot undo a change of season,
    which moves each cover in its own way: then train on each date. Clouds stay in the output unless
    the image is a product with a cloud mask.
    """

    title = "Match radiometry"
    folder = Group.SAMPLES
    keywords = "relative radiometric normalization, normalisation, ir-mad, imad, invariant, pif"

    @override
    def declare(self) -> list[Any]:
        rasters, *reading = shared.rasters()
        reference = QgsProcessingParameterMultipleLayers(
            "REFERENCE", "Reference image", Qgis.ProcessingSourceType.Raster
        )
        matching, rename = shared.band_matching()
        least = declare.number(
            "MIN_CORRELATION",
            "Refuse a correlation below",
            "That of the median band, on held-out unchanged pixels. Unrelated images give about 0, "
            "and clear images of one season 0.8 or more.",
            MIN_CORRELATION,
            high=1,
        )
        return [
            with_help(rasters, "The image to adjust: one file, a file a band, or a product."),
            with_help(
                reference,
                "The image whose values to take on, usually that of training. It may have another "
                "grid and CRS, and need cover only part of the image.",
            ),
            *reading,
            *advanced(
                shared.categorical_bands(),
                with_help(
                    matching,
                    "'name' pairs bands whose names are the same but for a date, and unnamed ones "
                    "by their order. 'position' pairs all by their order.",
                ),
                with_help(
                    rename,
                    "Text to replace in the reference's band names before pairing, such as "
                    "2023=2024, with semicolons between replacements.",
                ),
                least,
            ),
            *shared.seed_and_threads(),
            declare.raster_output(
                "OUTPUT",
                "Matched image",
                "The image's grid and band names, as Float32 in the reference's units.",
            ),
            shared.report(),
            QgsProcessingOutputNumber("UNCHANGED_SHARE", "Share of pixels that are unchanged"),
            QgsProcessingOutputNumber("CORRELATION", "Correlation of the median band"),
        ]

    @override
    def work(self, run: Run) -> Results:
        fit = core.match_radiometry(
            run.stack(),
            run.other_stack("REFERENCE"),
            run.path("OUTPUT"),
            job=run.job.part(0, 0.95),
            **run.options("BAND_MATCHING", "RENAME", "MIN_CORRELATION", "SEED"),
        )
        steps.report(run, fit)
        return {"UNCHANGED_SHARE": fit.unchanged_share, "CORRELATION": fit.correlation}
