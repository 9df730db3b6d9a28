"""Bringing an image to the radiometry of a reference, by the pixels that did not change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..features.recipe import METADATA_KEY
from ..features.scales import usual_range
from ..features.stack import Stack, StackLike, as_stack
from ..rasters.alignment import covered
from ..rasters.blocks import Block, Blocks
from ..rasters.features import Band, Feature, Kind
from ..rasters.regridded import regridded
from ..rasters.stretch import colour_style, feature_ramp_style
from ..rasters.writer import Profile, require_geotiff
from ..runtime.arrays import Array
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.options import DEFAULT_EXCLUDED, MIN_CORRELATION
from ..runtime.outputs import PathLike, outputs
from ..runtime.text import counted, folded, matches, split_names
from .band_pairs import Pairs, pair_bands, rename_text
from .mad import GOOD_CORRELATION, Lines, correlations, orthogonal_regression, unchanged_pixels
from .pixel_sample import sample_pixels

_PIXELS, _MOST_VALUES, _HELD_OUT = 30_000, 3_000_000, 1 / 3
_FEWEST_PIXELS, _FEWEST_HELD_OUT, _LEAST_UNCHANGED = 100, 20, 0.1
_MOST_MAD_BANDS, _MOST_CODES = 24, 12
_BETTER_ORDER = 4


@dataclass(frozen=True, eq=False)
class Radiometry:
    """For each of `names`, output = `gains` * image + `offsets`, like that of `reference_names`.

    `image` and `reference` hold (pixels, bands) of unchanged pixels that the fit has not seen, and
    the figures describe those. `copied` are the bands that were written as they are.
    """

    image_name: str
    reference_name: str
    names: list[str]
    reference_names: list[str]
    gains: Array
    offsets: Array
    image: Array
    reference: Array
    n_sampled: int
    n_unchanged: int
    copied: Sequence[str] = ()

    @property
    def unchanged_share(self) -> float:
        """Of the pixels that have every band in both images."""
        return self.n_unchanged / self.n_sampled

    @property
    def correlations(self) -> Array:
        return correlations(self.image, self.reference)

    @property
    def correlation(self) -> float:
        """That of the median band."""
        return float(np.median(self.correlations))

    @property
    def rmse_before(self) -> Array:
        return np.asarray(np.sqrt(np.square(self.image - self.reference).mean(axis=0)))

    @property
    def rmse_after(self) -> Array:
        return replace(self, image=self.image * self.gains + self.offsets).rmse_before

    def cautions(self) -> list[str]:
        """What limits the result, for the log and the report."""
        if np.array_equal(self.image, self.reference):
            return [
                "The unchanged pixels are the same in both images, so nothing was adjusted. If "
                "one file holds both dates, pair them with `rename`, such as 2023=2024."
            ]
        if not (weak := _bands_below(self, GOOD_CORRELATION)):
            return []
        return [
            f"Even the unchanged pixels correlate weakly in {weak}. Their level and spread now "
            "match the reference, but single pixels do not, as between seasons. Assess the map, "
            "and compare it with one from a model trained on this image."
        ]


def match_radiometry(
    rasters: StackLike,
    reference: StackLike,
    output: PathLike,
    *,
    band_matching: str = "name",
    rename: str = "",
    min_correlation: float = MIN_CORRELATION,
    seed: int = 0,
    job: Job | None = None,
) -> Radiometry:
    """Write the image as Float32 in the units of `reference`, on its own grid and with its names.

    Each band gets a gain and an offset, fitted to the pixels that IR-MAD finds unchanged. `rename`,
    such as `2023=2024`, turns the reference's band names into the image's. A fit is refused if the
    median band correlates by less than `min_correlation` on held-out unchanged pixels.

    >>> fit = core.match_radiometry("sentinel2.tif", "sentinel2.tif", "matched.tif")
    >>> float(fit.gains[0]), fit.unchanged_share
    (1.0, 1.0)
    """
    job = job or Job()
    if not 0 <= min_correlation <= 1:
        raise LandlearnError(f"`min_correlation` is {min_correlation:g}. Give one from 0 to 1.")
    require_geotiff(output)
    with outputs() as files:
        image, other = job.without_progress().call(lambda: (as_stack(rasters), as_stack(reference)))
        files.protect([*image.files, *other.files])
        files.reserve([output])
        for stack in image, other:
            stack.require_bands()
            stack.describe(job)
        pairs = pair_bands(image, other, band_matching, rename, job)
        measured = {a: b for a, b in pairs.items() if Kind.CATEGORICAL not in (a.kind, b.kind)}
        X, Y = _sample(image, other, measured, seed, job.part(0, 0.4))
        fit = job.part(0.4, 0.5).call(lambda: _fit(X, Y, measured, image, other, seed))
        if band_matching == "name":
            _require_band_order(fit)
        _require_correlation(fit, min_correlation)
        bands = _written(image, pairs, job)
        fit = replace(fit, copied=[band.name for band in bands if band.name not in fit.names])
        _write(bands, fit, other, output, job.part(0.5, 1))
    _log(fit, pairs, job)
    return fit


def _title(stack: Stack) -> str:
    return listing(stack.titles, 3)


def _sample(image: Stack, other: Stack, pairs: Pairs, seed: int, job: Job) -> list[Array]:
    """The same random pixels of both, on the coarser grid: finer pixels would vary more."""
    if not pairs:
        raise _nothing_to_match(image, other)
    grids = image.grid, other.grid
    sizes = [replace(g, crs=g.crs or grids[0].crs or grids[1].crs).pixel_size for g in grids]
    grid, finer = grids[::-1] if sizes[1] > 1.05 * sizes[0] else grids
    if not (area := covered(grid, finer)).size:
        raise LandlearnError(
            f"'{_title(image)}' has no area in common with '{_title(other)}', so no pixel can be "
            "compared. Check the CRS of both, or choose a `reference` of the same place."
        )
    bands = regridded([*pairs], grid, _title(image))
    bands += regridded([*pairs.values()], grid, _title(other))
    count = min(_PIXELS, _MOST_VALUES // len(bands))
    both, _ = sample_pixels(Blocks.of(bands, job, area=area), area, count, seed, job)
    if len(both) < _FEWEST_PIXELS:
        raise LandlearnError(
            f"'{_title(image)}' and '{_title(other)}' share only {counted(len(both), 'pixel')} "
            f"with every band, and {_FEWEST_PIXELS} are needed. Choose a `reference` with more "
            "clear ground in common."
        )
    return np.hsplit(both.astype(np.float64), 2)


def _fit(X: Array, Y: Array, pairs: Pairs, image: Stack, other: Stack, seed: int) -> Radiometry:
    n_values = np.array([[len(np.unique(band)) for band in own.T] for own in (X, Y)])
    varies, is_coarse = n_values.min(axis=0) > 1, n_values.max(axis=0) <= _MOST_CODES
    if not varies.any():
        raise _nothing_to_match(image, other)
    # A band that both share, such as elevation, would make any fit look good.
    if (differs := varies & (X != Y).any(axis=0)).any():
        varies = differs
    used = np.flatnonzero(varies & ~is_coarse if (varies & ~is_coarse).any() else varies)
    used = used[:: -(-len(used) // _MOST_MAD_BANDS)]
    is_fitted = np.arange(len(X)) >= _HELD_OUT * len(X)
    unchanged = unchanged_pixels(X[:, used], Y[:, used], is_fitted, seed)
    fitted, held = unchanged & is_fitted, unchanged & ~is_fitted
    titles = _title(image), _title(other)
    if unchanged.mean() < _LEAST_UNCHANGED or held.sum() < _FEWEST_HELD_OUT:
        raise _too_little(*titles, f"{unchanged.sum():,} of {len(X):,} sampled pixels")
    x, y = X[fitted], Y[fitted]
    # Few values that mostly stay, or that no line relates, are codes that no file declares.
    are_codes = is_coarse & (((x == y).mean(axis=0) > 1 / 2) | (correlations(x, y) < 1 / 2))
    are_codes[used] = False
    kept = np.flatnonzero(varies & ~are_codes)
    names = [[band.name for band in own] for own in (pairs, pairs.values())]
    own_names, other_names = ([own[at] for at in kept] for own in names)
    lines = orthogonal_regression(x[:, kept], y[:, kept])
    checked = X[held][:, kept], Y[held][:, kept]
    counts = len(X), int(unchanged.sum())
    return Radiometry(*titles, own_names, other_names, *lines, *checked, *counts)


def _nothing_to_match(image: Stack, other: Stack) -> LandlearnError:
    return LandlearnError(
        f"Every band that '{_title(image)}' and '{_title(other)}' share is constant or holds "
        "codes, so there is nothing to match. Give imagery in `rasters` and `reference`."
    )


def _too_little(image: str, reference: str, found: str, more: str = "") -> LandlearnError:
    return LandlearnError(
        f"Too little is unchanged between '{image}' and '{reference}': {found}. Check that they "
        "line up, choose a `reference` of the same season with less cloud, or train a model on "
        f"each date.{more}"
    )


def _bands_below(fit: Radiometry, limit: float) -> str:
    found = zip(fit.names, fit.correlations, strict=True)
    below = [f"{name} ({own:.2f})" for name, own in found if own < limit]
    return listing(below, 12) if below else ""


def _require_correlation(fit: Radiometry, least: float) -> None:
    if fit.correlation < least:
        found = (
            f"even the steadiest pixels correlate by under {least:g} in {_bands_below(fit, least)}"
        )
        more = " To accept a poorer fit, lower `min_correlation`."
        raise _too_little(fit.image_name, fit.reference_name, found, more)
    if inverse := _bands_below(fit, -GOOD_CORRELATION):
        raise LandlearnError(
            f"'{fit.image_name}' is bright where '{fit.reference_name}' is dark in {inverse}, so "
            "those are not the same quantity. Leave them out with `exclude_bands`."
        )


def _require_band_order(fit: Radiometry) -> None:
    """IR-MAD finds the same pixels in any order of bands, so they show a wrong order."""
    cross = np.array([correlations(band[:, None], fit.reference) for band in fit.image.T])
    costs = np.log(1 - cross.clip(0) ** 2 + 1e-6)
    best = linear_sum_assignment(costs)[1]
    moved = np.flatnonzero(best != np.arange(len(best)))
    if len(moved) and (costs[moved, moved] - costs[moved, best[moved]]).mean() > np.log(
        _BETTER_ORDER
    ):
        found = (f"{fit.names[at]} is like {fit.reference_names[best[at]]}" for at in moved)
        raise LandlearnError(
            f"The bands of '{fit.image_name}' seem to be in another order than those of "
            f"'{fit.reference_name}': {listing(found, 12)}. Pair them with `rename`. If the order "
            "is right, set `band_matching='position'`."
        )


def _written(image: Stack, pairs: Pairs, job: Job) -> list[Feature]:
    """The paired bands, codes and quality flags. Other bands would stay in the wrong units."""
    flags = split_names(DEFAULT_EXCLUDED)
    quality = {
        band
        for band in image.bands
        if band in image.excluded and any(matches(band.name, flag) for flag in flags)
    }
    unpaired = [b for b in image.features if b not in pairs and b.kind != Kind.CATEGORICAL]
    if unpaired:
        job.warn(
            f"Left out, as the reference has no such band: {listing(b.name for b in unpaired)}. "
            "If it has them under other names, set `rename`."
        )
    kept = {*image.features, *quality} - {*unpaired}
    others = [band for band in image.features if not isinstance(band, Band)]
    return [band for band in (*others, *image.bands) if band in kept]


def _write(bands: list[Feature], fit: Radiometry, other: Stack, output: PathLike, job: Job) -> None:
    names = [band.name for band in bands]
    lines, places = Lines(np.ones(len(names)), np.zeros(len(names))), [*map(names.index, fit.names)]
    lines.gains[places], lines.offsets[places] = fit.gains, fit.offsets
    ends = [usual_range(band) for band in fit.reference.T]
    style = feature_ramp_style(*ends[0])
    if len(ends) > 2:
        known = [folded(name).rpartition("_")[2] for name in fit.names]
        colours = ["red", "green", "blue"]
        shown = [*map(known.index, colours)] if {*colours} <= {*known} else [2, 1, 0]
        style = colour_style([places[at] + 1 for at in shown], [ends[at] for at in shown])
    # The values now stand for the reference's, and so for the season and level of its composite.
    recipe = replace(other.recipe, derived=(), products=None)
    metadata = {METADATA_KEY: recipe.to_text()} if recipe else {}
    profile = Profile(names, np.float32, np.nan, style, metadata)
    blocks = Blocks.of(bands, job, work_bytes=4 * len(bands) + 8)
    blocks.write(partial(_adjust, lines), {output: profile}, job)


def _adjust(lines: Lines, block: Block) -> tuple[list[Array], None]:
    values = np.empty((len(block.features), *block.window.shape), np.float32)
    for band, plane, gain, offset in zip(values, block.read(), *lines, strict=True):
        with np.errstate(over="ignore"):
            band[:] = plane.floats() * gain + offset
    return [values], None


def _log(fit: Radiometry, pairs: Pairs, job: Job) -> None:
    job.info(
        f"Matched {counted(len(fit.names), 'band')} by {fit.n_unchanged:,} unchanged pixels, "
        f"{fit.unchanged_share:.0%} of those sampled."
    )
    rows = zip(fit.names, fit.gains, fit.offsets, fit.correlations, strict=True)
    job.info(listing((f"{n}: {g:.4g} x {o:+.4g} (r = {r:.3f})" for n, g, o, r in rows), 20))
    if fit.copied:
        job.info(f"Copied as they are, being constant, codes or shared: {listing(fit.copied)}.")
    if text := rename_text([b.name for b in pairs.values()], [b.name for b in pairs]):
        job.info(f"To map it with a model of the reference, set `rename` of `predict()` to: {text}")
    for caution in fit.cautions():
        job.warn(caution)
