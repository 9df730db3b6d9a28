"""Time this checkout against a git revision of Landlearn, in turns, and print Markdown.

Each job runs through `qgis_process`, and in a QGIS that has run it before, which leaves out
start-up and imports. Cells give the best times of the revision and the checkout, and their ratio.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from measure import command_cost, qgis_command, seconds

type Jobs = Iterator[tuple[str, str, dict[str, Any]]]


def jobs(folder: Path, scale: float) -> Jobs:
    """A title, an algorithm and its parameters. Later jobs read what earlier ones wrote."""
    import assessment
    import objects
    import tables
    import workloads

    def files(**suffixes: str) -> dict[str, Path]:
        return {key: folder / f"{key}.{suffix}" for key, suffix in suffixes.items()}

    trained, maps = files(model="landlearn", report="html"), files(output="tif", probability="tif")
    for name in ("A", "B"):
        scene, samples = workloads.load(name).scene(scale), tables.samples(name, 1000)
        given = {"model": trained["model"], "rasters": scene}
        for kind in ("logistic", "knn", "svm", "random_forest"):
            training = {"samples": samples, "classifier": kind, **trained}
            yield f"{kind}, 1,000 rows of {name}", "trainclassifier", training
            yield f"{kind}, {name}", "predict", {**given, **maps}
        yield name, "applicability", {**given, "samples": samples, "output": folder / "area.tif"}
    table, page = files(output="gpkg"), files(report="html")
    yield "B", "explainmodel", {"model": trained["model"], "samples": samples, **table, **page}
    yield "B", "exploresamples", {"samples": samples, **page}
    yield "CFS, B", "selectfeatures", {"samples": samples, "method": "cfs", **trained, **table}
    yield "B", "suggestsamples", {"probability": maps["probability"], **table}
    yield "B", "smoothmap", {"map": maps["output"], "min_area": 1, "output": folder / "smooth.tif"}
    yield "B", "reducedimensions", {"rasters": scene, "components": 3, **files(output="tif")}
    points = {"training": tables.points("B", scene, 100_000), "class_field": "class"}
    yield "points on B", "samplerasters", {"rasters": scene, **points, "max_per_class": 0, **table}
    yield (
        "10,000 rows of A",
        "trainrandomforest",
        {"samples": tables.samples("A", 10_000), **trained},
    )
    image, segments = objects.scene(2 * scale)
    yield "SLIC", "segment", {"rasters": image, **files(output="tif")}
    yield "segments", "objectfeatures", {"rasters": image, "segments": segments, **table}
    classes = assessment.class_map("UTM", 1)
    yield "10,980 x 10,980", "designsample", {"map": classes, "output": folder / "design.gpkg"}
    reference = {"reference": folder / "design.gpkg", "class_field": "stratum"}
    yield "10,980 x 10,980", "assessaccuracy", {"map": classes, **reference, **table, **page}


def serve() -> None:
    """Run the jobs that come on standard input, and answer each with its seconds."""
    from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

    from landlearn.provider.provider import LandlearnProvider

    application, provider = QgsApplication([], False), LandlearnProvider()
    application.initQgis()
    application.processingRegistry().addProvider(provider)
    for name, parameters in map(json.loads, sys.stdin):
        given = {key.upper(): value for key, value in parameters.items()}
        context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
        run = partial(provider.algorithm(name).run, given, context, feedback, catchExceptions=False)
        print(seconds(run), flush=True)


def main() -> None:
    """Unpack the revision beside this checkout's environment, and time each job on both."""
    from case import scratch
    from workloads import CHECKOUT

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--scale", type=float, default=0.13, help="share of the full pixel count")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--algorithms", nargs="+", help="time only these; others run once")
    chosen = parser.parse_args()
    with scratch() as folder, scratch() as old, ExitStack() as stack:
        archive = subprocess.check_output(["git", "archive", chosen.revision], cwd=CHECKOUT)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        (old / ".env").symlink_to(sys.prefix)
        launchers = [str(root / "scripts" / "in-env") for root in (old, CHECKOUT)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        servers = [
            stack.enter_context(subprocess.Popen([each, "python", __file__, "--serve"], **pipes))
            for each in launchers
        ]

        def warm(side: int, name: str, parameters: dict[str, Any]) -> float:
            print(json.dumps([name, parameters], default=str), file=servers[side].stdin)
            return float(servers[side].stdout.readline())

        def cold(side: int, name: str, parameters: dict[str, Any]) -> float:
            return command_cost([launchers[side], *qgis_command(name, **parameters)])[0]

        print("| Algorithm | Job | `qgis_process` | In a running QGIS |\n|---|---|---|---|")
        for title, name, parameters in jobs(folder, chosen.scale):
            warm(1, name, parameters)
            if name in (chosen.algorithms or [name]):
                cells = []
                for timer in (cold, warm):
                    turns = [
                        [timer(s, name, parameters) for s in (0, 1)] for _ in range(chosen.repeats)
                    ]
                    before, after = map(min, zip(*turns, strict=True))
                    cells.append(f"{before:.2f} s, {after:.2f} s, {before / after:.2f}x")
                print(f"| {name} | {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()
