"""Predicted features as a raster."""

from __future__ import annotations

import numpy as np

from ..arrays import Array
from ..errors import LandlearnError
from ..job import Job
from ..models.file import ModelLike, load_model
from ..outputs import PathLike, outputs
from ..rasters.grid import Window
from ..rasters.source import RasterLike, Source
from ..rasters.writer import write_raster
from ..samples.drawing import TILE
from ..samples.fields import PREDICTED
from ..samples.footprints import Footprints
from ..samples.table import Table
from .products import class_layout, value_layer


def paint_predictions(
    model: ModelLike, table: Table, grid: RasterLike, output: PathLike, *, job: Job | None = None
) -> None:
    """Write the `predicted` column of `predict_features` on the pixels of the raster `grid`.

    The result is a map like those of `predict`. Where features overlap, the last one shows.
    """
    job = job or Job()
    model, source = load_model(model, job), Source(grid)
    if table.geometries is None:
        raise LandlearnError(f"'{table.name}' has no geometries to paint. Unset MAP.")
    if legend := model.legend:
        layout, labels = class_layout(legend), table.columns[PREDICTED].tolist()
        codes = dict(zip(legend.labels.tolist(), legend.codes, strict=True))
        values = np.array([codes.get(label, np.nan) for label in labels])
    else:
        values = table.numbers(PREDICTED)
        layout = value_layer(model.target, 0, np.nanmin(values), np.nanmax(values)).layout
    footprints = Footprints(table, np.where(np.isnan(values), -1, 0), source.grid, job)
    if not footprints.reaches_grid().any():
        raise LandlearnError(
            f"No feature of '{table.name}' lies on '{source.name}'. Check GRID and both CRSs."
        )
    # The owner of a pixel outside every feature is -1, which picks the last entry.
    palette = np.nan_to_num(np.append(values, np.nan), nan=layout.nodata).astype(layout.dtype)

    def paint(window: Window) -> Array:
        return palette[footprints.owners(window)][None]

    windows = source.grid.window.tiles(TILE, TILE)
    with outputs(source.files), write_raster(output, source.grid, layout) as writer:
        for window, block in zip(windows, job.map(paint, windows), strict=True):
            writer.write(window, block)
