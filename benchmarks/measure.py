"""Wall time and peak memory."""

from __future__ import annotations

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


if __name__ == "__main__":
    wall = seconds(lambda: subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True))
    unit = 1 if sys.platform == "darwin" else 1024
    print(wall, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
