"""Choosing where blocks run: on the job's threads, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from ..rasters.blocks import Blocks
from ..rasters.features import Feature
from ..rasters.grid import Window
from ..rasters.writer import Profile
from ..runtime.job import Job


def scheduled_blocks(
    features: Sequence[Feature],
    profiles: Iterable[Profile],
    scheduler: str,
    job: Job,
    *,
    area: Window,
    mask: Feature | None,
    work_bytes: int,
    of: Callable[..., Blocks] = Blocks.of,
) -> Blocks:
    """Blocks for writing these rasters, on the cluster at `scheduler` unless that is blank."""
    sized = partial(of, features, area=area, mask=mask, work_bytes=work_bytes)
    if not (address := scheduler.strip()):
        return sized(job)
    from .cluster import on_cluster  # Dask is optional

    result_bytes = sum(profile.pixel_bytes for profile in profiles)
    executor = partial(on_cluster, address, result_bytes)
    return replace(sized(replace(job, threads=1)), executor=executor)
