"""What an exploration found, and what to do about it, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ..inspection.exploration import Exploration
from ..inspection.separability import GOOD, POOR
from ..runtime.text import counted
from .blocks import Headline, headlines, paragraph, warning
from .formats import UNDEFINED, number, percent, quoted
from .page import Block

FEW_POLYGONS, FEW_SAMPLES = 5, 30
_IMBALANCE = 10


def unit(exploration: Exploration) -> str:
    """What the report calls a group."""
    return "polygon" if exploration.is_grouped else "sample"


def some(names: Iterable[str], most: int = 4) -> str:
    """'a, b and c', or the first few and how many more."""
    items = list(names)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def summary(exploration: Exploration) -> list[Block]:
    """The headline figures, then a paragraph a finding. Those that call for action stand out."""
    return [
        headlines(list(_figures(exploration))),
        _labels(exploration),
        *_amounts(exploration),
        _overlap(exploration),
        *_features(exploration),
    ]


def _figures(exploration: Exploration) -> Iterator[Headline]:
    samples, screening = exploration.samples, exploration.screening
    within = f" in {counted(int(exploration.polygons.sum()), 'polygon')}" * exploration.is_grouped
    yield Headline(f"{len(samples):,}", "Samples", f"of {samples.n_classes} classes{within}")
    pairs = exploration.separability.pairs()
    apart = f"{sum(distance >= GOOD for *_, distance in pairs):,}" if pairs else UNDEFINED
    yield Headline(apart, "Well-separated pairs", f"of {counted(len(pairs), 'pair')} of classes")
    judged = int(screening.judged.sum())
    yield Headline(
        f"{len(screening.suspects):,}" if judged else UNDEFINED,
        "Labels to check",
        f"of {counted(judged, unit(exploration))} examined",
    )


def _labels(exploration: Exploration) -> Block:
    suspects, noun = exploration.screening.suspects, unit(exploration)
    if not exploration.screening.judged.any():
        text = f"That needs two classes with at least two separate {noun}s each."
        return warning(text, "The labels could not be checked.")
    if not suspects:
        text = f"Models that had not seen them put no {noun} firmly in another class."
        if exploration.screening.is_reliable:
            return paragraph(text, "No label looks wrong.")
        right = percent(exploration.screening.recognised, 0)
        text += f" But they recognised only {right} of the samples, so they may miss wrong labels."
        return paragraph(text, "The check of labels is inconclusive.")
    first, names = suspects[0], exploration.samples.legend.names
    clear = sum(suspect.stands_out for suspect in suspects)
    name = exploration.places[0].name
    name = f"{noun} {quoted(name)}" if exploration.group_field else name
    text = (
        f"Start with {name}, which is labelled "
        f"{quoted(names[first.label])} but looks like {quoted(names[first.likely])}. Look at the "
        "imagery, and change a label only if it is wrong: deleting samples that are merely hard "
        "raises the measured accuracy and harms the map."
    )
    if clear < len(suspects):
        which = f"For {len(suspects) - clear:,} of them, the" if clear else "The"
        text += (
            f" {which} rest of the class is often mistaken too, so overlap between classes may be "
            "the cause."
        )
    return warning(text, f"Check {counted(len(suspects), noun)}.")


def _amounts(exploration: Exploration) -> Iterator[Block]:
    names = [quoted(name) for name in exploration.samples.legend.names]
    counts, polygons = exploration.counts, exploration.polygons
    lacks = []
    if exploration.is_grouped and (few := np.flatnonzero(polygons < FEW_POLYGONS)).size:
        listed = some(f"{names[at]} ({polygons[at]})" for at in sorted(few, key=polygons.item))
        lacks.append(
            f"There are fewer than {FEW_POLYGONS} polygons of {listed}. Several small ones spread "
            "over the area teach more than a large one."
            + " The accuracy of a class with only one cannot be measured."
            * bool(1 in polygons)
        )
    if (few := np.flatnonzero(counts < FEW_SAMPLES)).size:
        listed = some(f"{names[at]} ({counts[at]})" for at in sorted(few, key=counts.item))
        lacks.append(f"There are fewer than {FEW_SAMPLES} samples of {listed}.")
    if lacks:
        yield warning(" ".join(lacks), "Label more.")
    if counts.max() >= _IMBALANCE * counts.min():
        text = (
            f"{names[counts.argmax()]} has {counts.max() / counts.min():,.0f} times the samples of "
            f"{names[counts.argmin()]}. Models favour large classes: if the small ones matter, "
            "train with BALANCE and read the balanced accuracy."
        )
        yield paragraph(text, "The classes are uneven.")


def _overlap(exploration: Exploration) -> Block:
    pairs, names = exploration.separability.pairs(), exploration.samples.legend.names
    if not pairs:
        return warning("The classes have too few samples.", "Separability could not be measured.")
    told = [f"{quoted(names[a])} with {quoted(names[b])} ({number(d, 2)})" for a, b, d in pairs]
    if poor := sum(distance < POOR for *_, distance in pairs):
        text = (
            f"On a scale from 0 (alike) to 2 (distinct), expect to confuse {some(told[:poor], 3)}. "
            "Add features that tell them apart, such as another season or heights, or merge "
            "classes that the map need not distinguish."
        )
        return warning(text, f"Poor separation in {counted(poor, 'pair')} of classes.")
    text = f"On a scale from 0 (alike) to 2 (distinct), the closest pair is {told[0]}."
    is_good = pairs[0][2] >= GOOD
    return paragraph(text, f"The classes are {'well' if is_good else 'fairly well'} separated.")


def _features(exploration: Exploration) -> Iterator[Block]:
    signatures, names = exploration.signatures, [quoted(name) for name in exploration.features]
    relation, compared = signatures.relation, len(exploration.compared)
    best = np.argsort(-relation, kind="stable")[: min(3, compared)]
    listed = some(f"{names[at]} ({percent(relation[at], 0)})" for at in best)
    extent = "the largest share" if compared > 1 else "a share"
    text = f"The class explains {extent} of the variance in {listed}."
    if 2 * exploration.views.dimensions <= compared < exploration.views.fitted:
        text += (
            f" The features repeat each other: {counted(exploration.views.dimensions, 'component')}"
            f" can hold 99% of the variance of all {compared:,}. “Select features” may find a "
            "smaller set that does as well."
        )
    if np.count_nonzero(signatures.scale) > compared:
        text += (
            f" Correlations, separability, scatter plots and the check of labels use {compared} "
            "evenly spaced features; choose others with FEATURES."
        )
    yield paragraph(text, "Features.")
    if (constant := np.flatnonzero(signatures.scale == 0)).size:
        text = f"Nothing can be learnt from {some(names[at] for at in constant)}."
        yield warning(text, f"Leave out {counted(len(constant), 'constant feature')}.")
    missing = 1 - signatures.counts.sum(axis=0) / len(exploration.samples)
    if missing.any():
        text = (
            f"{percent(missing.mean())} of the values are missing, most of all in "
            f"{names[missing.argmax()]} ({percent(missing.max())}). Signatures and correlations "
            "leave them out; the rest of this report fills them with medians, as training does."
        )
        yield paragraph(text, "Gaps.")
