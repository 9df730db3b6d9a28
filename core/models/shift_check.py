"""Refusing rasters and tables that are clearly shifted from the imagery of training."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import override

import numpy as np

from ..rasters.blocks import probes
from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.missing import is_usable
from ..rasters.source import Plane
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from .hashes import Matches, count_matches, hashed_columns
from .model import Model
from .shift import PIXELS, Shift, find_shift

_SHOWN_BANDS = 12


class WithGaps(Feature):
    """A band with NaN where it is missing, so that `probes` keeps each pixel's values together."""

    def __init__(self, band: Feature) -> None:
        self.name, self.grid, self.inputs = band.name, band.grid, (band,)

    @override
    def compute(self, window: Window, inputs: Sequence[Plane]) -> Plane:
        if inputs[0].missing is None:
            return inputs[0]
        with np.errstate(over="ignore"):
            return Plane(inputs[0].floats(np.float32), None)


def checked_columns(model: Model) -> list[int]:
    """The model's features that the check needs: none if it has no signatures."""
    if model.signatures is None:
        return []
    return sorted({*model.signatures.columns.tolist(), *hashed_columns(len(model.features))})


def raster_shift(
    model: Model, bands: Sequence[Feature], area: Window, probed: Sequence[Sequence[Array]]
) -> Shift | None:
    """The shift of the `checked_columns`, given as `bands` and as their values in a few windows.

    More windows are read only to confirm a shift.
    """

    def more() -> Iterator[Sequence[Array]]:
        return probes([*map(WithGaps, bands)], area)

    return _confirmed(model, more) if _shift(model, probed) else None


def table_shift(model: Model, X: Array) -> Shift | None:
    """The same for rows of all the model's features."""
    parts = [[X[:, column] for column in checked_columns(model)]]
    return _confirmed(model, lambda: parts)


def report_shift(model: Model, shift: Shift | None, where: str, noun: str, job: Job) -> None:
    """Refuse a shift of the data in `where`, or warn if one band alone has it."""
    if shift is None:
        return
    shown = listing(
        (
            f"{model.features[column]} is about {float(f'{abs(amount):.2g}'):g} "
            + ("higher" if amount > 0 else "lower")
            for column, amount in zip(shift.columns.tolist(), shift.amounts, strict=True)
        ),
        _SHOWN_BANDS,
    )
    if shift.is_one_band:
        job.warn(f"Check {where}, or expect a poor map: {shown} than in the model's samples.")
        return
    matching = "match them to the imagery of training with `match_radiometry()`, "
    raise LandlearnError(
        f"The values of {where} are shifted from the model's samples, as on another date or with "
        f"another calibration, so classes would be confused: {shown}. Train on these {noun}, "
        f"{matching if noun == 'rasters' else ''}or train and predict on composites of the same "
        "season. To go ahead anyway, switch `check_ranges` off."
    )


def _confirmed(model: Model, parts: Callable[[], Iterable[Sequence[Array]]]) -> Shift | None:
    """Imagery that holds training pixels is that of training, however little the labels cover."""
    shift = _shift(model, parts())
    if shift is None or model.row_hashes is None:
        return shift
    hashed = np.searchsorted(checked_columns(model), hashed_columns(len(model.features)))
    totals = np.zeros(3, np.int64)
    for part in parts():
        totals += count_matches(model.row_hashes, np.column_stack([part[i] for i in hashed]))
    return None if Matches(*totals.tolist()).is_beyond_chance else shift


def _shift(model: Model, parts: Iterable[Sequence[Array]]) -> Shift | None:
    """Judge by a random sample of the pixels that have data. A part has a vector a column."""
    if model.signatures is None:
        return None
    used = np.searchsorted(checked_columns(model), model.signatures.columns)
    rng, area = np.random.default_rng(0), 0
    drawn, weights = [np.zeros((0, len(used)))], [np.zeros(0)]
    for part in parts:
        columns = [part[index] for index in used]
        gaps = np.zeros(len(columns[0]), np.int8)
        for column in (column for column in columns if column.dtype.kind == "f"):
            gaps += ~np.isfinite(column)
        if len(rows := np.flatnonzero(is_usable(gaps, len(used), True))):
            some = rng.choice(rows, min(len(rows), PIXELS), replace=False)
            drawn.append(np.column_stack([column[some] for column in columns]))
            weights.append(np.full(len(some), len(rows) / len(some)))
            area += len(rows)
    X, weight = np.vstack(drawn), np.hstack(weights)
    # Efraimidis and Spirakis's weighted sampling, as windows differ in their number of pixels.
    chosen = np.argsort(rng.exponential(size=len(X)) / weight)[:PIXELS]
    return find_shift(model.signatures, X[chosen], area)
