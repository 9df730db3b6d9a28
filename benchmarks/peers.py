"""Forest prediction beside other programs."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import baseline
import numpy as np
import tables
import workloads
from case import Row, Settings, scratch
from measure import command_cost, outside, qgis_command, seconds
from osgeo import gdal
from sklearn.ensemble import RandomForestClassifier
from workloads import TREES, Workload

from landlearn import core
from landlearn.core.models.predictors.forest import ForestVotes

_PIXELS = 1_000_000
_RANGER = Path(__file__).with_name("ranger.R")


def forest(settings: Settings) -> Iterator[Row]:
    """A million pixels with 500 trees, file to file. Training is not timed.

    Each program grows its own forest, to full depth on the same samples, so the maps differ a
    little. Orfeo ToolBox and terra write only the classes; the others also write probabilities.
    """
    for workload in workloads.main_ones(settings.workloads):
        scene = workload.scene(settings.scaled(_PIXELS) / workload.pixels)
        with scratch() as folder:
            yield from _Race(workload, scene, folder, settings).rows()


@dataclass(frozen=True)
class _Race:
    """Each program writes a class map and gives its seconds, or None if it is not installed."""

    workload: Workload
    scene: Path
    folder: Path
    settings: Settings

    def rows(self) -> Iterator[Row]:
        programs = {
            "Landlearn, Python API": self._api,
            **({"Landlearn, qgis_process": self._qgis} if self.settings.qgis else {}),
            "scikit-learn": self._scikit_learn,
            "scikit-learn-intelex": self._intelex,
            "terra with ranger": self._ranger,
            "Orfeo ToolBox": self._orfeo,
        }
        results = []
        for title, program in programs.items():
            path, cells = self.folder / f"{len(results)}.tif", ["not installed, skipped", "", ""]
            if (elapsed := program(path)) is not None:
                results.append((elapsed, gdal.Open(str(path)).ReadAsArray()))
                ours, our_map = results[0]
                same = (results[-1][1] == our_map)[np.isin(our_map, self.workload.codes)]
                cells = [f"{elapsed:.2f} s", f"{elapsed / ours:.1f}x", f"{same.mean():.1%}"]
            figures = zip(("Time", "Over the Python API's", "Same class"), cells, strict=True)
            yield {"Workload": self.workload.name, "Program": title, **dict(figures)}

    def _api(self, path: Path) -> float:
        fitted, workload = self._fit(RandomForestClassifier), self.workload
        votes = ForestVotes.from_trees(fitted.estimators_, len(workload.image), fitted.n_classes_)
        model = core.Model(workload.features, core.Legend.from_codes(fitted.classes_), (votes,))
        core.save_model(model, saved := self.folder / "model.landlearn")
        predict, job, shares = core.predict, self.settings.job, _shares(path)
        return seconds(lambda: predict(saved, self.scene, path, probability=shares, job=job))

    def _qgis(self, path: Path) -> float:
        inputs = {"model": self.folder / "model.landlearn", "rasters": self.scene}
        outputs = {"output": path, "probability": _shares(path)}
        command = qgis_command("predict", **inputs, **outputs, threads=self.settings.threads)
        return command_cost(command)[0]

    def _scikit_learn(self, path: Path, kind: type = RandomForestClassifier) -> float:
        fitted, paths = self._fit(kind), [path, _shares(path)]
        return seconds(lambda: baseline.predict(fitted, self.scene, paths, self.settings.threads))

    def _intelex(self, path: Path) -> float | None:
        try:
            from sklearnex.ensemble import RandomForestClassifier as Accelerated
        except ImportError:
            return None
        return self._scikit_learn(path, Accelerated)

    def _fit(self, kind: type) -> RandomForestClassifier:
        fitted = kind(TREES, random_state=0, n_jobs=self.settings.threads)
        return fitted.fit(self.workload.samples, self.workload.codes).set_params(n_jobs=1)

    def _ranger(self, path: Path) -> float | None:
        check = outside("Rscript", "-e", "library(ranger); library(terra)")
        if subprocess.run(check, capture_output=True).returncode:
            return None
        workload, samples = self.workload, self.folder / "samples.csv"
        values = np.column_stack([workload.codes, workload.samples])
        header = ",".join(["class", *workload.features])
        np.savetxt(samples, values, "%.9g", ",", header=header, comments="")
        arguments = samples, self.scene, path, TREES, self.settings.threads
        return float(subprocess.check_output(outside("Rscript", _RANGER, *arguments)))

    def _orfeo(self, path: Path) -> float | None:
        if not shutil.which("otbcli_ImageClassifier"):
            return None
        workload, samples, model = self.workload, self.folder / "otb.gpkg", self.folder / "otb.txt"
        fields = workload.table("class", workload.codes).columns
        tables.write(samples, fields, np.zeros((len(workload.codes), 2)), "EPSG:32617")
        # Its defaults are 100 trees of depth 5, and fewer once the out-of-bag error is low.
        forest = {"nbtrees": TREES, "max": 25, "min": 1, "acc": 0}
        self._otb(
            "TrainVectorClassifier",
            *("-io.vd", samples, "-io.out", model, "-cfield", "class", "-classifier", "rf"),
            *("-feat", *workload.features),
            *(word for key, value in forest.items() for word in (f"-classifier.rf.{key}", value)),
        )
        return self._otb("ImageClassifier", "-in", self.scene, "-model", model, "-out", path)

    def _otb(self, program: str, *arguments: object) -> float:
        names = "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "OMP_NUM_THREADS"
        threads = dict.fromkeys(names, self.settings.threads)
        return command_cost(outside(f"otbcli_{program}", *arguments, **threads))[0]


def _shares(path: Path) -> Path:
    return path.with_suffix(".shares.tif")
