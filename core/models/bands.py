"""The bands of a model's features, read as they were read for its training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..features.definitions import build, needed
from ..features.stack import Stack
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature
from ..rasters.kinds import as_trained
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..runtime.text import folded
from ..samples.categories import Categories, count_unseen, has_names, report_unseen
from ..scenes.composites import require_bands
from .matching import BandNames, match_bands
from .model import Model


def model_bands(model: Model, stack: Stack, matching: str, rename: str, job: Job) -> list[Feature]:
    """The model's features. Only the bands behind them must be there, and only those are read."""
    derived, names = needed(model.recipe.derived, model.features)
    made = {own.name for own in model.recipe.derived}
    # The output of `derive_features` may stand in for the bands that it was computed from.
    if {*map(folded, model.features)} <= {*map(folded, stack.names)} and not _has(stack, names):
        derived, names, made = [], [*model.features], set()
    sampled = [name for name in model.sampled if name not in made]
    try:
        bands = match_bands(BandNames(names, sampled), stack, matching, rename, job)
    except LandlearnError as error:
        if model.recipe.compositing and not stack.recipe.compositing:
            raise LandlearnError(
                f"The model was trained on a composite: give the scenes in `scenes`. {error}"
            ) from error
        raise
    for name, band in zip(names, bands, strict=True):
        if has_names(model.categories.get(name, ())):
            raise LandlearnError(
                f"The model knows '{name}' by names, but {band} holds numbers. Train it on the "
                "codes, as `sample_rasters()` gives them, or use `predict_features()` on a table."
            )
    bands = as_trained(bands, [name in model.categories for name in names], job)
    found = dict(zip(names, bands, strict=True))
    found |= build(derived, found)
    features = [found[name] for name in model.features]
    require_bands(features)
    return features


def _has(stack: Stack, names: Sequence[str]) -> bool:
    known = {folded(alias) for band in (*stack.features, *stack.excluded) for alias in band.aliases}
    return all(folded(name) in known for name in names)


def report_unseen_pixels(model: Model, blocks: Blocks, job: Job) -> None:
    """Count the pixels with codes that training never saw. It reads only the bands of codes."""
    pairs = zip(model.features, blocks.features, strict=True)
    if coded := {name: band for name, band in pairs if name in model.categories}:
        work = partial(_count_unseen, {name: model.categories[name] for name in coded})
        own = replace(blocks, features=[*coded.values()])
        counts = np.sum(list(own.map(work, job)), axis=0)
        report_unseen(counts, [*coded], "pixel", job)


def _count_unseen(categories: Categories, block: Block) -> Array:
    if not block.n_inside:
        return np.zeros(len(categories), np.int64)
    inside = ... if block.outside is None else ~block.outside
    columns = (plane.floats(np.float32)[inside] for plane in block.read())
    return count_unseen(columns, [*categories], categories)
