"""The bands of a model's features, read as they were read for its training."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..rasters.blocks import Block, Blocks
from ..rasters.features import Feature
from ..rasters.kinds import as_trained
from ..features.stack import Stack
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError
from ..runtime.job import Job
from ..samples.categories import Categories, count_unseen, has_names, report_unseen
from .matching import match_bands
from .model import Model


def model_bands(model: Model, stack: Stack, matching: str, rename: str, job: Job) -> list[Feature]:
    """`match_bands`, with each band of the kind that the model knows, whatever its file says."""
    bands = match_bands(model, stack, matching, rename, job)
    for name, band in zip(model.features, bands, strict=True):
        if has_names(model.categories.get(name, ())):
            raise LandlearnError(
                f"The model knows '{name}' by names, but {band} holds numbers. Train it on the "
                "codes, as `sample_rasters()` gives them, or use `predict_features()` on a table."
            )
    return as_trained(bands, [name in model.categories for name in model.features], job)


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
