"""The report of an exploration: what it found and what to do about it, then the evidence."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..inspection.bands import Signatures
from ..inspection.exploration import Exploration
from ..inspection.separability import GOOD, LEAST_SAMPLES, POOR
from ..inspection.views import View
from ..runtime.arrays import Array
from ..runtime.fields import GROUP
from ..runtime.spatial import reference
from ..runtime.text import counted
from ..samples.subsampling import evenly_spaced
from .charts import (
    Series,
    signature_chart,
    signature_panels,
)
from .feature_space import correlation_chart, scatter_chart
from .formats import UNDEFINED, number, percent, quoted
from .page import Block, Headline, Page, Section, headlines, paragraph, warning
from .tables import (
    DENSE_COLUMNS,
    Cell,
    Header,
    bars,
    class_cells,
    column_table,
    count_bars,
    matrix,
    share_bars,
    table,
)

_FEW_POLYGONS, _FEW_SAMPLES = 5, 30
_IMBALANCE = 10
_CLOSEST_PAIRS = 10
_MOST_CLASSES, _MOST_DRAWN, _MOST_LISTED = 40, 250, 500


def page(exploration: Exploration) -> Page:
    """The summary, then what calls for action, then the figures to browse."""
    samples = exploration.samples
    subtitle = (
        f"{quoted(samples.name)}: {counted(len(samples), 'sample')}, "
        f"{counted(len(samples.legend), 'class')}, {counted(len(samples.features), 'feature')}"
    )
    sections = [
        Section("Summary", _summary(exploration)),
        Section("Classes", [_classes(exploration)]),
        Section("Labels to check", list(_suspects(exploration))),
        Section("Separability", list(_separability(exploration))),
        Section("Spectral signatures", list(_signatures(exploration))),
        Section("Features", [_relations(exploration), *_correlations(exploration)]),
        Section("Scatter plots", list(_scatters(exploration))),
    ]
    return Page("Exploration of samples", subtitle, sections)


def _group_noun(exploration: Exploration) -> str:
    """What the report calls a group."""
    return "polygon" if exploration.is_grouped else "sample"


def _joined(names: Iterable[str], most: int = 4) -> str:
    """'a, b and c', or the first few and how many more."""
    items = list(names)
    if len(items) > most + 1:
        items[most:] = [f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _summary(exploration: Exploration) -> list[Block]:
    """The headline figures, then a paragraph a finding. Those that call for action stand out."""
    return [
        headlines(list(_headlines(exploration))),
        _label_findings(exploration),
        *_count_findings(exploration),
        _separability_findings(exploration),
        *_feature_findings(exploration),
    ]


def _headlines(exploration: Exploration) -> Iterator[Headline]:
    samples, screening = exploration.samples, exploration.screening
    within = f" in {counted(int(exploration.polygons.sum()), 'polygon')}" * exploration.is_grouped
    yield Headline(f"{len(samples):,}", "Samples", f"of {len(samples.legend)} classes{within}")
    pairs = exploration.separability.pairs()
    apart = f"{sum(distance >= GOOD for *_, distance in pairs):,}" if pairs else UNDEFINED
    yield Headline(apart, "Well-separated pairs", f"of {counted(len(pairs), 'pair')} of classes")
    screened = int(screening.screened.sum())
    yield Headline(
        f"{len(screening.suspects):,}" if screened else UNDEFINED,
        "Labels to check",
        f"of {counted(screened, _group_noun(exploration))} examined",
    )


def _label_findings(exploration: Exploration) -> Block:
    suspects, noun = exploration.screening.suspects, _group_noun(exploration)
    if not exploration.screening.screened.any():
        text = f"That needs two classes with at least two separate {noun}s each."
        return warning(text, "The labels could not be checked.")
    if not suspects:
        text = f"Models that had not seen them put no {noun} firmly in another class."
        if exploration.screening.is_reliable:
            return paragraph(text, "No label looks wrong.")
        right = percent(exploration.screening.accuracy, 0)
        text += f" But they recognised only {right} of the samples, so they may miss wrong labels."
        return paragraph(text, "The check of labels is inconclusive.")
    first, names = suspects[0], exploration.samples.legend.names
    clear = sum(suspect.stands_out for suspect in suspects)
    name = exploration.places[0].name
    name = f"{noun} {quoted(name)}" if exploration.group_field else name
    text = (
        f"Start with {name}, which is labelled "
        f"{quoted(names[first.label])} but looks like {quoted(names[first.predicted])}. Look at "
        "the imagery, and change a label only if it is wrong: deleting samples that are merely "
        "hard raises the measured accuracy and harms the map."
    )
    if clear < len(suspects):
        which = f"For {len(suspects) - clear:,} of them, the" if clear else "The"
        text += (
            f" {which} rest of the class is often mistaken too, so overlap between classes may be "
            "the cause."
        )
    return warning(text, f"Check {counted(len(suspects), noun)}.")


def _count_findings(exploration: Exploration) -> Iterator[Block]:
    names = [quoted(name) for name in exploration.samples.legend.names]
    counts, polygons = exploration.counts, exploration.polygons
    shortages = []
    if exploration.is_grouped and (few := np.flatnonzero(polygons < _FEW_POLYGONS)).size:
        listed = _joined(f"{names[at]} ({polygons[at]})" for at in sorted(few, key=polygons.item))
        shortages.append(
            f"There are fewer than {_FEW_POLYGONS} polygons of {listed}. Several small ones spread "
            "over the area teach more than a large one."
            + " The accuracy of a class with only one cannot be measured."
            * bool(1 in polygons)
        )
    if (few := np.flatnonzero(counts < _FEW_SAMPLES)).size:
        listed = _joined(f"{names[at]} ({counts[at]})" for at in sorted(few, key=counts.item))
        shortages.append(f"There are fewer than {_FEW_SAMPLES} samples of {listed}.")
    if shortages:
        yield warning(" ".join(shortages), "Label more.")
    samples = exploration.samples
    totals = np.bincount(samples.y, samples.weights)
    if totals.max() >= _IMBALANCE * totals.min():
        text = (
            f"{names[totals.argmax()]} has {totals.max() / totals.min():,.0f} times the "
            f"{'samples' if samples.weights is None else 'labelled pixels'} of "
            f"{names[totals.argmin()]}. Models favour large classes: if the small ones matter, "
            "balance the classes in training and read the balanced accuracy."
        )
        yield paragraph(text, "The classes are uneven.")


def _separability_findings(exploration: Exploration) -> Block:
    pairs, names = exploration.separability.pairs(), exploration.samples.legend.names
    if not pairs:
        return warning("The classes have too few samples.", "Separability could not be measured.")
    listed = [f"{quoted(names[a])} with {quoted(names[b])} ({number(d, 2)})" for a, b, d in pairs]
    if poor := sum(distance < POOR for *_, distance in pairs):
        text = (
            f"On a scale from 0 (alike) to 2 (distinct), expect to confuse "
            f"{_joined(listed[:poor], 3)}. Add features that tell them apart, such as another "
            "season or heights, or merge classes that the map need not distinguish."
        )
        return warning(text, f"Poor separation in {counted(poor, 'pair')} of classes.")
    text = f"On a scale from 0 (alike) to 2 (distinct), the closest pair is {listed[0]}."
    is_good = pairs[0][2] >= GOOD
    return paragraph(text, f"The classes are {'well' if is_good else 'fairly well'} separated.")


def _feature_findings(exploration: Exploration) -> Iterator[Block]:
    signatures, names = exploration.signatures, [quoted(name) for name in exploration.features]
    eta_squared, compared = signatures.eta_squared, len(exploration.compared)
    best = np.argsort(-eta_squared, kind="stable")[: min(3, compared)]
    listed = _joined(f"{names[at]} ({percent(eta_squared[at], 0)})" for at in best)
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
            "evenly spaced features; list the features to choose others."
        )
    yield paragraph(text, "Features.")
    if categories := exploration.samples.categories:
        sizes = (f"{quoted(name)} ({len(own):,})" for name, own in categories.items())
        text = (
            f"With the number of categories: {_joined(sizes)}. They help to check the labels, but "
            "have no mean or distance, so the other figures leave them out."
        )
        yield paragraph(text, "Categorical features.")
    if (constant := np.flatnonzero(signatures.scale == 0)).size:
        text = f"Nothing can be learnt from {_joined(names[at] for at in constant)}."
        yield warning(text, f"Leave out {counted(len(constant), 'constant feature')}.")
    missing = 1 - signatures.counts.sum(axis=0) / len(exploration.samples)
    if missing.any():
        text = (
            f"{percent(missing.mean())} of the values are missing, most of all in "
            f"{names[missing.argmax()]} ({percent(missing.max())}). Signatures and correlations "
            "leave them out; the rest of this report fills them with medians, as training does."
        )
        yield paragraph(text, "Gaps.")


def _classes(exploration: Exploration) -> Block:
    samples, counts, polygons = exploration.samples, exploration.counts, exploration.polygons
    is_few = (counts < _FEW_SAMPLES) | (polygons < _FEW_POLYGONS)
    names = [
        cell._replace(note="few" if few else "")
        for cell, few in zip(class_cells(samples.legend), is_few, strict=True)
    ]
    columns = {"Class": names, "Samples": count_bars(counts)}
    totals = np.bincount(samples.y, samples.weights)
    if samples.weights is not None:
        columns["Labelled pixels"] = [Cell(f"{total:,.0f}") for total in totals]
    columns["Share"] = [Cell(percent(share)) for share in totals / totals.sum()]
    caption = ""
    if exploration.is_grouped:
        columns["Polygons"] = count_bars(polygons)
        caption = (
            f"A polygon here is the samples of a class that share a value of "
            f"{quoted(exploration.group_field)}. They look alike, so the number of polygons says "
            "more than the number of samples."
        )
    if samples.test:
        tested = np.bincount(samples.test.y, minlength=len(counts))[: len(counts)]
        columns["Test samples"] = [Cell(f"{count:,}") for count in tested]
        caption += " The test samples are only counted."
    return column_table("Samples by class", columns, caption=caption, fold=len(counts) > 40)


def _suspects(exploration: Exploration) -> Iterator[Block]:
    screening, noun = exploration.screening, _group_noun(exploration)
    if not screening.screened.any():
        return
    units = {"blocks": "its spatial block", "clusters": "its cluster"}
    held = units.get(exploration.samples.grouping, "it")
    text = (
        f"Each {noun} was classified by a forest trained without {held}, and is listed if one "
        f"other class won most of the votes. These quick forests recognised "
        f"{percent(screening.accuracy, 0)} of the samples."
    )
    classes = class_cells(exploration.samples.legend)
    if unscreened := [quoted(classes[at].text) for at in np.flatnonzero(screening.screened == 0)]:
        text += f" There was nothing else of the class to learn from for {_joined(unscreened)}."
    if (exploration.polygons > screening.screened)[screening.screened > 0].any():
        text += f" A random {screening.screened.sum():,} of the {noun}s were examined."
    yield paragraph(text if screening.suspects else f"{text} No {noun} is in doubt.")
    if not screening.suspects:
        return
    system = reference(exploration.crs) if exploration.crs else None
    decimals = 6 if system and system.IsGeographic() else 1
    listed = list(zip(screening.suspects, exploration.places, strict=False))
    is_placed = any(place.xy for _, place in listed)
    rows = []
    for suspect, place in listed:
        row: list[Cell | str] = [place.name, classes[suspect.label], classes[suspect.predicted]]
        if exploration.is_grouped:
            row.append(f"{percent(suspect.share, 0)} of {len(suspect.rows):,}")
        row += [percent(suspect.votes, 0), percent(suspect.class_recall, 0)]
        where = ", ".join(f"{value:.{decimals}f}" for value in place.xy or ()) or UNDEFINED
        rows.append(row + [where] * is_placed)
    header = [exploration.group_field or "Sample", "Labelled", "Looks like"]
    header += ["Share of samples"] * exploration.is_grouped + ["Votes", "Rest of class"]
    header += ["Location (x, y)"] * is_placed
    caption = (
        f"Votes go to the class that it looks like. Rest of class is how well the other {noun}s "
        "with its label were recognised: where that is high (shaded rows), this one is the odd one "
        "out. Clouds, shadows, change since labelling and a rare kind of the class show up too."
    )
    if exploration.group_field == GROUP:
        caption += f" The {GROUP} is that of the samples, not the training layer’s feature id."
    if is_placed:
        crs = f"the layer’s CRS ({system.GetName()})" if system else "the layer’s coordinates"
        caption += f" Locations are in {crs}; paste one into QGIS’s Coordinate box to go there."
    if len(listed) < len(screening.suspects):
        caption += f" Only the clearest {len(listed)} are listed."
    marked = [at for at, (suspect, _) in enumerate(listed) if suspect.stands_out]
    title = f"{noun.capitalize()}s that look like another class"
    yield table(title, header, rows, caption=caption, marked=marked, fold=True, kind="suspects")


def _separability(exploration: Exploration) -> Iterator[Block]:
    """What the distance means, the closest pairs, and all pairs."""
    separability, classes = exploration.separability, class_cells(exploration.samples.legend)
    pairs = separability.pairs()[:_CLOSEST_PAIRS]
    if not pairs:
        return
    text = (
        "The Jeffries-Matusita distance runs from 0 for classes that are alike to 2 for classes "
        f"that never overlap. From {GOOD} it is good here, and below {POOR} poor. It takes each "
        "class for one bell-shaped cloud, so a forest may do better on a class of several kinds. "
        "It describes these samples: only training tells how well new places are recognised."
    )
    yield paragraph(text)
    is_all = (separability.is_held_out == ~np.isnan(separability.distances)).all()
    if separability.is_held_out.any():
        text = (
            f"With {counted(len(exploration.compared), 'feature')}, "
            f"{'these classes' if is_all else 'the pairs marked *'} have too few or too uniform "
            "samples for the usual formula, which would flatter them. They are measured along the "
            "linear discriminant of each pair, on samples held out from finding it. That is a more "
            "cautious figure."
        )
        yield paragraph(text)
    stars = np.where(separability.is_held_out & ~is_all, "*", "")
    distances = np.array([distance for *_, distance in pairs])
    texts = [number(distance, 2) + stars[a, b] for a, b, distance in pairs]
    rows = [
        (classes[a], classes[b], bar, "good" if d >= GOOD else "fair" if d >= POOR else "poor")
        for (a, b, d), bar in zip(pairs, bars(distances, texts, 2), strict=True)
    ]
    header = ["Class", "Other class", "Distance", "Separation"]
    yield table("The closest pairs", header, rows, kind="pairs")
    if len(classes) == 2:
        return
    kept = _largest_classes(exploration)
    values, decimals = separability.distances, 2 if len(kept) <= DENSE_COLUMNS else 1
    cells = [
        ["" if a == b else number(values[a, b], decimals) + stars[a, b] for b in kept] for a in kept
    ]
    values = values[np.ix_(kept, kept)]
    caption = "The redder a pair, the more it overlaps; pale blue pairs are well separated."
    if exploration.counts[kept].min() < LEAST_SAMPLES:
        caption += f" A dash marks a class of fewer than {LEAST_SAMPLES} samples."
    if len(kept) < len(classes):
        caption += f" Only the {len(kept)} largest classes are shown."
    side = Header("", [classes[at] for at in kept])
    shades = np.where(values >= GOOD, 0.12, -0.08 - 0.92 * (1 - values / GOOD))
    yield matrix("Every pair", side, side, cells, shades, caption=caption)


def _largest_classes(exploration: Exploration) -> Array:
    """The indices of as many classes as a figure can hold, in the legend's order."""
    return np.sort(np.argsort(-exploration.counts, kind="stable")[:_MOST_CLASSES])


