"""Feature selection and explanation on workload B, against R's caret, Weka and scikit-learn."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import workloads
from case import Row, Settings
from measure import outside, seconds
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from landlearn import core
from landlearn.core.samples.folds import make_folds
from landlearn.core.selection.cfs import choose_by_correlation
from landlearn.core.selection.select import subset_sizes

_WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
_CARET = Path(__file__).with_name("caret_rfe.R")


def rfe(settings: Settings) -> Iterator[Row]:
    """Default RFE with its final model, against caret's `rfe` on the same folds and sizes.

    caret grows 500 trees everywhere. Landlearn ranks with 200, scores sizes with 50, and grows 500
    for the model and for a cross-validation that caret does not run. Each subset is then scored
    by the same forests on all other labelled pixels.
    """
    train, rest = _pixels(1000, bands=slice(0, 180, 3))
    samples, job = core.prepare_samples(train), core.Job(threads=settings.threads)
    found: list[core.Selection] = []
    ours = seconds(lambda: found.append(core.select_features(samples, job=job)))
    row = {"Landlearn": f"{ours:.1f} s", "Its subset": _score(found[0].selected, train, rest, job)}
    if shutil.which("Rscript"):
        folds = make_folds(samples, 5, 0, found[0].repeats).fold
        with TemporaryDirectory() as folder:
            header = ",".join(["class", *samples.features])
            _save(Path(folder, "samples.csv"), np.column_stack([samples.y, samples.X]), header)
            _save(Path(folder, "folds.csv"), folds.T)
            sizes = map(str, subset_sizes(None, len(samples.features)))
            command = outside("Rscript", _CARET, folder, settings.threads, *sizes)
            theirs, *selected = subprocess.check_output(command, text=True).split()
        row["caret"] = f"{float(theirs):.1f} s"
        row["caret's subset"] = _score(selected, train, rest, job)
        row["Ratio"] = f"{float(theirs) / ours:.1f}x"
    yield row


def permutation(settings: Settings) -> Iterator[Row]:
    """One repeat of a forest's permutation importance on 1,000 other pixels.

    Landlearn's time includes the importance by class and one partial dependence.
    """
    train, rest = _pixels(1000, bands=slice(0, 180, 3))
    job, held = core.Job(threads=settings.threads), rest.take(np.arange(1000))
    training = core.train(train, folds=2, job=job)
    forest = RandomForestClassifier(workloads.TREES, random_state=0)
    forest.fit(training.samples.X, training.samples.legend.labels[training.samples.y])
    X, y = core.prepare_samples(held).X, held.columns["class"]
    options = {"n_repeats": 1, "n_jobs": settings.threads}
    # The second call finds its worker processes started.
    theirs = min(seconds(lambda: permutation_importance(forest, X, y, **options)) for _ in range(2))
    one = training.model.features[:1]
    ours = seconds(
        lambda: core.explain_model(
            training.model, held, features=one, repeats=1, shap="none", job=job
        )
    )
    yield {
        "scikit-learn": f"{theirs:.2f} s",
        "Landlearn": f"{ours:.2f} s",
        "Ratio": f"{theirs / ours:.1f}x",
    }


def cfs(settings: Settings) -> Iterator[Row]:
    """One CFS on 200 bands and 5,000 pixels, against Weka less the time it takes to load them."""
    samples = core.prepare_samples(_pixels(5000, bands=slice(None))[0])
    chosen = set(choose_by_correlation(samples.X, samples.y).selected.tolist())
    ours = seconds(lambda: choose_by_correlation(samples.X, samples.y))
    row = {"Landlearn": f"{ours:.2f} s", "Features": str(len(chosen))}
    if _WEKA.is_file():
        with TemporaryDirectory() as folder:
            path = Path(folder, "samples.arff")
            header = [f"@attribute {name} numeric" for name in samples.features]
            header += [f"@attribute class {{{','.join(map(str, np.unique(samples.y)))}}}", "@data"]
            _save(
                path, np.column_stack([samples.X, samples.y]), "\n".join(["@relation r", *header])
            )
            java, printed = ["java", "-cp", str(_WEKA)], []
            search = [
                "weka.attributeSelection.CfsSubsetEval",
                "-s",
                "weka.attributeSelection.BestFirst",
            ]
            whole = seconds(
                lambda: printed.append(
                    subprocess.check_output([*java, *search, "-i", path], text=True)
                )
            )
            loading = seconds(lambda: subprocess.check_output([*java, "weka.core.Instances", path]))
        numbers = printed[0].partition("Selected attributes:")[2].partition(":")[0].split(",")
        row["Weka"], row["Ratio"] = f"{whole - loading:.2f} s", f"{(whole - loading) / ours:.1f}x"
        row["Same subset"] = "yes" if {int(number) - 1 for number in numbers} == chosen else "no"
    yield row


def _pixels(count: int, bands: slice) -> tuple[core.Table, core.Table]:
    """Random labelled pixels of Indian Pines, and all the others."""
    folder = workloads.DATA / "indian_pines"
    table = core.sample_rasters(
        folder / "indian_pines.tif", label_raster=folder / "ground_truth.tif"
    )
    names = ["class", *[name for name in table.columns if name[1:].isdigit()][bands]]
    table = core.Table("pines", {name: table.columns[name] for name in names})
    order = np.random.default_rng(0).permutation(len(table))
    return table.take(order[:count]), table.take(order[count:])


def _score(features: list[str], train: core.Table, rest: core.Table, job: core.Job) -> str:
    X, other = (
        np.column_stack([t.columns[name] for name in sorted(features)]) for t in (train, rest)
    )
    forest = RandomForestClassifier(2 * workloads.TREES, random_state=0, n_jobs=job.workers)
    accuracy = forest.fit(X, train.columns["class"]).score(other, rest.columns["class"])
    return f"{len(features)} features, {accuracy:.1%}"


def _save(path: Path, values: workloads.Array, header: str = "") -> None:
    np.savetxt(path, values, "%g", ",", header=header, comments="")
