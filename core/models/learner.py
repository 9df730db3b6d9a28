"""What a kind of estimator has to provide, and its hyperparameters.

Those are typed as text, such as `C=1,10,100; gamma=0.01`, which is parsed and never evaluated.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..runtime.errors import LandlearnError, listing
from ..runtime.limits import SEARCH_ROWS

if TYPE_CHECKING:
    from ..runtime.arrays import Array
    from ..runtime.job import Job
    from ..samples.dataset import TrainingSet
    from .out_of_bag import OutOfBag
    from .predictors.stage import Stage

type Params = Mapping[str, Any]
type Grid = Mapping[str, Sequence[Any]]
type Hyperparameters = str | Mapping[str, Any] | None

_DECIMAL_COMMA = re.compile(
    r"(?<!\S)-?\d+,\d+(?:e[-+]?\d+)?(?=,?\s|$)|(?<![\d.])0,\d+(?![\d.])", re.I
)


class Fitted(NamedTuple):
    """An exported estimator, with what the user should know about the fit."""

    stage: Stage
    remarks: tuple[str, ...] = ()
    out_of_bag: OutOfBag | None = None


class RegularisationPath(NamedTuple):
    """Predictions (candidates, rows) for candidates that differ only in `key`, sharing work."""

    key: str
    predict: Callable[[TrainingSet, Sequence[Params], Array], Array]


@dataclass(frozen=True)
class Learner:
    """One entry of the table of estimators.

    `grid` gives the values to search for a number of features and the settings that the user
    fixed; those named in `always_tuned` are searched unless fixed. `search_caps` bounds settings
    in searches. `importance` ranks features where the estimator has its own way. `is_threaded` says
    that one fit already uses every thread. `package` has to be installed. `fit_predict` gives the
    predictions of `fit` for some rows, where that is faster than exporting a stage. `rare_weight`
    is the most rows that a rare class is weighted up to, for an estimator that would lose it.
    """

    title: str
    fit: Callable[[TrainingSet, Params, Job], Fitted]
    hyperparameters: Mapping[str, Hyperparameter]
    grid: Callable[[int, Params], Grid]
    always_tuned: tuple[str, ...] = ()
    search_caps: Params = field(default_factory=dict)
    search_rows: int = SEARCH_ROWS
    package: str = "sklearn"
    standardise: bool = False
    is_threaded: bool = False
    rare_weight: float = 0
    path: RegularisationPath | None = None
    fit_predict: Callable[[TrainingSet, Params, Array, Job], Array] | None = None
    importance: Callable[[TrainingSet, Params, Job], Array | None] | None = None

    def changing(self, **settings: Hyperparameter) -> Learner:
        """The same estimator with other or further settings."""
        return replace(self, hyperparameters={**self.hyperparameters, **settings})


@dataclass(frozen=True)
class Hyperparameter:
    """A setting that takes one of `words`, or a number of type `kind` from `low` to `high`."""

    default: Any
    kind: type | None = None
    low: float = 0
    high: float = 1e12
    words: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    def read(self, name: str, value: object) -> Any:
        """The value that this text or number stands for."""
        text = str(value).strip().strip("'\"").lower()
        if text in self.words:
            return text
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if self.kind and self.low <= number <= self.high and self.kind(number) == number:
            return self.kind(number)
        noun = "a whole number" if self.kind is int else "a number"
        allowed = [f"{noun} from {self.low:g} to {self.high:g}"] if self.kind else []
        raise LandlearnError(
            f"The setting {name} cannot be '{value}'. Use {' or '.join([*allowed, *self.words])}."
        )


def parse(given: Hyperparameters, known: Mapping[str, Hyperparameter]) -> dict[str, list[Any]]:
    """The values given for each setting; more than one means that they are to be searched."""
    names = _names(known)
    parsed: dict[str, list[Any]] = {}
    for typed, values in _entries(given):
        name = names.get(typed.strip().lower())
        if name is None:
            raise LandlearnError(
                f"`hyperparameters` has no setting '{typed.strip()}' for this estimator. "
                f"Its settings are: {listing(known)}."
            )
        if name in parsed:
            raise LandlearnError(f"`hyperparameters` sets {name} twice. List its values once.")
        several = isinstance(values, Iterable) and not isinstance(values, str)
        values = list(values) if several else [values]
        try:
            read = [known[name].read(name, value) for value in values]
        except LandlearnError as error:
            if remark := _comma_remark(name, values, known[name]):
                raise LandlearnError(f"{error} {remark}") from None
            raise
        parsed[name] = list(dict.fromkeys(read))
    return parsed


def comma_remarks(given: Hyperparameters, known: Mapping[str, Hyperparameter]) -> list[str]:
    """A remark on each setting, of those that `parse` accepts, that may have a decimal comma."""
    names = _names(known)
    entries = ((names[typed.strip().lower()], values) for typed, values in _entries(given))
    return [text for name, values in entries if (text := _comma_remark(name, values, known[name]))]


def _comma_remark(name: str, values: Any, setting: Hyperparameter) -> str:
    is_typed = isinstance(values, list) and all(isinstance(value, str) for value in values)
    if not is_typed or setting.kind is not float:
        return ""
    text = ",".join(values)
    if not (found := _DECIMAL_COMMA.search(text)):
        return ""
    *others, last = (value.strip() for value in values)
    number = found[0].replace(",", ".")
    return (
        f"{name}={text} is read as a list of values to search: {', '.join(others)} and {last}. "
        f"If you meant the number {number}, write it with a decimal point: {name}={number}."
    )


def split_settings(
    given: Hyperparameters, estimators: Sequence[Mapping[str, Hyperparameter]]
) -> list[dict[str, Any]]:
    """For each estimator, those of the settings that it has. Each must belong to some."""
    entries = _entries(given)
    shares = [{k: v for k, v in entries if k.strip().lower() in _names(own)} for own in estimators]
    if strays := [k.strip() for k, _ in entries if not any(k in share for share in shares)]:
        raise LandlearnError(
            f"None of the classifiers has the setting {listing(strays)} of `hyperparameters`. "
            f"Theirs are: {listing(dict.fromkeys(name for own in estimators for name in own), 40)}."
        )
    return shares


def _names(known: Mapping[str, Hyperparameter]) -> dict[str, str]:
    return {alias.lower(): name for name in known for alias in (name, *known[name].aliases)}


def _entries(text: Hyperparameters) -> list[tuple[str, Any]]:
    if not isinstance(text, str):
        return list((text or {}).items())
    entries = []
    for entry in filter(str.strip, re.split(r"[;\n]", text)):
        name, _, values = entry.partition("=")
        if not values.strip() or "=" in values:
            raise LandlearnError(
                f"`hyperparameters` cannot be read at '{entry.strip()}'. Write names and values "
                "with semicolons between settings, like C=1,10,100; gamma=0.01."
            )
        entries.append((name, values.strip(" [](),").split(",")))
    return entries
