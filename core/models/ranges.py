"""Catching rasters and tables that are in other units than the model was trained on."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice

import numpy as np

from ..rasters.alignment import covered
from ..rasters.blocks import probes
from ..rasters.features import Band, Feature, sources
from ..rasters.fill import FILL_VALUES, LIKELY_FILL_VALUES
from ..rasters.grid import Window
from ..rasters.mosaic import Mosaic
from ..rasters.resampling import Resampler
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from .model import Model
from .offsets import PERCENTILES, find_offset
from .shift import Shift
from .shift_check import WithGaps, checked_columns, raster_shift, report_shift

_ENOUGH_PROBES = 9
# The tiles of a mosaic share these, but each gets at least two.
_PROBES_OF_TILES = 72
# Among more tiles than this, one of odd ground alone is too likely to judge each for a shift.
_SHIFTED_TILES = 16
_PERCENTILES = (1, 50, 99, 100)
# How many times larger or smaller than in training values must be to count against a band.
_FAR = 500
_BRIGHTER = 8
_DARKER = 15


def require_training_units(model: Model, bands: Sequence[Feature], area: Window, job: Job) -> None:
    """Refuse bands that, in a few windows, have another scale or offset than in training.

    So are those that are clearly shifted, as on another date.
    """
    if model.ranges is not None:
        checked = [bands[column] for column in checked_columns(model)]
        given, pixels = job.call(lambda: _probe(bands, checked, area))
        places = list(map(str, bands))
        _check(model, given, [band.is_byte for band in bands], places, "rasters", job)
        _check_offset(model, given, [tuple(sources([band])) for band in bands], places, "rasters")
        images = dict.fromkeys(band.image for band in bands if isinstance(band, Band))
        for mosaic in (image for image in images if isinstance(image, Mosaic)):
            _check_tiles(model, mosaic, bands, area, job)
        shift = job.call(lambda: raster_shift(model, checked, area, pixels))
        files = listing((f"'{source.name}'" for source in sources(checked)), 3)
        report_shift(model, shift, files, "rasters", job)


def require_table_units(model: Model, X: Array, name: str, job: Job) -> None:
    """The same check for (rows, features) from the table of this name."""
    if model.ranges is not None:
        given = np.array([_percentiles([column[~np.isnan(column)]]) for column in X.T])
        places = [f"in '{name}' it"] * len(given)
        _check(model, given, [False] * len(given), places, "fields", job)
        _check_offset(model, given, [name] * len(given), places, "fields")


def _check(
    model: Model, given: Array, is_byte: list[bool], places: list[str], noun: str, job: Job
) -> None:
    """Refuse or warn, given the percentiles of each feature.

    Honest scenes differ a lot too: water is fifty times darker than leaves in the infrared, and
    hills a thousand times higher than a coast. So a few odd bands earn only a warning.
    """
    trained = _training_ranges(model)
    strong, weak = _rescaled(given, trained, np.array(is_byte))
    odd = strong | weak
    shown = _compared(model, given, places, np.flatnonzero(odd))
    measured = len(model.features) - len(model.categories)
    if strong.sum() >= 3 or strong.sum() > measured / 2 or odd.sum() >= max(3, 3 / 4 * measured):
        raise _other_units(noun, shown)
    if odd.any():
        job.warn(f"Check the units, or expect a poor map: {shown}.")


def _check_tiles(
    model: Model, mosaic: Mosaic, bands: Sequence[Feature], area: Window, job: Job
) -> None:
    """Check each tile alone, as the others hide it in the percentiles of the mosaic.

    A tile may hold nothing but water, so nearly all its bands must be far off to refuse it.
    """
    trained, doubts = _training_ranges(model), []
    is_byte = np.array([band.is_byte for band in bands])
    tiles = job.call(lambda: list(_probe_tiles(model, mosaic, bands, area)))
    for name, given, _ in tiles:
        places = [f"in the tile '{name}' it"] * len(bands)
        strong, weak = _rescaled(given, trained, is_byte)
        odd, count = strong | weak, np.isfinite(given[:, 0]).sum()
        shown = _compared(model, given, places, np.flatnonzero(odd))
        if strong.sum() >= max(3, 3 / 4 * count):
            raise _other_units("rasters", shown)
        _check_offset(model, given, [name] * len(bands), places, "rasters")
        if strong.sum() >= 3 or odd.sum() == count > 0:
            doubts.append(_compared(model, given, places, np.flatnonzero(odd)[:1]))
    if doubts:
        job.warn(f"Check the units, or expect a poor map: {listing(doubts, 3)}.")
    for name, _, shift in tiles:
        report_shift(model, shift, f"the tile '{name}'", "rasters", job)


def _other_units(noun: str, shown: str) -> LandlearnError:
    return LandlearnError(
        f"The {noun} seem to be in other units than the model's samples: {shown}. Rescale "
        f"them, set any fill value as nodata, or train on these {noun}. To go ahead anyway, "
        "switch `check_ranges` off."
    )


def _check_offset(
    model: Model, given: Array, files: Sequence[Hashable], places: list[str], noun: str
) -> None:
    if offset := find_offset(given[:, 4:], _training_ranges(model), model.features, files):
        size = f"{abs(offset.amount):g}"
        side, remedy = (
            ("higher", f"Subtract {size} from")
            if offset.amount > 0
            else ("lower", f"Add {size} to")
        )
        raise LandlearnError(
            f"The {noun} seem to be {size} {side} than the model's samples: "
            f"{_compared(model, given, places, offset.bands)}. Sentinel-2 has an offset of {size} "
            f"from processing baseline 04.00 (January 2022) on. {remedy} these bands, or train on "
            f"these {noun}. If the difference is real, switch `check_ranges` off."
        )


def _training_ranges(model: Model) -> Array:
    """Float64 (features, 2). NaN stands for an end that is a fill value, and so says nothing."""
    ranges = np.array(model.ranges, np.float64)
    fill = np.array([*FILL_VALUES, *LIKELY_FILL_VALUES], np.float32)
    ranges[np.isin(ranges.astype(np.float32), fill)] = np.nan
    return ranges


def _compared(model: Model, given: Array, places: list[str], indices: Array) -> str:
    trained = np.array(model.ranges, np.float64)
    return listing(
        (
            f"{model.features[index]} was {trained[index, 0]:.5g} to {trained[index, 1]:.5g} in "
            f"training, but {places[index]} is about {given[index, 0]:.5g} to {given[index, 2]:.5g}"
            for index in indices.tolist()
        ),
        3,
    )


def _rescaled(given: Array, trained: Array, is_byte: Array) -> tuple[Array, Array]:
    """Which bands look rescaled beyond what ground cover explains, and which merely may be."""
    low, middle, high, top = given.T[:4]
    size, known = np.maximum(np.abs(low), np.abs(high)), np.abs(trained).max(axis=1)
    # Where only the lowest training value was fill, the highest still gives the scale.
    known = np.where(np.isnan(known), np.abs(trained[:, 1]), known)
    far = (size > _FAR * known) | (known > _FAR * size)
    # By their size alone, values of 0 to 255 cannot be told from water in 0 to 10,000.
    cut_to_bytes = (known > 1000) & (is_byte | ((top >= 250) & (top <= 255)))
    grown_from_bytes = (known <= 255) & (middle > 2 * 255)
    brighter = np.abs(middle) > _BRIGHTER * known
    darker = (known > _DARKER * size) & (middle < trained[:, 0])
    comparable = (size > 0) & (known > 0)
    return comparable & (far | cut_to_bytes), comparable & (grown_from_bytes | brighter | darker)


def _probe_tiles(
    model: Model, mosaic: Mosaic, bands: Sequence[Feature], area: Window
) -> Iterator[tuple[str, Array, Shift | None]]:
    """The name, percentiles and shift of each tile in the area; NaN for other rasters' bands."""
    rows = {
        row: b.number for row, b in enumerate(bands) if isinstance(b, Band) and b.image is mosaic
    }
    enough = min(_ENOUGH_PROBES, max(2, _PROBES_OF_TILES // len(mosaic.tiles)))
    columns = checked_columns(model)
    if len(mosaic.tiles) > _SHIFTED_TILES or not rows.keys() >= {*columns}:
        columns = []
    for tile, numbers in zip(mosaic.tiles, mosaic.numbers, strict=True):
        if (part := covered(tile.grid, bands[0].grid.crop(area))).size:
            resampler = Resampler(tile, tile.grid)
            own = {row: Band(resampler, numbers[number]) for row, number in rows.items()}
            checked = [own[column] for column in columns]
            given = np.tile(_percentiles([]), (len(bands), 1))
            given[[*rows]], pixels = _probe([*own.values()], checked, part, enough, 3 * enough)
            shift = raster_shift(model, checked, part, pixels) if checked else None
            tile.close()
            yield tile.name, given, shift


def _probe(
    bands: Sequence[Feature],
    checked: Sequence[Feature],
    area: Window,
    enough: int = _ENOUGH_PROBES,
    most: int | None = None,
) -> tuple[Array, list[list[Array]]]:
    """The percentiles of each band in some windows with data; NaN if none is found.

    With them come the pixels of the `checked` bands in each window.
    """
    pixels = []
    found: list[list[Array]] = [[] for _ in bands]
    for probe in islice(probes([*bands, *map(WithGaps, checked)], area), most):
        pixels.append(probe[len(bands) :])
        for parts, known in zip(found, probe, strict=False):
            if len(known):
                # An odd step does not keep to the same few columns.
                parts.append(known[:: len(known) // 2000 | 1].astype(np.float64))
        if min(map(len, found)) >= enough:
            break
    return np.array([_percentiles(parts) for parts in found]), pixels


def _percentiles(parts: list[Array]) -> Array:
    values = np.hstack([np.zeros(0), *parts])
    # Zero stays the fill value where an offset is added, so it would pass for the darkest ground.
    sets = (values, _PERCENTILES), (values[values != 0], PERCENTILES)
    return np.hstack([np.percentile(own if len(own) else [np.nan], ranks) for own, ranks in sets])