def _signatures(exploration: Exploration) -> Iterator[Block]:
    """All classes together, and then each alone."""
    kept = _largest_classes(exploration)
    drawn = evenly_spaced(len(exploration.features), _MOST_DRAWN)
    cells = class_cells(exploration.samples.legend)
    classes, names = [cells[at] for at in kept], [exploration.features[at] for at in drawn]

    def cut(whole: Signatures) -> tuple[Array, Array]:
        return whole.means[np.ix_(kept, drawn)], whole.deviations[np.ix_(kept, drawn)]

    signatures = exploration.signatures
    raw, scaled = cut(signatures), cut(signatures.standardised())
    text = "Classes can be told apart where their lines lie further apart than their spreads."
    if not signatures.share_units:
        text += (
            " The features differ too much in size to share an axis, as they do when their units "
            "differ, so they are drawn standardised."
        )
    if len(kept) < len(cells):
        text += f" Only the {len(kept)} largest classes are drawn."
    if len(drawn) < len(exploration.features):
        text += f" Only {len(drawn)} evenly spaced features are drawn."
    yield paragraph(text)
    if signatures.share_units:
        yield signature_chart("Mean of each class", "Value", names, classes, *raw)
    if len(names) > 1:
        unit = "Standard deviations from the mean"
        yield signature_chart("Mean of each class, standardised", unit, names, classes, *scaled)
        caption = (
            "The shading reaches one standard deviation each way, on the same axes for all. A wide "
            "band suggests a class that mixes several covers, or clouds and shadows among its "
            "samples."
        )
        yield signature_panels(names, classes, *raw if signatures.share_units else scaled, caption)


