"""Stated against true accuracy, for several designs of labels on scenes with a full truth."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import workloads
from case import Row, Settings, scratch
from truths import DESIGNS, accuracies, real_scene, simulated_scene

REAL_SCENES = {
    "nc_landsat7": ("landsat7_2000.tif", "landclass_1996.tif"),
    "indian_pines": ("indian_pines.tif", "ground_truth.tif"),
    "slovenia_s2_timeseries": ("ndvi_cloudfree.tif", "lulc.tif"),
}
# For each simulated scene, how far the bands drift from place to place, against noise of 1.
_SIMULATED = {"simulated, slight drift": 0.7, "simulated, strong drift": 2.0}
_SEEDS = 5


def known_truths(settings: Settings) -> Iterator[Row]:
    """Cross-validated less true accuracy, in points: the mean and the range over the seeds.

    The true accuracy is that of the map against the scene's full truth. The last column is the
    same difference with `validation="random"`.
    """
    seeds = range(settings.scaled(_SEEDS))
    for name in (*REAL_SCENES, *_SIMULATED):
        scenes = [
            real_scene(*(workloads.DATA / name / file for file in REAL_SCENES[name]))
            if name in REAL_SCENES
            else simulated_scene(_SIMULATED[name], seed)
            for seed in seeds
        ]
        for title, design in DESIGNS.items():
            with scratch() as folder:
                runs = [accuracies(scenes[s], design, s, folder, settings.job) for s in seeds]
            true, stated, at_random = 100 * np.array(runs).T
            errors = stated - true
            yield {
                "Scene": name,
                "Labels": title,
                "True": f"{true.mean():.1f}",
                "Stated": f"{stated.mean():.1f}",
                "Stated less true": f"{errors.mean():+.1f}",
                "Range": f"{errors.min():+.1f} to {errors.max():+.1f}",
                "With random folds": f"{(at_random - true).mean():+.1f}",
            }
