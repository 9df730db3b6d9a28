"""Pairs of dates with planted change, and how well it is found. The tests use these too."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from truths import Scene, read_bands, real_scene, simulated_scene, spread_points, written

from landlearn import core
from landlearn.core.runtime.arrays import Array

_CHANGED_SHARE = 0.08
_PURITY = 0.95
_TRIES = 2000
_NOISE = 0.25  # of a band's standard deviation

type Pair = tuple[Scene, Scene]


def simulated_pair(drift: float, seed: int) -> Pair:
    """One landscape on two dates, each with noise and a drift from place to place of its own."""
    first, rng = simulated_scene(0, seed), np.random.default_rng([seed, 1])
    means, dates = 3 * np.eye(6)[:, first.truth - 1], []
    for _ in range(2):
        smooth = ndimage.gaussian_filter(rng.normal(size=means.shape), (0, 4, 4))
        bands = means + drift * smooth / smooth.std() + 1.2 * rng.normal(size=means.shape)
        dates.append(Scene(bands.astype(np.float32), first.truth))
    return dates[0], planted(dates[1], 12, rng)


def real_pairs(data: Path, seed: int) -> Iterator[tuple[str, Pair]]:
    """Scenes with a known truth, each as two dates whose errors differ."""
    rng, folder = np.random.default_rng(seed), data / "slovenia_s2_timeseries"
    series = real_scene(folder / "s2_l1c_5dates.tif", folder / "lulc.tif", most_bands=65)
    first, second = (Scene(series.bands[at : at + 13], series.truth) for at in (0, 52))
    yield "Slovenia, two real dates", (first, planted(second, 8, rng))
    folder = data / "indian_pines"
    pines = real_scene(folder / "indian_pines.tif", folder / "ground_truth.tif")
    first, second = (Scene(pines.bands[at::2], pines.truth) for at in (0, 1))
    yield "Indian Pines, two sets of bands", (first, planted(second, 8, rng))
    folder = data / "nc_landsat7"
    scene = real_scene(folder / "landsat7_2000.tif", folder / "landclass_1996.tif")
    spread = np.nanstd(scene.bands, axis=(1, 2), keepdims=True)
    noise = (_NOISE * spread * rng.normal(size=scene.bands.shape)).astype(np.float32)
    yield (
        "North Carolina, with noise",
        (scene, planted(Scene(scene.bands + noise, scene.truth), 12, rng)),
    )


def planted(scene: Scene, side: int, rng: np.random.Generator) -> Scene:
    """The scene with squares of one class overwritten by copies of squares of another."""
    bands, truth = scene.bands.copy(), scene.truth.copy()
    corners = {}
    for code in np.unique(truth[truth > 0]):
        share = ndimage.uniform_filter((truth == code) * 1.0, side, mode="constant")
        found = np.argwhere(share >= _PURITY) - side // 2
        if len(found := found[(found >= 0).all(axis=1)]):
            corners[code] = found
    for _ in range(_TRIES):
        if (truth != scene.truth).sum() >= _CHANGED_SHARE * np.count_nonzero(truth):
            break
        target, source = (
            tuple(slice(at, at + side) for at in rng.choice(corners[code]))
            for code in rng.choice([*corners], 2, replace=False)
        )
        if (truth[target] == scene.truth[target]).all():
            bands[:, *target], truth[target] = scene.bands[:, *source], scene.truth[source]
    return Scene(bands, truth)


def classified(
    pair: Pair, folder: Path, job: core.Job, smoothing: str, estimator: str = "random_forest"
) -> list[tuple[Path, Path]]:
    """The map and the probabilities of each date, from a model and random points of its own."""
    results = []
    method = core.Method(estimator, "trees=50" if estimator == "random_forest" else "")
    for date, scene in enumerate(pair):
        image = written(folder / f"image{date}.tif", scene.bands)
        points = spread_points(scene.truth, np.random.default_rng(date)).layer
        table = core.sample_rasters(image, points, "class", job=job)
        model = core.train(table, method, folds=2, job=job).model
        paths = folder / f"map{date}.tif", folder / f"probability{date}.tif"
        core.predict(model, image, paths[0], probability=paths[1], smoothing=smoothing, job=job)
        results.append(paths)
    return results


def both_rates(
    pair: Pair, folder: Path, job: core.Job, smoothing: str
) -> list[tuple[float, float]]:
    """The `rates` of comparing the two maps, and those of deciding from the probabilities."""
    results = []
    for before, after in zip(*classified(pair, folder, job, smoothing), strict=True):
        core.detect_change(before, after, changed=folder / "changed.tif", job=job)
        results.append(rates(read_bands(folder / "changed.tif")[0], pair))
    return results


def rates(changed: Array, pair: Pair) -> tuple[float, float]:
    """The share of the stable pixels that are called changed, and that of the changed ones."""
    before, after = (scene.truth for scene in pair)
    known = (before > 0) & (after > 0)
    false, found = (changed[known & own] == 1 for own in (before == after, before != after))
    return float(false.mean()), float(found.mean())
