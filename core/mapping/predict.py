"""Class, probability and uncertainty rasters from a model and imagery."""

from __future__ import annotations

from ..errors import LandlearnError, listing, require_choice
from ..job import Job
from ..models.file import ModelLike, load_model
from ..models.model import Model
from ..options import PROBABILITY_TYPES
from ..outputs import PathLike, outputs
from ..rasters.grid import Box
from ..rasters.source import RasterLike
from ..rasters.stack import StackLike, as_stack
from ..samples.reading import TableLike
from .area import Extent, extent_window, open_mask
from .matching import match_bands
from .products import Product, class_map, probability_layers, uncertainty_layers, value_layer
from .ranges import require_training_units
from .tiles import Coverage, TileWork, write_tiles


def predict(
    model: ModelLike,
    rasters: StackLike,
    output: PathLike | None = None,
    *,
    probability: PathLike | None = None,
    uncertainty: PathLike | None = None,
    probability_type: str = "byte",
    mask: TableLike | RasterLike | None = None,
    extent: Extent | Box | None = None,
    band_matching: str = "name",
    rename: str = "",
    check_ranges: bool = True,
    scheduler: str = "",
    job: Job | None = None,
) -> Coverage:
    """Write the outputs that have a path, in one pass, each with a QGIS style beside it.

    A regressor writes its values to `output` and, if it is a forest, their spread to `uncertainty`.
    `mask` is polygons, or a raster that is 0 outside. `rename` is text like `2023=2024`.
    `scheduler` is the address of a Dask cluster to run the tiles on.
    """
    job = job or Job()
    require_choice("PROBABILITY_TYPE", probability_type, PROBABILITY_TYPES)
    with outputs() as files:
        model, stack = load_model(model, job), as_stack(rasters)
        files.protect(stack.files)
        files.reserve([output, probability, uncertainty])
        products = _products(model, output, probability, uncertainty, probability_type, job)
        paths = [path for path in products if path]
        if not paths:
            raise LandlearnError("Nothing to write. Set OUTPUT, PROBABILITY or UNCERTAINTY.")
        stack.describe(job)
        bands = match_bands(model, stack, band_matching, rename, job)
        area = extent_window(stack.grid, extent)
        if check_ranges:
            require_training_units(model, stack, bands, area, job.part(0, 0.02))
        work = TileWork(
            stack=stack,
            bands=bands,
            fill=model.fill,
            apply=model.apply,
            n_outputs=model.n_outputs,
            products=[products[path] for path in paths],
            mask=None if mask is None else open_mask(mask, stack.grid, job),
        )
        coverage = write_tiles(work, paths, area, job.part(0.02, 1), scheduler.strip())
        log_coverage(coverage, work, job)
    return coverage


def _products(
    model: Model,
    output: PathLike | None,
    probability: PathLike | None,
    uncertainty: PathLike | None,
    probability_type: str,
    job: Job,
) -> dict[PathLike | None, Product]:
    if model.legend:
        return {
            output: class_map(model.legend),
            probability: probability_layers(model.legend, probability_type),
            uncertainty: uncertainty_layers(),
        }
    low, high = model.target_range if model.target_range is not None else (0, 1)
    products = {output: value_layer(model.target, 0, low, high)}
    if model.n_outputs > 1:
        products[uncertainty] = value_layer("spread", 1, 0, (high - low) / 3)
    elif uncertainty:
        job.warn("UNCERTAINTY is not written: of the regressors, only a forest has a spread.")
    if probability:
        job.info("PROBABILITY is not written: a regressor has no classes.")
    return products


def log_coverage(coverage: Coverage, work: TileWork, job: Job) -> None:
    """Say how many pixels were mapped, and refuse a mask that leaves none."""
    if not coverage.wanted:
        raise LandlearnError("MASK leaves no pixel of the rasters. Check it and its CRS.")
    missed = coverage.wanted - coverage.mapped
    (job.warn if 2 * missed > coverage.wanted else job.info)(
        f"Mapped {coverage.mapped:,} pixels. Unmapped for missing values: {missed:,} "
        f"({coverage.unmapped_share:.1%})."
    )
    if not coverage.mapped:
        names = listing(dict.fromkeys(repr(band.source.name) for band in work.bands), 5)
        job.warn(
            f"No pixel of {names} has the values that the model needs. Check their nodata, or "
            "train with MISSING=impute."
        )
