"""A map of k-means clusters, which needs no labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ..features.roles import BandFinder
from ..features.stack import Stack, StackLike, as_stack
from ..models.kmeans import fit_centres
from ..models.model import Model
from ..models.predictors.centres import Centres
from ..models.predictors.linear import Standardise
from ..rasters.blocks import Block, Blocks
from ..rasters.classmap import class_profile
from ..rasters.colours import distinct_colours
from ..rasters.features import Feature
from ..rasters.grid import Box, Extent, Window, extent_window
from ..rasters.kinds import measured_bands
from ..rasters.legend import LandClass, Legend
from ..rasters.pixelwise import Computed, Coverage, OutputRaster, pixel_by_pixel, write_computed
from ..rasters.source import RasterLike
from ..rasters.tally import tallying
from ..rasters.writer import VIRIDIS, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.limits import MAX_CLASSES
from ..runtime.options import DEFAULT_CLUSTERS
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted
from ..runtime.versions import versions
from ..samples.footprints import open_mask
from ..samples.reading import TableLike
from ..samples.targets import as_target_type
from ..scenes.composites import report_gaps, require_bands
from .overview import Overview, OverviewBuilder
from .pixel_sample import sample_pixels

_FITTED_PIXELS, _FITTED_VALUES, _FEWEST_PIXELS = 50_000, 3_000_000, 2000
_TOLERATED_UNMAPPED = 0.01
# Bands to show as red, green and blue. The first two make plants green and water dark.
_COMPOSITES = ("swir1", "nir", "red"), ("red", "nir", "blue"), ("red", "green", "blue")
_STRETCH, _DARKEST, _BRIGHTEST, _GAMMA = (1, 99), 35, 240, 0.75
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Clustering:
    """The `model` of the clusters, which were found among `rows` pixels.

    `means` and `deviations` are (clusters, features) over those pixels, in the features' units.
    `pixels` counts each cluster on the whole map. `shown` names the features whose means give the
    clusters their red, green and blue; without any, the colours are a ramp.
    """

    model: Model
    scaling: Standardise
    rows: int
    means: Array
    deviations: Array
    explained_variance: float
    shown: list[str]
    pixels: Array
    coverage: Coverage
    overview: Overview | None

    @property
    def shares(self) -> Array:
        """Each cluster's share of the mapped pixels."""
        return self.pixels / self.pixels.sum()


