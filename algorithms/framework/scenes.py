"""The parameters that choose scenes, and the composite to make of them."""

from qgis.core import Qgis, QgsProcessingParameterMultipleLayers

from ...core.runtime import options
from . import declare
from .declare import Parameter, advanced, optional


def scenes() -> Parameter:
    about = (
        "Sentinel-2, Landsat and HLS downloads as folders, archives or metadata files, STAC items, "
        "or any rasters with dates in their file or band names. A folder or a pattern of those "
        "will do. Clouds are masked, and the dates are composited."
    )
    return _files("SCENES", "Scenes", about)


def selection() -> list[Parameter]:
    """START, END and CLOUD_MASKS: all that a model does not know of other scenes."""
    masks = (
        "For scenes with no quality band: rasters that are 1 under cloud and 0 elsewhere, with "
        "dates in their file or band names."
    )
    return [
        declare.text("START", "First date", "Use no scene before this day, such as 2025-04-01."),
        declare.text("END", "Last date", "Use no scene after this day."),
        *advanced(optional(_files("CLOUD_MASKS", "Cloud masks", masks))),
    ]


def compositing(default: str | None = None) -> list[Parameter]:
    """BANDS, STATISTICS, PERIOD, FILL_GAPS and CLOUD_BUFFER. With no `default`, the core's."""
    statistics = declare.choice(
        "STATISTICS",
        "Statistics over time",
        "What to take of each pixel's clear observations. 'medoid' and 'best_pixel' keep all bands "
        "of one date, and 'harmonic' fits yearly waves."
        + ("" if default else f" By default: {', '.join(options.MAPPING_STATISTICS)}."),
        options.COMPOSITE_STATISTICS,
        default and [default],
        several=True,
    )
    return [
        declare.text(
            "BANDS",
            "Bands and indices of the scenes",
            "Names with semicolons between them, such as red; nir; swir1; ndvi. Indices are "
            "computed date by date. By default: the reflectance bands that all scenes share.",
        ),
        statistics if default else optional(statistics),
        declare.choice(
            "PERIOD",
            "Period",
            "Take the statistics over all dates, or for each quarter or month of the year.",
            options.PERIODS,
        ),
        *advanced(
            declare.boolean(
                "FILL_GAPS",
                "Fill gaps in time",
                "Where a quarter or a month has no clear observation of a pixel, interpolate "
                "between the periods beside it. Otherwise the pixel is missing there.",
                True,
            ),
            declare.number(
                "CLOUD_BUFFER",
                "Cloud buffer (metres)",
                "Also mask pixels within this distance of cloud and its shadow.",
                0,
                high=10_000,
            ),
        ),
    ]


def target_day() -> Parameter:
    about = (
        "For 'best_pixel': the day of the year to stay closest to, such as 07-15 or 2025-07-15. By "
        "default: the middle of the dates."
    )
    return declare.text("TARGET_DAY", "Target day", about)


def scheduler() -> Parameter:
    about = (
        "The address of a cluster that you trust, such as tcp://host:8786. Its workers need "
        "Landlearn, and must see the rasters at the same paths."
    )
    return declare.text("SCHEDULER", "Dask scheduler", about)


def _files(name: str, label: str, about: str) -> Parameter:
    files = QgsProcessingParameterMultipleLayers(name, label, Qgis.ProcessingSourceType.File)
    return declare.with_help(files, about)
