"""The grid that covers some scenes, and the masked bands of each observation on it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

from ..rasters.alignment import by_resolution, covered, covering_grid, reference_raster
from ..rasters.features import SharedFeature
from ..rasters.grid import Grid, Window
from ..rasters.source import Plane, Source
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from ..runtime.spatial import same_crs
from ..runtime.text import counted
from .files import read_grid
from .observations import GriddedScenes, Observation, SharedBands
from .reading import CubeWindow, as_plane
from .scene import Scene
from .values import Units

_VAST_PIXELS = 1e9
_SPARSE = 50


@dataclass(eq=False)
class Footprint:
    """The grid that covers some scenes."""

    name: str
    grid: Grid


def footprint(scenes: Sequence[Scene]) -> Footprint:
    """The area of all the scenes, in their commonest CRS.

    A scene's pixel size is the finest that a quarter of its bands have, and that of the footprint
    the finest that a quarter of the scenes have.
    """
    grids: dict[str, Grid] = {}

    def placed(scene: Scene, band: str) -> Footprint:
        asset = scene.bands[band]
        if (key := repr(asset.raster)) not in grids:
            checkpoint()
            grids[key] = read_grid(asset.raster)
        return Footprint(scene.name, grids[key])

    chosen: dict[tuple[str, ...], str] = {}
    tiles = []
    for scene in sorted(scenes, key=lambda scene: (scene.date, scene.name)):
        names = sorted(scene.bands.keys() - scene.optional or scene.bands)
        if (kind := (scene.product, *names)) not in chosen:
            bands = {placed(scene, name): name for name in names}
            chosen[kind] = bands[reference_raster(dict.fromkeys(bands, 1))]
        tiles.append(placed(scene, chosen[kind]))
    counts = Counter(tile.grid for tile in tiles)
    distinct = {Footprint("", grid): count for grid, count in counts.items()}
    reference = reference_raster(distinct)
    alike = next(group for group in by_resolution([*distinct]) if reference in group)
    systems = sorted({own.grid.crs for own in alike})
    by_crs = [
        {own: distinct[own] for own in alike if same_crs(own.grid.crs, crs)} for crs in systems
    ]
    grid = reference_raster(max(by_crs, key=lambda votes: sum(votes.values()))).grid
    grid = replace(grid, crs=grid.crs or max(own.crs for own in counts))
    name = scenes[0].name if len(scenes) == 1 else counted(len(scenes), "scene")
    if not (whole := _bounds(grid, [*counts])):
        apart = {tile.name for tile in tiles if not _bounds(grid, [grid, tile.grid])}
        raise LandlearnError(
            f"The scenes lie too far apart for one raster: see "
            f"{listing(map(repr, sorted(apart or {tile.name for tile in tiles})), 5)}. Check their "
            "CRS, or give the scenes of one region."
        )
    return Footprint(name, whole)


def _bounds(grid: Grid, tiles: Sequence[Grid]) -> Grid | None:
    """The grid over all tiles, unless it would be vast and nearly all empty."""
    if not (whole := covering_grid(grid, tiles)):
        return None
    size = whole.window.size
    if size > _VAST_PIXELS and size > _SPARSE * sum(covered(whole, own).size for own in tiles):
        return None
    return whole


class Cube(GriddedScenes):
    """Observations on a grid, whose bands are features."""

    def bands(self, observation: Observation) -> list[SceneBand]:
        """Every band that the tiles of an observation share, optional ones too."""
        reader, shared = _ObservationReader(self, observation), SharedBands(observation.scenes)
        return [SceneBand(reader, name, is_optional=name in shared.optional) for name in shared.all]


class _ObservationReader:
    def __init__(self, cube: Cube, observation: Observation) -> None:
        self.cube, self.observation, self.grid = cube, observation, cube.grid

    def read(self, window: Window, names: Sequence[str]) -> list[Plane]:
        units = dict.fromkeys(names, Units())
        found = CubeWindow(self.cube, window, names).read(units, [self.observation])
        return [as_plane(found[name].numbers[0], window) for name in names]


class SceneBand(SharedFeature):
    """A band of one observation, scaled and masked. `is_optional` if it is used only on request."""

    reader: _ObservationReader

    def __init__(self, reader: _ObservationReader, name: str, *, is_optional: bool) -> None:
        self.reader, self.key, self.name, self.grid = reader, name, name, reader.grid
        self.aliases = (name, *reader.observation.scenes[0].bands[name].aliases)
        self.is_optional = is_optional

    def __str__(self) -> str:
        return f"{self.key} of '{self.reader.observation.scenes[0].name}'"

    @property
    @override
    def itemsize(self) -> int:
        return 4

    @property
    @override
    def sources(self) -> Sequence[Source]:
        return self.reader.cube.sources_of([self.key], [self.reader.observation])
