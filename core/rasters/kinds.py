"""Telling bands of measurements from bands of codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from .features import Band, Feature, Kind
from .mosaic import MosaicResampler
from .resampling import Resampler


def measured_bands(bands: Sequence[Feature], job: Job) -> list[Feature]:
    """The bands that can be averaged, for work that has no use for codes."""
    coded = listing(band.name for band in bands if band.kind == Kind.CATEGORICAL)
    measured = [band for band in bands if band.kind != Kind.CATEGORICAL]
    if not measured:
        raise LandlearnError(
            f"Every band ({coded}) holds codes, which cannot be averaged. Add bands of "
            "measurements to `rasters`. Convert a paletted picture to RGB first."
        )
    if len(measured) < len(bands):
        job.warn(f"Left out, as they hold codes and not measurements: {coded}.")
    return measured


def as_trained(bands: Sequence[Feature], are_codes: Sequence[bool], job: Job) -> list[Feature]:
    """Each band resampled as codes or as a measurement, whatever its file says."""

    @cache
    def switched(old: Resampler | MosaicResampler) -> Resampler | MosaicResampler:
        if isinstance(old, MosaicResampler):
            return MosaicResampler(old.mosaic, old.grid, codes=not old.codes)
        return Resampler(old.source, old.grid, codes=not old.codes)

    found: list[Feature] = []
    notes = []
    for band, codes in zip(bands, are_codes, strict=True):
        if isinstance(band, Band) and codes != (band.kind == Kind.CATEGORICAL):
            kind = "codes" if codes else "a measurement"
            notes.append(f"{band.name} is read as {kind}, as it was in training.")
            found.append(replace(band, resampler=switched(band.resampler)))
        else:
            found.append(band)
    job.notes(notes)
    return found
