"""The area of applicability: where a model has seen samples like the pixel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError, listing, require_choice
from ..job import Job
from ..models.file import ModelLike, load_model
from ..models.predictors.stage import Columns
from ..options import WEIGHTINGS
from ..outputs import PathLike, outputs
from ..rasters.grid import Box
from ..rasters.source import RasterLike
from ..rasters.stack import StackLike, as_stack
from ..rasters.styles import ramp_style
from ..rasters.writer import Layout
from ..samples.folds import make_folds
from ..samples.legend import LandClass, Legend
from ..samples.reading import TableLike, read_table
from .area import Extent, extent_window, open_mask
from .dissimilarity import Dissimilarity
from .feature_weights import feature_weights
from .known_samples import known_samples
from .matching import match_bands
from .predict import log_coverage
from .products import FLOAT_NODATA, Product, class_layout
from .ranges import require_training_units
from .tiles import Coverage, TileWork, write_tiles

_LEGEND = Legend((LandClass(0, "outside", "#b2338f"), LandClass(1, "inside", "#e4eedc")))
_RAMP = ("#1b7837", "#a6dba0", "#f7f7f7", "#de8cc4", "#8e0152")


@dataclass(frozen=True, eq=False)
class Applicability:
    """`inside` counts the pixels whose index is at most `threshold`.

    `training` holds the index of each sample that was held out.
    """

    threshold: float
    weights: dict[str, float]
    training: Array
    inside: int
    coverage: Coverage

    @property
    def inside_share(self) -> float:
        """Of the mapped pixels."""
        return self.inside / max(self.coverage.mapped, 1)


def applicability(
    model: ModelLike,
    samples: TableLike,
    rasters: StackLike,
    output: PathLike | None = None,
    *,
    dissimilarity: PathLike | None = None,
    weighting: str = "importance",
    group_field: str | None = None,
    folds: int = 5,
    block_size: float | None = None,
    validation: str = "groups",
    mask: TableLike | RasterLike | None = None,
    extent: Extent | Box | None = None,
    band_matching: str = "name",
    rename: str = "",
    check_ranges: bool = True,
    seed: int = 0,
    job: Job | None = None,
) -> Applicability:
    """Write the area (1 inside, 0 outside) and the index, for the pixels that `predict` maps.

    `samples` is the table that the model was trained on. The threshold comes from its folds, so
    give the options that the model was validated with: its accuracy then speaks for the inside.
    """
    job = job or Job()
    require_choice("WEIGHTING", weighting, WEIGHTINGS)
    if not (output or dissimilarity):
        raise LandlearnError("Nothing to write. Set OUTPUT or DISSIMILARITY.")
    with outputs() as files:
        model, stack = load_model(model, job), as_stack(rasters)
        files.protect(stack.files)
        files.reserve([output, dissimilarity])
        stack.describe(job)
        bands = match_bands(model, stack, band_matching, rename, job)
        area = extent_window(stack.grid, extent)
        outside = None if mask is None else open_mask(mask, stack.grid, job)
        if check_ranges:
            require_training_units(model, stack, bands, area, job.part(0, 0.02))
        table = read_table(samples, job=job)
        known = known_samples(model, table, group_field, validation, block_size, job)
        partition = make_folds(known, folds, seed)
        if not partition.is_honest:
            job.warn(
                f"'{table.name}' has too few groups to hold any out, so samples are measured to "
                "their neighbours and the area is too small. Label several places for each class."
            )
        weights = np.ones(len(model.features))
        if weighting == "importance":
            weights = feature_weights(model, known, seed, job.part(0.02, 0.15))
        index = Dissimilarity.fit(known.X, weights, partition, seed, job.part(0.15, 0.2))
        threshold, inside = index.threshold, []
        by_name = dict(zip(model.features, weights.tolist(), strict=True))
        ranked = sorted(by_name.items(), key=lambda item: -item[1])
        job.info(f"Weights: {listing((f'{name} {weight:.2f}' for name, weight in ranked), 40)}.")

        def apply(columns: Columns) -> Array:
            values = index.apply(columns)
            inside.append(int(np.count_nonzero(values <= threshold)))
            return values

        products = {output: _area(threshold), dissimilarity: _index(threshold)}
        paths = [path for path in products if path]
        work = TileWork(stack, bands, model.fill, apply, 1, [products[p] for p in paths], outside)
        coverage = write_tiles(work, paths, area, job.part(0.2, 1))
        log_coverage(coverage, work, job)
        held_out = index.training[~np.isnan(index.training)]
        result = Applicability(threshold, by_name, held_out, sum(inside), coverage)
        job.info(
            f"Inside the area of applicability, with a dissimilarity of at most {threshold:.4g}: "
            f"{result.inside_share:.1%} of the mapped pixels."
        )
    return result


def _area(threshold: float) -> Product:
    return Product(class_layout(_LEGEND), lambda index: (index <= threshold).view(np.uint8))


def _index(threshold: float) -> Product:
    """The ramp turns from green to purple at the threshold."""
    style = ramp_style(0, 2 * threshold or 1, colours=_RAMP)
    metadata = {"THRESHOLD": repr(threshold)}
    return Product(Layout(["dissimilarity"], np.float32, FLOAT_NODATA, style, metadata), np.asarray)
