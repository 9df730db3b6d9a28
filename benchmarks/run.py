"""Time Landlearn against a good scikit-learn script, and print the ratios as Markdown.

The data folder is LANDLEARN_DATA, or else ../shared/data beside the checkout. Scenes are kept in
build/benchmarks. To add a case, write a function from `Settings` to rows and list it in `CASES`.
"""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable, Iterable

import areas
import assessment
import change
import clustering
import composites
import derived
import estimators
import guidance
import maps
import objects
import others
import peers
import prediction
import sampling
import searches
import segmentation
import selection
import series
import shap_values
import startup
import training
import validation
import workloads
from case import Row, Settings

from landlearn.core import Job

CASES: dict[str, Callable[[Settings], Iterable[Row]]] = {
    "forest": prediction.forest,
    "untuned_forests": prediction.untuned_forests,
    "forest_peers": peers.forest,
    "svm": prediction.svm,
    "classifiers": estimators.classifiers,
    "regressors": estimators.regressors,
    "kernel_pca": estimators.kernel_pca,
    "clustering": clustering.kmeans,
    "perceptrons": estimators.perceptrons,
    "sampling": sampling.points,
    "training": training.classifiers,
    "svm_grid": searches.svm_grid,
    "rfe": selection.rfe,
    "permutation": selection.permutation,
    "shap": shap_values.trees,
    "cfs": selection.cfs,
    "assessment": assessment.design_and_assess,
    "areas": areas.by_zone,
    "change": change.two_maps,
    "joint_change": change.planted_change,
    "object_features": objects.features,
    "derived": derived.windows,
    "applicability": guidance.area_of_applicability,
    "suggestions": guidance.suggestions,
    "segment": segmentation.mean_shift,
    "validation": validation.known_truths,
    "maps": maps.default_maps,
    "composites": composites.statistics,
    "series": series.statistics,
    "others": others.algorithms,
    "startup": startup.provider,
}


def main() -> None:
    """Run the chosen cases, printing each row when it is ready."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES)
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full pixel count")
    parser.add_argument("--threads", type=int, default=0, help="for both sides; 0 means all")
    parser.add_argument("--no-qgis", action="store_true", help="skip the qgis_process runs")
    chosen = parser.parse_args()
    if chosen.scale <= 0 or chosen.threads < 0:
        parser.error("--scale must be positive and --threads at least 0.")
    if not workloads.DATA.is_dir():
        parser.error(f"There is no data in {workloads.DATA}. Set LANDLEARN_DATA to its folder.")
    threads = Job(threads=chosen.threads).workers
    settings = Settings(chosen.workloads, chosen.scale, threads, not chosen.no_qgis)
    for name in chosen.cases:
        print(f"\n## {name}, {threads} threads\n\n{inspect.getdoc(CASES[name])}\n", flush=True)
        for index, row in enumerate(CASES[name](settings)):
            if index == 0:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
