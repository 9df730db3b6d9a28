"""Scenes as observations on one grid: the bands that they share, and the files behind them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from ..rasters.grid import Grid
from ..rasters.nearest import Regridder
from ..rasters.source import Raster
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import checkpoint
from ..runtime.text import folded
from .clouds import CloudDistances
from .files import SceneFile
from .scene import Asset, Level, Scene
from .spectral import common_names
from .values import Units


@dataclass(frozen=True, eq=False)
class Observation:
    """The tiles of one pass, in order of precedence."""

    date: date
    scenes: Sequence[Scene]


class SharedBands:
    """The bands that all of some scenes have, and the other names that each is known by."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes = scenes
        self.all = [name for name in scenes[0].bands if all(name in s.bands for s in scenes)]
        self.optional = {name for name in self.all if any(name in s.optional for s in scenes)}
        others: dict[str, set[str]] = {}
        for name, common in zip(self.all, common_names(self.all, scenes[0].name), strict=True):
            # B4 is red on Landsat 8 and near infrared on Landsat 7, so a mix of both has no B4.
            aliases = ({*map(folded, scene.bands[name].aliases)} for scene in scenes)
            for alias in {*set.intersection(*aliases), *filter(None, [common])}:
                others.setdefault(alias, set()).add(name)
        self._names = {alias: min(names) for alias, names in others.items() if len(names) == 1}
        self._names |= {folded(name): name for name in self.all}

    @property
    def default(self) -> list[str]:
        """The bands to use if none are named. Refuses a plain series with a file or two missing."""
        plain = [scene for scene in self.scenes if scene.level == Level.UNKNOWN]
        counts = Counter(
            name for scene in plain for name in scene.bands if name not in scene.optional
        )
        for name, count in counts.items():
            if count > 1 and 0 < len(plain) - count <= max(1, len(plain) // 10):
                lacking = (f"'{own.name}' ({own.date})" for own in plain if name not in own.bands)
                raise LandlearnError(
                    f"The band '{name}' is missing beside {listing(lacking, 5)}, though the other "
                    f"{count} scenes have it. Add its file, leave that date out, or name the "
                    "`bands` to use."
                )
        return [name for name in self.all if name not in self.optional]

    def find(self, name: str) -> str | None:
        """The band that goes by this name, in any letter case."""
        found = self._names.get(folded(name))
        return found or self._names.get(common_names([name])[0] or "")

    def lacking(self, name: str) -> list[Scene]:
        """The scenes that do not have a band of this name."""
        return [scene for scene in self.scenes if not SharedBands([scene]).find(name)]


class GriddedScenes:
    """Observations on a grid, with cloud widened by `cloud_buffer` metres.

    A file is opened when it is first needed.
    """

    def __init__(self, scenes: Sequence[Scene], grid: Grid, cloud_buffer: float = 0) -> None:
        self.scenes, self.grid = scenes, grid
        passes: dict[tuple[date, str], list[Scene]] = {}
        for scene in scenes:
            passes.setdefault((scene.date, scene.overpass), []).append(scene)
        self.observations = [Observation(key[0], passes[key]) for key in sorted(passes)]
        self.shared = SharedBands(scenes)
        self.band_names = [name for name in self.shared.all if name not in self.shared.optional]
        self.level = _level(scenes)
        self.clouds = CloudDistances(grid, cloud_buffer)
        self._files: dict[str, SceneFile] = {}
        self._regridders: dict[tuple[Grid, bool], Regridder] = {}
        self._units: dict[str, Units] = {}

    @cached_property
    def sources(self) -> list[SceneFile]:
        """The rasters of every band, optional ones too, and of the quality bands."""
        return self.sources_of([*{name: 0 for s in self.scenes for name in s.bands}])

    def sources_of(
        self, names: Iterable[str], observations: Sequence[Observation] | None = None
    ) -> list[SceneFile]:
        """The rasters that reading these bands may need."""
        rasters = [
            raster
            for observation in observations or self.observations
            for scene in observation.scenes
            for raster in (
                *(scene.bands[name].raster for name in names if name in scene.bands),
                *(quality.raster for quality in scene.quality),
                *[first_band(scene).raster] * (len(observation.scenes) > 1),
            )
        ]
        return [*dict.fromkeys(map(self.file, rasters))]

    def file(self, raster: Raster) -> SceneFile:
        """The opened raster."""
        if not (file := self._files.get(key := repr(raster))):
            checkpoint()
            file = self._files.setdefault(key, SceneFile(raster))
        return file

    def regridder(self, file: SceneFile, *, is_quality: bool = False) -> Regridder:
        """What puts a file on the grid. Clouds just outside the grid count too."""
        if not (found := self._regridders.get(key := (file.grid, is_quality))):
            margin = max(self.clouds.margin, self.clouds.reach) * is_quality
            found = self._regridders.setdefault(key, Regridder(file, self.grid, margin))
        return found

    def units(self, name: str) -> Units:
        """Those in which all dates of a band are held."""
        if name not in self._units:
            assets = [scene.bands[name] for scene in self.scenes]
            files = [self.file(asset.raster) for asset in assets]
            types = [file.bands[a.number].stored for file, a in zip(files, assets, strict=True)]
            is_averaged = any(self.regridder(file).is_finer for file in files)
            self._units[name] = Units() if is_averaged else Units.of(assets, types)
        return self._units[name]


def first_band(scene: Scene) -> Asset:
    """The band whose fill tells where a tile ends, if another tile could take its place."""
    return scene.bands[min(scene.bands, key=lambda name: (name != "red", name in scene.optional))]


def _level(scenes: Sequence[Scene]) -> Level:
    levels = {scene.level: scene for scene in scenes}
    if len(levels) > 1:
        kinds = (f"'{scene.name}' holds {level}" for level, scene in levels.items())
        raise LandlearnError(f"{' and '.join(kinds)}. Give scenes of one kind only.")
    return scenes[0].level
