"""Running the blocks of a prediction or a composite on a Dask cluster that already exists."""

from __future__ import annotations

import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

import distributed
from threadpoolctl import threadpool_limits

from ..rasters.blocks import MEMORY_BUDGET, Blocks
from ..rasters.grid import Grid, Window
from ..rasters.source import Raster
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.versions import versions
from ..scenes.files import read_grid

_CONNECT_SECONDS = 4
_SECONDS_WITHOUT_WORKERS = 60
_POLL_SECONDS = 0.02
_MOST_OPENED = 64

type _Work = Callable[[Window], Any]


def on_cluster(
    address: str, result_bytes: int, work: _Work, blocks: Blocks, job: Job
) -> Generator[Any]:
    """Yield `work(window)` in order, each of `result_bytes` a pixel.

    Workers read the rasters themselves, and never write.
    """
    rasters, windows = [(s.portable(), s.grid) for s in blocks.sources], blocks.windows
    with _connected(address, job) as client:
        threads = job.without_progress().call(lambda: _check_workers(client, address, rasters))
        job.info(f"Working on {threads:,} threads of the cluster at {address}.")
        ahead = max(2, min(2 * threads, MEMORY_BUDGET // (windows[0].size * result_bytes)))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task, it is sent once and the scheduler can make it again. Scattered data would
            # be lost with the last worker that held it.
            shipped = client.submit(partial(_same, work), pure=False)

        def submit(window: Window) -> Any:
            return client.submit(_run, shipped, *window, pure=False)

        waiting = deque(map(submit, windows[:ahead]))
        for done in range(len(windows)):
            result = _result(waiting.popleft(), client, address, job)
            waiting.extend(map(submit, windows[done + ahead : done + ahead + 1]))
            job.progress((done + 1) / len(windows))
            yield result


@contextmanager
def _connected(address: str, job: Job) -> Iterator[Any]:
    def connect() -> Any:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)

    try:
        client = job.without_progress().call(connect)
    except (OSError, ValueError) as error:
        raise LandlearnError(
            f"No Dask scheduler answers at '{address}' ({error}). Start one, or correct "
            "`scheduler`, which looks like tcp://host:8786."
        ) from error
    try:
        yield client
    except (OSError, CancelledError, distributed.KilledWorker) as error:
        raise LandlearnError(
            f"The cluster at {address} failed: {error}. Check its logs and its workers' memory."
        ) from error
    finally:
        client.close(timeout=_CONNECT_SECONDS)


def _check_workers(client: Any, address: str, rasters: list[tuple[Raster, Grid]]) -> int:
    """Make sure that every worker can do the work, and count their threads."""
    if not (threads := sum(client.nthreads().values())):
        raise LandlearnError(f"The cluster at {address} has no workers. Start at least one.")
    version = versions()["landlearn"]
    try:
        client.run_on_scheduler(versions)
        problems = client.run(_prepare_worker, rasters, version)
    except Exception as error:  # Dask passes on a failed import as a plain Exception
        raise LandlearnError(
            f"The cluster at {address} cannot run Landlearn ({error}). Install version {version} "
            "for its scheduler and for every worker."
        ) from error
    if unfit := {worker: problem for worker, problem in problems.items() if problem}:
        raise LandlearnError(f"On the worker {listing(unfit, 3)}: {next(iter(unfit.values()))}")
    return int(threads)


def _prepare_worker(rasters: list[tuple[Raster, Grid]], version: str) -> str:
    """What keeps this worker from giving the same blocks as the client would; empty if nothing."""
    threadpool_limits(1)
    if (own := versions()["landlearn"]) != version:
        return f"Landlearn is version {own}, not {version}. Install the same everywhere."
    remedy = "Every worker must see the same rasters at the same paths, on shared storage."
    step = -(-len(rasters) // _MOST_OPENED)
    for place, (raster, grid) in enumerate(rasters):
        # Of thousands of files, most are only looked for.
        if place % step and os.path.isfile(raster.source):
            continue
        try:
            found = read_grid(raster)
        except LandlearnError:
            return f"{raster.source} cannot be read. {remedy}"
        if (found.window, found.transform) != (grid.window, grid.transform):
            return f"{raster.source} is another raster. {remedy}"
    return ""


def _same(work: _Work) -> _Work:
    return work


def _run(work: _Work, *window: int) -> Any:
    return work(Window(*window))


def _result(future: Any, client: Any, address: str, job: Job) -> Any:
    asked = had_workers = time.monotonic()
    while not future.done():
        job.check()
        time.sleep(_POLL_SECONDS)
        if client.status != "running":
            raise OSError("the scheduler has gone")
        if (now := time.monotonic()) > asked + 1:
            asked, had_workers = now, now if client.nthreads() else had_workers
        if now > had_workers + _SECONDS_WITHOUT_WORKERS:
            raise LandlearnError(f"The cluster at {address} has lost all its workers.")
    return future.result()
