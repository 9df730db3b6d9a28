"""Rasters of principal, kernel principal or discriminant components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..features.stack import StackLike, as_stack
from ..models.model import apply_stages
from ..models.predictors.kernels import KernelMap
from ..models.predictors.linear import Linear, Standardise
from ..models.reduction import LANDMARKS, Projection, Reduction
from ..rasters.blocks import Blocks
from ..rasters.drawing import random_pixels
from ..rasters.grid import Box, Extent, extent_window
from ..rasters.kinds import measured_bands
from ..rasters.pixelwise import Coverage, OutputRaster, write_pixels
from ..rasters.source import RasterLike
from ..rasters.stretch import colour_style
from ..rasters.writer import Profile, ramp_style, require_geotiff
from ..runtime.arrays import Array, ratio
from ..runtime.errors import LandlearnError, listing, require_choice
from ..runtime.job import Job
from ..runtime.options import PROJECTIONS
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import Names, counted
from ..samples.dataset import prepare_samples
from ..samples.footprints import open_mask
from ..samples.reading import TableLike
from ..samples.sampling import sample_rasters

FITTED_PIXELS = 50_000
_FITTED_VALUES = 10_000_000
_STRETCH = 2, 98


class _Fit(NamedTuple):
    scaling: Standardise
    projection: Projection
    correlations: Array
    errors: Array | None
    style: str


@dataclass(frozen=True, eq=False)
class Components:
    """A `projection` of the standardised `features`, and what it does to the `rows` it learnt from.

    `correlations` is (components, features), and NaN for a constant feature. For PCA, `errors`
    holds each feature's RMSE, in its own units, when it is rebuilt from the components.
    """

    features: list[str]
    rows: int
    scaling: Standardise
    projection: Projection
    correlations: Array
    errors: Array | None
    coverage: Coverage

    @property
    def loadings(self) -> Array | None:
        """The weights (components, features) of the standardised features; a kernel has none."""
        stage = self.projection.stage
        return stage.weights if isinstance(stage, Linear) else None

    @property
    def explained_variance(self) -> float:
        return min(float(self.projection.shares[: len(self.projection.names)].sum()), 1.0)

    @property
    def reconstruction_rmse(self) -> float | None:
        """Over all the features, in their units."""
        return None if self.errors is None else float(np.sqrt(np.square(self.errors).mean()))


def reduce_dimensions(
    rasters: StackLike,
    output: PathLike,
    method: str = "pca",
    *,
    components: float = 0,
    kpca_gamma: float = 0,
    training: TableLike | None = None,
    class_field: str | None = None,
    label_raster: RasterLike | None = None,
    ignore_classes: Names = None,
    max_per_class: int = 5000,
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> Components:
    """Write a Float32 band a component, with a QGIS style beside the file.

    `components` is a count, a share of the variance if below 1, or 0 for the default. "lda" learns
    from the labelled pixels, and the others from a random draw of those that are to be mapped.

    >>> core.reduce_dimensions("sentinel2.tif", "components.tif", components=3).projection.names
    ['PC1', 'PC2', 'PC3']
    """
    job = job or Job()
    require_choice("method", method, PROJECTIONS)
    require_geotiff(output)
    reduction = Reduction(method, components, kpca_gamma)
    if method == "lda" and label_raster is None and (training is None or not class_field):
        raise LandlearnError(
            "`method='lda'` needs classes. Give `training` with `class_field`, or `label_raster`; "
            "pca and kpca need neither."
        )
    with outputs() as files:
        stack = as_stack(rasters)
        stack.require_bands()
        files.protect(stack.files)
        files.reserve([output])
        bands = measured_bands(stack.sorted_features, job)
        area = extent_window(stack.grid, extent)
        outside = open_mask(mask, stack.grid, job, invert_mask)
        if method == "lda":
            table = sample_rasters(
                stack,
                training,
                class_field,
                label_raster=label_raster,
                ignore_classes=ignore_classes,
                max_per_class=max_per_class,
                seed=seed,
                job=job.part(0, 0.25),
            )
            samples = prepare_samples(table, features=[band.name for band in bands], job=job)
            bands = [band for band in bands if band.name in samples.features]
            X, y, weights = samples.X, samples.y, samples.weights
        else:
            stack.describe(job)
            if training is not None or label_raster is not None:
                job.warn(f"The labels are not used by `method='{method}'`. Only lda needs them.")
            room = _FITTED_VALUES // len(bands) if method == "pca" else 0
            count = min(FITTED_PIXELS, max(room, LANDMARKS))
            X = random_pixels(bands, count, seed, job.part(0, 0.25), area=area, mask=outside)
            y, weights = None, None
        names = [band.name for band in bands]
        if not (X.max(axis=0) > X.min(axis=0)).any():
            raise LandlearnError(
                f"No band ({listing(names, 5)}) varies over the {counted(len(X), 'pixel')} to "
                "learn from, so there are no components. Check `rasters`, `mask` and `extent`."
            )
        scaling, projection, correlations, errors, style = job.part(0.25, 0.35).call(
            lambda: _fit(reduction, X, y, weights, seed)
        )
        _log(projection, components, len(X), job)
        raster = OutputRaster(Profile(projection.names, np.float32, np.nan, style), np.asarray)
        apply = partial(apply_stages, (scaling, projection.stage))
        blocks = Blocks.of(
            bands, job, area=area, mask=outside, work_bytes=5 * len(projection.names)
        )
        coverage = write_pixels(blocks, apply, {output: raster}, job.part(0.35, 1))
    return Components(names, len(X), scaling, projection, correlations, errors, coverage)


def _fit(reduction: Reduction, X: Array, y: Array | None, weights: Array | None, seed: int) -> _Fit:
    scaling = Standardise.fit(X, None, weights)
    scaled = apply_stages([scaling], X.T)
    (projection,) = reduction.fit(scaled.T, y, seed, weights)
    stage, errors = projection.stage, None
    if isinstance(stage, KernelMap) and not reduction.components:
        # A kernel's usual share can take ten times as many components as there are bands.
        most = X.shape[1]
        stage = replace(stage, weights=stage.weights[:most], offsets=stage.offsets[:most])
        projection = projection._replace(stage=stage)
    scores = apply_stages([stage], scaled)
    if projection.kind == "pca" and isinstance(stage, Linear):
        rebuilt = stage.weights.T @ (scores - stage.offsets[:, None])
        errors = (rebuilt - scaled).std(axis=1) * scaling.scale
    ends = np.percentile(scores[:3], _STRETCH, axis=1).T
    style = colour_style((1, 2, 3), ends.tolist()) if len(ends) == 3 else ramp_style(*ends[0])
    return _Fit(scaling, projection, _correlations(scores, scaled), errors, style)


def _correlations(first: Array, second: Array) -> Array:
    """Of each row of `first` with each row of `second`."""
    a, b = (rows - rows.mean(axis=1, keepdims=True, dtype=np.float64) for rows in (first, second))
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return ratio(a @ b.T, lengths).clip(-1, 1)


def _log(projection: Projection, wanted: float, rows: int, job: Job) -> None:
    kept = len(projection.names)
    job.info(
        f"{projection.kind.upper()} on {counted(rows, 'pixel')} keeps "
        f"{counted(kept, 'component')}, with {projection.shares[:kept].sum():.1%} of the variance."
    )
    if wanted > kept:
        limit = "these bands and classes" if projection.kind == "lda" else "these bands"
        job.warn(f"`components` is {wanted:g}, but {limit} give only {kept:,}.")
