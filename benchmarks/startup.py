"""What the plugin adds to the start of QGIS. Run as a script, it times one load."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from case import Row, Settings

_STARTS = 5
_HEAVY = ("numpy", "scipy", "sklearn", "numba", "jinja2")


def provider(settings: Settings) -> Iterator[Row]:
    """Importing the plugin and adding its provider, in fresh processes where QGIS has started."""
    if not settings.qgis:
        yield {"Skipped": "It needs QGIS."}
        return
    command = [sys.executable, __file__]
    runs = [
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        for _ in range(_STARTS)
    ]
    times = [float(run[0]) for run in runs]
    yield {
        "Algorithms": runs[0][1],
        f"Median of {_STARTS}": f"{statistics.median(times):.3f} s",
        "Slowest": f"{max(times):.3f} s",
        "Large packages imported": ", ".join(runs[0][2:]) or "none",
    }


def _load() -> None:
    from qgis.core import QgsApplication

    application = QgsApplication([], False)
    application.initQgis()
    before, start = set(sys.modules), time.perf_counter()
    import landlearn

    plugin = landlearn.classFactory(None)
    plugin.initProcessing()
    elapsed = time.perf_counter() - start
    count = len(application.processingRegistry().providerById("landlearn").algorithms())
    print(elapsed, count, *(name for name in _HEAVY if name in sys.modules.keys() - before))
    plugin.unload()
    application.exitQgis()


if __name__ == "__main__":
    _load()