def _relations(exploration: Exploration) -> Block:
    signatures, samples = exploration.signatures, exploration.samples
    eta_squared, classes = signatures.eta_squared, class_cells(samples.legend)
    offsets = np.nan_to_num(signatures.standardised().means)
    missing = 1 - signatures.counts.sum(axis=0) / len(samples)
    order, varies = np.argsort(-eta_squared, kind="stable")[:_MOST_LISTED], signatures.scale > 0
    rows = []
    for at, bar in zip(order, share_bars(eta_squared[order]), strict=True):
        name = Cell(exploration.features[at], note="" if varies[at] else "constant")
        ends = [classes[pick(offsets[:, at])] for pick in (np.argmax, np.argmin)]
        gaps = [percent(missing[at])] if missing.any() else []
        rows.append([name, bar, *(ends if eta_squared[at] else [UNDEFINED] * 2), *gaps])
    caption = (
        "The share of a feature’s variance that lies between the classes (eta squared). Chance "
        f"alone gives about {percent((len(classes) - 1) / (len(samples) - 1))}, and more with few "
        "polygons. Each feature is taken alone: a weak one can still help beside others, or single "
        "out a small class."
    )
    if len(order) < len(eta_squared):
        caption += f" Only the first {len(order)} are listed."
    header = ["Feature", "Explained by the class", "Highest in", "Lowest in"]
    header += ["Missing"] if missing.any() else []
    title = "Relation to the class"
    return table(title, header, rows, caption=caption, fold=True, ranked=True, kind="relations")


