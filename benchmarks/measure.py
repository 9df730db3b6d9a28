"""Wall time and peak memory, of calls and of other programs."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence


def seconds(work: Callable[[], object]) -> float:
    """The wall time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command_cost(command: Sequence[str]) -> tuple[float, float]:
    """A command's wall time in seconds and peak memory in MB.

    A child's peak starts at the size of its parent, so this file is run as a small go-between.
    """
    done = subprocess.run([sys.executable, __file__, *command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    elapsed, megabytes = map(float, done.stdout.split())
    return elapsed, megabytes


def qgis_command(algorithm: str, **parameters: object) -> list[str]:
    """The command line for an algorithm, which is Landlearn's unless it names its provider."""
    name = algorithm if ":" in algorithm else f"landlearn:{algorithm}"
    settings = [f"{key.upper()}={value}" for key, value in parameters.items()]
    return ["qgis_process", "run", name, "--", *settings]


def outside(*command: object, **variables: object) -> list[str]:
    """A command for a system program, which the libraries of this environment would break."""
    prefix = os.path.join(sys.prefix, "")
    path = os.pathsep.join(folder for folder in os.get_exec_path() if not folder.startswith(prefix))
    kept = {"PATH": path, "HOME": os.path.expanduser("~"), **variables}
    return ["env", "-i", *(f"{name}={value}" for name, value in kept.items()), *map(str, command)]


if __name__ == "__main__":
    wall = seconds(lambda: subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True))
    unit = 1 if sys.platform == "darwin" else 1024
    print(wall, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
