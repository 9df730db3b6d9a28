"""Reading one window of a cube: which tile gives each pixel, and the masked bands."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from ..rasters.grid import Window
from ..rasters.resampling import Lookup
from ..rasters.source import Plane, Raster, union
from ..runtime.arrays import Array
from ..runtime.job import checkpoint
from .files import SceneFile
from .observations import GriddedScenes, Observation, first_band
from .scene import Asset, Flags, Scene
from .values import Units, Values


@dataclass
class _Tile:
    """A scene that gives some pixels. Masks are packed into bits, and None if nothing is set."""

    scene: Scene
    unused: Array | None
    saturated: dict[str, Array | None] = field(default_factory=dict)


class _Requests:
    """Reads all that is wanted of a file at once, which decodes an interleaved block only once."""

    def __init__(
        self, cube: GriddedScenes, read: Callable[[SceneFile, list[Any]], list[Plane]]
    ) -> None:
        self._cube, self._read = cube, read
        self._files: dict[Hashable, SceneFile] = {}
        self._wanted: dict[SceneFile, dict[Hashable, Any]] = {}
        self._found: dict[Hashable, Plane] = {}

    def add(self, key: Hashable, raster: Raster, wanted: Any) -> None:
        self._files[key] = file = self._cube.file(raster)
        self._wanted.setdefault(file, {})[key] = wanted

    def pop(self, key: Hashable) -> Plane:
        if wanted := self._wanted.pop(file := self._files[key], None):
            checkpoint()
            self._found.update(zip(wanted, self._read(file, [*wanted.values()]), strict=True))
        return self._found.pop(key)


class CubeWindow:
    """The bands `names` of a cube over a window, flattened, or only the pixels at offsets `at`."""

    def __init__(
        self,
        cube: GriddedScenes,
        window: Window,
        names: Sequence[str],
        at: Array | None = None,
        *,
        with_distances: bool = False,
    ) -> None:
        self._cube, self._window, self._names, self._at = cube, window, names, at
        self.size = window.size if at is None else len(at)
        self._with_distances = with_distances
        self._frame = window.grown(max(cube.clouds.margin, cube.clouds.reach * with_distances))
        self._lookups: dict[Any, Lookup] = {}
        self._tiles: dict[Observation, list[_Tile]] = {}
        self.distances: dict[Observation, Array] = {}
        """Metres to the nearest cloud, for the observations that have been read."""

    def read(
        self, units: dict[str, Units], observations: Sequence[Observation]
    ) -> dict[str, Values]:
        """These bands in these units. A tile with no clear pixel here is not decoded."""
        self._choose_tiles([own for own in observations if own not in self._tiles])
        found = {name: Values.empty(len(observations), self.size, units[name]) for name in units}
        by_file: dict[SceneFile, list[tuple[int, _Tile, str]]] = {}
        for row, observation in enumerate(observations):
            for name, tile in product(units, self._tiles[observation]):
                file = self._cube.file(tile.scene.bands[name].raster)
                by_file.setdefault(file, []).append((row, tile, name))
        unwritten = set(product(range(len(observations)), units))
        # One request for all that is wanted of a file decodes an interleaved block only once.
        for file, wanted in by_file.items():
            checkpoint()
            assets = [tile.scene.bands[name] for _, tile, name in wanted]
            planes = self._read_assets(file, assets)
            for (row, tile, name), asset, plane in zip(wanted, assets, planes, strict=True):
                masks = map(self._unpacked, (tile.unused, tile.saturated.get(name)))
                masked = Plane(plane.values, union([plane.missing, *masks]))
                found[name].put(row, asset, masked, is_first=(row, name) in unwritten)
                unwritten.discard((row, name))
            del planes, plane, masked
        for row, name in unwritten:
            found[name].clear(row)
        return found

    def _choose_tiles(self, observations: Sequence[Observation]) -> None:
        requests = _Requests(self._cube, self._read_flags)
        near = {own: self._near(own) for own in observations}
        for scene in (scene for scenes in near.values() for scene in scenes):
            for key, (raster, *wanted) in self._flags(scene).items():
                requests.add((id(scene), *key), raster, wanted)
        for observation, scenes in near.items():
            masks = [self._masks(scene, requests) for scene in scenes]
            self._tiles[observation] = self._usable(observation, scenes, masks)

    def _near(self, observation: Observation) -> Sequence[Scene]:
        cube = self._cube
        return [
            scene
            for scene in observation.scenes
            if len(observation.scenes) == 1
            or cube.regridder(cube.file(first_band(scene).raster), is_quality=True)
            .area.overlap(self._frame)
            .size
        ]

    def _flags(self, scene: Scene) -> dict[tuple[int, Hashable], tuple[Raster, int, Flags]]:
        """By quality band and meaning: True for cloud, False for invalid, or a saturated band."""
        return {
            (place, meaning): (quality.raster, quality.number, flags)
            for place, quality in enumerate(scene.quality)
            for meaning, flags in (
                (True, quality.cloud),
                (False, quality.invalid),
                *(item for item in quality.saturated.items() if item[0] in self._names),
            )
            if flags
        }

    def _masks(self, scene: Scene, requests: _Requests) -> dict[Hashable, Array | None]:
        """Over the frame, by meaning. A pixel that a quality band does not reach is invalid."""
        masks: dict[Hashable, Array | None] = {}
        for place, meaning in self._flags(scene):
            flagged, outside = requests.pop((id(scene), place, meaning))
            # Averaged flags are above 0 if any finer pixel has them.
            flagged = flagged if flagged.dtype == bool else flagged > 0
            masks[meaning] = union([masks.get(meaning), _less(flagged, outside)])
            if isinstance(meaning, bool):
                masks[False] = union([masks.get(False), outside])
        return masks

    def _usable(
        self,
        observation: Observation,
        scenes: Sequence[Scene],
        masks: Sequence[dict[Hashable, Array | None]],
    ) -> list[_Tile]:
        clouds, inner = self._cube.clouds, self._window.slices(self._frame)
        unclear = [union([own.get(True), own.get(False)]) for own in masks]
        # Cloud that no tile sees through also casts its buffer on the neighbouring tiles.
        cloud = union([own.get(True) for own in masks])
        for masked in unclear if len(scenes) > 1 else ():
            cloud = cloud if cloud is None or masked is None else cloud & masked
        if self._with_distances:
            seen = np.zeros(self._frame.shape, bool) if cloud is None else cloud
            distances = clouds.distances(seen, self._frame, self._window)
            self.distances[observation] = self._flat(distances)
        unused = []
        for own, masked in zip(masks, unclear, strict=True):
            masked = None if masked is None else masked[inner]
            if clouds.margin and (wide := union([own.get(True), cloud])) is not None:
                masked = union([masked, clouds.buffered(wide, self._frame, self._window)])
            unused.append(None if masked is None else self._flat(masked))
        if len(observation.scenes) > 1:
            unused = self._exclusive(scenes, unused)
        return [
            _Tile(
                scene,
                _packed(masked),
                {
                    name: _packed(self._flat(saturated[inner]))
                    for name in self._names
                    if (saturated := own.get(name)) is not None
                },
            )
            for scene, own, masked in zip(scenes, masks, unused, strict=True)
            if masked is None or not masked.all()
        ]

    def _exclusive(
        self, scenes: Sequence[Scene], unused: Sequence[Array | None]
    ) -> list[Array | None]:
        """Leave each pixel to the first clear tile, passing over one whose first band has fill."""
        clear, files = [], [self._cube.file(first_band(scene).raster) for scene in scenes]
        for file, masked in zip(files, unused, strict=True):
            inside = np.zeros(self._window.shape, bool)
            area = self._cube.regridder(file).area.overlap(self._window)
            inside[area.slices(self._window)] = True
            clear.append(_less(self._flat(inside), masked))
        rivals = np.sum(clear, axis=0, dtype=np.uint16) > 1
        free, taken = np.ones(self.size, bool), []
        for scene, file, own in zip(scenes, files, clear, strict=True):
            if (free & own & rivals).any():
                (band,) = self._read_assets(file, [first_band(scene)])
                taken.append(free & own & (band.valid | ~rivals))
            else:
                taken.append(free & own)
            free &= ~taken[-1]
        for own, given in zip(clear, taken, strict=True):
            given |= free & own
            free &= ~own
        return [~given for given in taken]

    def _read_assets(self, file: SceneFile, assets: list[Asset]) -> list[Plane]:
        regridder = self._cube.regridder(file)
        planes = regridder.read(self._window, file.read_assets, assets, self._lookups)
        return [
            Plane(self._flat(values), None if missing is None else self._flat(missing))
            for values, missing in planes
        ]

    def _read_flags(self, file: SceneFile, wanted: list[Any]) -> list[Plane]:
        regridder = self._cube.regridder(file, is_quality=True)
        return regridder.read(self._frame, file.read_flags, wanted, self._lookups)

    def _flat(self, array: Array) -> Array:
        return array.ravel() if self._at is None else array.take(self._at)

    def _unpacked(self, bits: Array | None) -> Array | None:
        return None if bits is None else np.unpackbits(bits, count=self.size).view(bool)


def _packed(mask: Array | None) -> Array | None:
    return np.packbits(mask) if mask is not None and mask.any() else None


def _less(mask: Array, other: Array | None) -> Array:
    return mask if other is None else mask & ~other


def as_plane(values: Array, window: Window, at: Array | None = None) -> Plane:
    """Flat floats with NaN as a plane, which is missing except at the offsets `at`, if given."""
    if at is not None:
        values, some = np.full(window.size, np.nan, np.float32), values
        values[at] = some
    missing = np.isnan(values := values.reshape(window.shape))
    return Plane(values, missing if missing.any() else None)