def cluster_image(
    rasters: StackLike,
    output: PathLike,
    clusters: int = DEFAULT_CLUSTERS,
    *,
    mask: TableLike | RasterLike | None = None,
    invert_mask: bool = False,
    extent: Extent | Box | None = None,
    seed: int = 0,
    overview: bool = False,
    job: Job | None = None,
) -> Clustering:
    """Write a map of k-means clusters of the standardised features, with a QGIS style beside it.

    The centres are fitted to a random draw of the pixels to be mapped. Clusters are numbered from 1
    by the mean of their standardised features: for imagery, from dark to bright. `predict` gives
    the same map from the result's `model`. `overview` adds a picture of the map for its report.

    >>> clustering = core.cluster_image("sentinel2.tif", "clusters.tif", 5)
    >>> clustering.model.legend.codes, int(clustering.pixels.sum())
    ([1, 2, 3, 4, 5], 276000)
    """
    job = job or Job()
    if not (isinstance(clusters, Integral) and 2 <= int(clusters) <= MAX_CLASSES):
        raise LandlearnError(
            f"`clusters` is {clusters!r}. Give a whole number from 2 to {MAX_CLASSES}: two or "
            "three for each cover that you expect is usual."
        )
    require_geotiff(output)
    with outputs() as files:
        stack = job.without_progress().call(lambda: as_stack(rasters))
        stack.require_bands()
        files.protect(stack.files)
        files.reserve([output])
        stack.describe(job)
        bands = measured_bands(stack.sorted_features, job)
        require_bands(bands)
        area, outside = (
            extent_window(stack.grid, extent),
            open_mask(mask, stack.grid, job, invert_mask),
        )
        blocks = Blocks.of(bands, job, area=area, mask=outside, work_bytes=4)
        rows = int(np.clip(_FITTED_VALUES // len(bands), _FEWEST_PIXELS, _FITTED_PIXELS))
        X, kept = sample_pixels(blocks, area, rows, seed, job.part(0, 0.25))
        _check_variation(X, stack, bands, job)
        scaling, stage, labels = job.part(0.25, 0.35).call(lambda: _fit(X, int(clusters), seed))
        if (count := stage.n_outputs) < clusters:
            job.warn(
                f"`clusters` is {clusters}, but the {counted(len(X), 'pixel')} to learn from hold "
                f"only {count} different sets of values, so there are {count} clusters."
            )
        members = [X[labels == index].astype(np.float64) for index in range(count)]
        means = np.array([own.mean(axis=0) for own in members])
        deviations = np.array([own.std(axis=0) for own in members])
        within = np.bincount(labels) @ np.square(deviations / scaling.scale).sum(axis=1)
        explained = float(1 - within / len(X) / np.count_nonzero(np.ptp(X, axis=0)))
        job.info(
            f"k-means on {counted(len(X), 'pixel')}: {count} clusters explain {explained:.1%} of "
            f"the variance of {counted(len(bands), 'standardised feature')}."
        )
        shown = _shown_columns(stack, bands)
        legend = _legend(means[:, shown], X[:, shown])
        model = _model(stack, bands, stage, legend, X, seed)
        builder = OverviewBuilder(model, bands, area) if overview else None
        written = _write(stage, legend, blocks, kept, output, builder, job.part(0.35, 1))
    names = [bands[column].name for column in shown]
    return Clustering(model, scaling, len(X), means, deviations, explained, names, *written)


def _check_variation(X: Array, stack: Stack, bands: Sequence[Feature], job: Job) -> None:
    constant = [band.name for band, own in zip(bands, X.T, strict=True) if own.min() == own.max()]
    pixels = f"the {counted(len(X), 'pixel')} to learn from"
    if len(constant) == len(bands):
        raise LandlearnError(
            f"No band of {listing(map(repr, stack.titles), 3)} varies over {pixels}, so there is "
            "nothing to cluster. Check `rasters`, `mask` and `extent`."
        )
    if constant:
        job.warn(f"Constant over {pixels}, and so of no effect: {listing(constant)}.")


def _fit(X: Array, count: int, seed: int) -> tuple[Standardise, Centres, Array]:
    """The scaling, the centres in their order, and the centre of each row."""
    scaling = Standardise.fit(X)
    scaled = scaling.apply(X.T)
    centres = fit_centres(scaled, count, seed)
    centres = centres[np.argsort(centres.mean(axis=1), kind="stable")]
    stage = Centres(scaling.mean, scaling.scale, centres)
    kept, labels = np.unique(stage.nearest(X.T), return_inverse=True)
    variance = max(float(np.square(scaled.T - centres[kept][labels]).mean()), _LEAST_VARIANCE)
    return scaling, replace(stage, centres=centres[kept], variance=variance), labels


def _shown_columns(stack: Stack, bands: Sequence[Feature]) -> list[int]:
    finder = BandFinder(stack.features, stack.excluded, "")
    for roles in _COMPOSITES:
        found = [[band for band in finder.with_role(role) if band in bands] for role in roles]
        if all(found):
            return [bands.index(own[0]) for own in found]
    return []


def _legend(means: Array, X: Array) -> Legend:
    """Colours as in a composite of the three columns, or else from dark to light."""
    if X.shape[1]:
        low, high = np.percentile(X, _STRETCH, axis=0)
        levels = ((means - low) / np.where(high > low, high - low, 1)).clip(0, 1)
        rgb = _DARKEST + (_BRIGHTEST - _DARKEST) * levels**_GAMMA
    else:
        ramp = np.array([list(bytes.fromhex(colour[1:])) for colour in VIRIDIS])
        places = np.linspace(0, len(ramp) - 1, len(means))
        rgb = np.column_stack([np.interp(places, np.arange(len(ramp)), own) for own in ramp.T])
    colours = distinct_colours(["#" + bytes(own).hex() for own in rgb.round().astype(int).tolist()])
    return Legend(tuple(LandClass(n, f"cluster {n}", own) for n, own in enumerate(colours, 1)))


def _write(
    stage: Centres,
    legend: Legend,
    blocks: Blocks,
    kept: dict[Window, Block],
    output: PathLike,
    builder: OverviewBuilder | None,
    job: Job,
) -> tuple[Array, Coverage, Overview | None]:
    """Write the map, count the pixels of each cluster, and gather the overview."""
    # No labels went into it, so it is not marked as a prediction and may be a feature.
    profile = replace(class_profile(legend), metadata={}, is_prediction=False)

    def apply(columns: list[Array]) -> Array:
        return np.add(stage.nearest(columns), 1, dtype=profile.dtype)[None]

    def compute(block: Block) -> Computed | None:
        return pixel_by_pixel(apply, None, kept.get(block.window, block))

    def summarise(computed: Computed) -> tuple[list[int], Any]:
        counts = [int(np.count_nonzero(computed.outputs == code)) for code in legend.codes]
        return counts, builder.part(computed, computed.outputs[0] - 1) if builder else None

    with tallying() as tally:
        rasters = {output: OutputRaster(profile, np.asarray)}
        coverage, summaries = write_computed(blocks, compute, rasters, job, 1, summarise)
    if not kept:
        report_gaps(blocks.features, tally, job)
    if coverage.unmapped_share > _TOLERATED_UNMAPPED:
        job.warn(
            f"{coverage.unmapped_share:.0%} of the area is left blank, as it lacks a band. Where "
            "only some bands have gaps, leave those out with `exclude_bands`."
        )
    counts, parts = zip(*summaries, strict=True)
    return np.sum(counts, axis=0), coverage, builder.join(parts, False) if builder else None


def _model(
    stack: Stack, bands: Sequence[Feature], stage: Centres, legend: Legend, X: Array, seed: int
) -> Model:
    features = [band.name for band in bands]
    return Model(
        features,
        as_target_type(legend),
        (stage,),
        sampled=stack.names,
        ranges=np.column_stack([X.min(axis=0), X.max(axis=0)]),
        target="cluster",
        settings={"estimator": "kmeans", "seed": int(seed), "samples": len(X)},
        versions=versions(),
        recipe=stack.recipe.only(features),
    )
