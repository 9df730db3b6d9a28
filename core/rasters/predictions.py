"""Recognising Landlearn's own predictions, which give a model its answers if they are features."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from osgeo import gdal

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job, checkpoint
from ..runtime.spatial import gdal_text
from .datasets import band_sources
from .features import Band
from .legend import METADATA_KEY
from .mosaic import MOST_OPEN_FILES, Mosaic, tiles_of
from .writer import PREDICTION_KEY

_COMPONENT = re.compile(r"(K?PC|LD)\d+")
# QGIS itself starts a style with a document type.
_RAMP_STYLE = re.compile(rb'<qgis [^>]*>\s*<pipe>\s*<rasterrenderer type="singlebandpseudocolor"')


def refuse_predictions(bands: Sequence[Band]) -> None:
    """Refuse to learn from these bands if any is a prediction."""
    if found := _predictions_among(bands):
        raise LandlearnError(
            f"{_named(found)}. As features they would give the model its answers, and its accuracy "
            "would seem near 100%. Take them out of `rasters`, or list them in `exclude_bands`. If "
            "they were made from other labels, set `allow_predictions=True`."
        )


def warn_of_predictions(bands: Sequence[Band], job: Job) -> None:
    """Say what it costs that predictions are among these features, if any are."""
    if found := _predictions_among(bands):
        job.warn(
            f"{_named(found)}. They are used as features, so the accuracy is overstated if they "
            "were made from any of the same labels."
        )


def _named(bands: Sequence[Band]) -> str:
    rasters = listing(dict.fromkeys(repr(band.image.name) for band in bands), 5)
    names = listing((band.name for band in bands), 10)
    return f"Landlearn's own predictions are among the bands of {rasters}: {names}"


def _predictions_among(bands: Sequence[Band]) -> list[Band]:
    """The bands that Landlearn predicted, in any tile and behind any chain of VRTs."""
    found = set()
    for image in dict.fromkeys(band.image for band in bands):
        tiles = tiles_of(image)
        for index, tile in enumerate(tiles):
            with tile.dataset() as dataset:
                predicted = _predicted(dataset, {})
            if len(tiles) > MOST_OPEN_FILES:
                tile.close()
            if isinstance(image, Mosaic):
                predicted = {n for n, own in image.numbers[index].items() if own in predicted}
            found |= {(image, number) for number in predicted}
    return [band for band in bands if (band.image, band.number) in found]


def marked_bands(dataset: gdal.Dataset) -> set[int]:
    """The numbers of the bands that the file itself shows to be predictions."""
    bands = {n: dataset.GetRasterBand(n) for n in range(1, dataset.RasterCount + 1)}
    if dataset.GetMetadataItem(METADATA_KEY) is not None or _has_output_layout(dataset):
        return set(bands)
    return {n for n, band in bands.items() if band.GetMetadataItem(PREDICTION_KEY) is not None}


def _has_output_layout(dataset: gdal.Dataset) -> bool:
    """Whether this is uncertainty, dissimilarity or a regressor's output that carries no tag.

    Textures are also called entropy and dissimilarity, so those names alone are not enough.
    """
    if not 1 <= dataset.RasterCount <= 2:
        return False
    bands = [dataset.GetRasterBand(n + 1) for n in range(dataset.RasterCount)]
    names = sorted(gdal_text(band.GetDescription()) for band in bands)
    if names in (["entropy", "margin"], ["margin"]):
        return True
    if names == ["dissimilarity"] and dataset.GetMetadataItem("THRESHOLD") is not None:
        return True
    if len(names) == 1 and names[0] and not _COMPONENT.fullmatch(names[0]):
        style = Path(f"{os.path.splitext(dataset.GetDescription())[0]}.qml")
        if bands[0].DataType == gdal.GDT_Float32 and os.path.isfile(style):
            with suppress(OSError):
                return bool(_RAMP_STYLE.match(style.read_bytes()))
    return False


def _predicted(dataset: gdal.Dataset, known: dict[str, set[int]]) -> set[int]:
    """`known` holds the result for each source met so far, which also ends a loop of VRTs."""
    found = marked_bands(dataset)
    for number, path, source_number in band_sources(dataset):
        if (key := os.path.realpath(path)) not in known:
            checkpoint()
            known[key] = set()
            # A server is slow to open, and whatever reads a damaged source refuses it.
            if os.path.isfile(path) or path.startswith(("/vsimem/", "/vsizip/", "vrt://")):
                with suppress(RuntimeError), gdal.quiet_errors():
                    if (source := gdal.OpenEx(path, gdal.OF_RASTER)) is not None:
                        known[key] = _predicted(source, known)
        if source_number in known[key]:
            found.add(number)
    return found
