"""The result of assessing a map, its tables, and what a reader must be told about it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..metrics.scores import Confusion
from ..rasters.legend import Legend
from ..runtime.arrays import Array
from ..runtime.errors import listing
from ..runtime.text import counted
from ..samples.table import Table, column_of
from .estimates import Estimate, Estimates, Strata


@dataclass(frozen=True)
class Losses:
    """Reference features that could not be used, and the share of the map without a stratum."""

    unlabelled: int = 0
    off_map: int = 0
    removed: int = 0
    unstratified: float = 0.0


@dataclass(frozen=True, eq=False)
class Assessment:
    """Arrays go with `legend`. In every matrix, rows are the map and columns the reference.

    Without `strata` there was no design, and `estimates` holds plain shares of the counts.
    `strata_name` is set if they came from another raster. `drawn_by` is `area` or `pixel`, or empty
    where pixels are alike. `unit` is what `confusion` counts.
    """

    map_name: str
    reference_name: str
    legend: Legend
    mapped_ha: Array
    confusion: Confusion
    estimates: Estimates
    losses: Losses
    design: str = "none"
    strata: Strata | None = None
    strata_name: str = ""
    drawn_by: str = ""
    unit: str = "point"
    has_crs: bool = True

    @property
    def area_ha(self) -> Estimate:
        """The estimated area of each class."""
        total = self.mapped_ha.sum()
        return Estimate(*(total * part for part in self.estimates.shares))

    @property
    def overall_accuracy(self) -> float | None:
        return _defined(self.estimates.overall.value)

    @property
    def overall_ci(self) -> float | None:
        """1.96 standard errors of overall accuracy."""
        return _defined(self.estimates.overall.ci)

    @property
    def overall_low(self) -> float | None:
        """The lower bound of its 95% interval."""
        return _defined(self.estimates.overall.low)

    @property
    def overall_high(self) -> float | None:
        """The upper bound of its 95% interval."""
        return _defined(self.estimates.overall.high)

    def table(self) -> Table:
        """A row a class. `_low` and `_high` bound 95% intervals; `_ci` is 1.96 standard errors."""
        columns = {
            "class": np.array(self.legend.codes),
            "name": column_of(self.legend.names),
            "mapped_ha": self.mapped_ha,
            "area_ha": self.area_ha.value,
            **_interval_columns("area", self.area_ha),
        }
        for name in ("users", "producers", "f1"):
            figure = getattr(self.estimates, name)
            columns |= {name: figure.value, **_interval_columns(name, figure)}
        counts = {"n_map": self.confusion.counts.sum(axis=1), "n_ref": self.confusion.support}
        return Table("accuracy", columns | counts)

    def matrix_table(self) -> Table:
        """The error matrix with a row a cell, so that its axes cannot be mixed up."""
        mapped, true = np.divmod(np.arange(len(self.legend) ** 2), len(self.legend))
        codes, names = np.array(self.legend.codes), column_of(self.legend.names)
        columns = {
            "map_class": codes[mapped],
            "map_name": names[mapped],
            "ref_class": codes[true],
            "ref_name": names[true],
            "count": self.confusion.counts.ravel(),
            "area_share": self.estimates.matrix.ravel(),
        }
        return Table("matrix", columns)

    def cautions(self) -> list[str]:
        """What limits these figures, for the log and the report."""
        if self.strata is None:
            first = [
                "Without a probability design these figures describe only the reference data. They "
                "are not the accuracy of the map, and give no areas or intervals."
            ]
        else:
            first = [*_thin_strata(self.strata), *self._zero_errors()]
        return [*first, *self._lost()]

    def _zero_errors(self) -> list[str]:
        figures = self.estimates
        parts = figures.users, figures.producers, figures.shares
        zero = np.any([(p.se == 0) & ~np.isclose(p.low, p.high) for p in parts], axis=0)
        if not zero.any():
            return []
        return [
            f"Some standard errors of {_quoted(self.legend.names, zero)} are 0, because the points "
            "that decide them all agree. That is not certainty: quote the 95% intervals from low "
            "to high, which allow for errors that the sample has missed."
        ]

    def _lost(self) -> list[str]:
        lost, noun = self.losses, "point" if self.unit == "point" else "feature"
        risk = " That biases the estimates unless it happened at random." if self.strata else ""
        notes = {
            f"Left out {counted(lost.unlabelled, noun)} without a label.{risk}": lost.unlabelled,
            f"Left out {counted(lost.off_map, noun)} off the map or on nodata.": lost.off_map,
            f"The layer lacks {counted(lost.removed, noun)} of those drawn.{risk}": lost.removed,
            f"{lost.unstratified:.2%} of the map's pixels lie outside the strata, and are in "
            "none of these figures.": lost.unstratified,
            "The map has no CRS, so its map units are taken as metres.": not self.has_crs,
        }
        return [note for note, applies in notes.items() if applies]


def _interval_columns(name: str, figure: Estimate) -> dict[str, Array]:
    return {f"{name}_ci": figure.ci, f"{name}_low": figure.low, f"{name}_high": figure.high}


def _thin_strata(strata: Strata) -> list[str]:
    notes = []
    if (empty := strata.sizes == 0).any():
        share = strata.hectares[empty].sum() / strata.hectares.sum()
        notes.append(
            f"No labelled point lies in the stratum {_quoted(strata.names, empty)} ({share:.2%} of "
            "the area), so overall accuracy, producer's accuracies and areas cannot be estimated. "
            "Label at least two random points there, or set it to nodata to assess the rest."
        )
    if (single := (strata.sizes == 1) & (strata.fractions < 1)).any():
        notes.append(
            f"Only one labelled point lies in the stratum {_quoted(strata.names, single)}, so the "
            "figures that depend on it have no interval. Label at least two random points there."
        )
    return notes


def _quoted(names: list[str], chosen: Array) -> str:
    return listing(f"'{names[index]}'" for index in np.flatnonzero(chosen))


def _defined(value: Array) -> float | None:
    return None if math.isnan(value) else float(value)