def _correlations(exploration: Exploration) -> Iterator[Block]:
    names, r = [exploration.features[at] for at in exploration.compared], exploration.correlations
    title = "Correlation between features"
    caption = (
        "Pearson’s r, from −1 (red) through 0 (white) to 1 (blue). Features near either end say "
        "much the same, so one of them may do."
    )
    if np.isnan(r).any():
        caption += " Pairs with too few values in common have no figure."
    if len(names) > DENSE_COLUMNS:
        yield correlation_chart(title, names, r, caption)
    elif len(names) > 1:
        side = Header("", [Cell(name) for name in names])
        texts = [[number(value, 2) for value in row] for row in r.tolist()]
        yield matrix(title, side, side, texts, r, caption=caption)


def _scatters(exploration: Exploration) -> Iterator[Block]:
    samples, views = exploration.samples, exploration.views
    outlying = [suspect.rows for suspect in exploration.screening.suspects if suspect.stands_out]
    ringed = np.isin(views.rows, np.concatenate([[-1], *outlying]))
    text = "Each point is a sample, placed by its standardised features."
    if len(views.rows) < len(samples):
        text += f" A random {len(views.rows):,} are drawn, shared evenly among the classes."
    yield paragraph(text + " Rings mark the clearest of the labels to check." * bool(ringed.any()))

    def plot(title: str, view: View, axis: str, caption: str) -> Block:
        axes = [
            Series(axis.format(at + 1, *map(percent, view.shares[at : at + 1])), values)
            for at, values in enumerate(view.places.T)
        ]
        y, classes = samples.y[views.rows], class_cells(samples.legend)
        return scatter_chart(title, axes, y, classes, ringed, caption, view is not views.tsne)

    caption = (
        "The directions in which the samples vary most, found without the labels. Classes that "
        "overlap here may still differ in other directions."
    )
    yield plot("Principal components (PCA)", views.pca, "PC{} ({} of the variance)", caption)
    if len(exploration.compared) > 1:
        caption = "The directions that best separate the classes, found with the labels."
        if views.fitted < 10 * len(exploration.compared):
            caption += (
                " With so few samples for so many features, even random labels would look "
                "separate here: trust the separability figures instead."
            )
        axis = "LD{} ({} of the variance between classes)"
        yield plot("Linear discriminants (LDA)", views.lda, axis, caption)
    if views.tsne:
        caption = (
            "Similar samples lie together, without regard to their labels. Look for points amid "
            "another class, and for classes in several clumps. The sizes of clumps and the "
            "distances between them mean nothing."
        )
        yield plot("Neighbourhoods (t-SNE)", views.tsne, "t-SNE {}", caption)
