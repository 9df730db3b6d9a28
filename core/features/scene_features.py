"""What scenes add to a stack: a composite of them, or the bands of single products."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..rasters.features import Feature
from ..rasters.grid import Grid
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..runtime.options import MAPPING_STATISTICS
from ..runtime.text import Names, counted, folded
from ..scenes.composites import composite_features
from ..scenes.compositing import resolve
from ..scenes.cube import Cube, footprint
from ..scenes.finding import Found, find_scenes
from ..scenes.observations import SharedBands
from ..scenes.periods import Season
from ..scenes.request import Scenes
from ..scenes.scene import Level
from ..scenes.spectral import find_index, split_with_indices
from .recipe import FeatureRecipe

# With fewer observations, percentiles only repeat each other.
_FEWEST_FOR_PERCENTILES = 3


class SceneFeatures:
    """Some scenes, and their `footprint`. Once placed on a grid, they have a `cube`."""

    cube: Cube

    def __init__(self, found: Found) -> None:
        self.found, self.footprint = found, footprint(found.scenes)

    @property
    def files(self) -> list[str]:
        """What no output may replace."""
        scenes = self.found.scenes
        paths = [str(asset.raster.source) for s in scenes for asset in s.bands.values()]
        paths += [str(quality.raster.source) for s in scenes for quality in s.quality]
        paths += self.found.files
        return [*dict.fromkeys((*paths, *(file for scene in scenes for file in scene.files)))]

    @property
    def is_masked(self) -> bool:
        return all(scene.quality or scene.level == Level.EMBEDDING for scene in self.found.scenes)

    def describe(self, job: Job) -> None:
        """Log what was found, and what was assumed."""
        scenes, observations = self.found.scenes, self.cube.observations
        kinds = Counter(scene.product for scene in scenes)
        dates = " to ".join(dict.fromkeys(str(observations[end].date) for end in (0, -1)))
        level = "" if self.cube.level == Level.UNKNOWN else f", as {self.cube.level}"
        job.info(
            f"Scenes: {listing(f'{count:,} of {kind}' for kind, count in kinds.items())}; "
            f"{counted(len(observations), 'observation')} of {dates}{level}"
            + (", with clouds masked." if any(scene.quality for scene in scenes) else ".")
        )
        job.notes([*dict.fromkeys((*self.found.notes, *(n for s in scenes for n in s.notes)))])
        for warning in dict.fromkeys(
            (*self.found.warnings, *(own for scene in scenes for own in scene.warnings))
        ):
            job.warn(warning)


class Products(SceneFeatures):
    """Products among the rasters. If they are of several dates, each band's name has its date."""

    @property
    def n_bands(self) -> int:
        return max(len(scene.bands.keys() - scene.optional) for scene in self.found.scenes)

    def on(self, grid: Grid) -> tuple[list[Feature], list[Feature]]:
        """Every band, and those of them that are used only on request."""
        self.cube = Cube(self.found.scenes, grid)
        observations, bands = self.cube.observations, []
        on_date = Counter(own.date for own in observations)
        for observation in observations:
            prefix = f"{observation.date:%Y%m%d}_"
            prefix += f"{observation.scenes[0].overpass}_" * (on_date[observation.date] > 1)
            for band in self.cube.bands(observation):
                if len(observations) > 1:
                    band.name = prefix + band.name
                    band.aliases = (*band.aliases, *(prefix + alias for alias in band.aliases))
                bands.append(band)
        return [*bands], [band for band in bands if band.is_optional]


class Composited(SceneFeatures):
    """The composite that `request` asks for or, with a `recipe`, the one that a model knows.

    Indices in `derive` are computed date by date. `derive` keeps the other names.
    """

    def __init__(self, request: Scenes, derive: Names, recipe: FeatureRecipe | None) -> None:
        self.derive = derive
        if recipe and recipe.compositing:
            found = find_scenes(replace(request, bands=recipe.used_bands))
            if recipe.season and not (request.start or request.end):
                found = _in_season(found, recipe.season)
            self.compositing = recipe.compositing
            _require_used_bands(recipe.used_bands, SharedBands(found.scenes))
        else:
            found = find_scenes(request)
            shared, names = SharedBands(found.scenes), split_with_indices(derive)
            indices = [name for name in names if _is_computable(name, shared)]
            self.derive = [name for name in names if name not in indices]
            bands = split_with_indices(request.bands, shared.all) or shared.default
            is_few = len({scene.date for scene in found.scenes}) < _FEWEST_FOR_PERCENTILES
            statistics = "median" if is_few else MAPPING_STATISTICS
            asked = replace(request, bands=[*bands, *indices])
            self.compositing = resolve(asked, found.scenes, statistics)
        super().__init__(found)
        self.season = Season.of([scene.date for scene in found.scenes])

    @property
    def n_bands(self) -> int:
        return len(self.compositing.bands) * len(self.compositing.layers)

    def on(self, grid: Grid) -> tuple[list[Feature], list[Feature]]:
        """Every feature; none is optional. The median of all dates also goes by its band's name."""
        self.cube = Cube(self.found.scenes, grid, self.compositing.cloud_buffer)
        features = composite_features(self.cube, self.compositing)
        for feature in features:
            if folded(feature.name) == folded(f"{feature.key.band}_median"):
                feature.aliases = (*feature.aliases, feature.key.band)
        return [*features], []

    def describe(self, job: Job) -> None:
        super().describe(job)
        own = self.compositing
        periods = "" if own.period == "all" else f", for {listing(own.periods)}"
        job.info(f"Composite: {listing(own.statistics)} of {listing(own.bands)}{periods}.")
        if self.cube.level == Level.UNKNOWN and not self.is_masked:
            job.warn(
                "The scenes have no cloud mask, so any clouds in them count as ground. Give masks "
                "in `cloud_masks`, unless the clouds are nodata already."
            )


def _is_computable(name: str, shared: SharedBands) -> bool:
    index = find_index(name)
    return bool(index and all(map(shared.find, index.bands)))


def _require_used_bands(names: Sequence[str], shared: SharedBands) -> None:
    """Refuse scenes of which none has a band that a model needs."""
    absent = [name for name in names if not (shared.find(name) or find_index(name))]
    if absent := [name for name in absent if len(shared.lacking(name)) == len(shared.scenes)]:
        raise LandlearnError(
            f"The model needs {listing(absent)}, but the scenes, such as "
            f"'{shared.scenes[0].name}', share only {listing(shared.all, 30)}. Give scenes like "
            "those of its training, or train again with `bands` that both have."
        )


def _in_season(found: Found, season: Season) -> Found:
    """Less the scenes of other times of the year, unless that leaves none."""
    inside = [scene for scene in found.scenes if season.holds(scene.date)]
    outside: Sequence[object] = sorted({s.date for s in found.scenes if not season.holds(s.date)})
    if not (inside and outside):
        return found
    warning = (
        f"Not used, as the model was trained on scenes of {season}: those of "
        f"{listing(outside, 10)}. To use them, set `start` and `end`."
    )
    return replace(found, scenes=inside, warnings=[*found.warnings, warning])
