"""How a stack's features were made, as plain data that travels with samples and models."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ..runtime.errors import LandlearnError
from ..scenes.compositing import Compositing
from ..scenes.periods import Season
from ..scenes.scene import Level
from .definitions import Definition, from_json, needed

METADATA_KEY = "LANDLEARN_FEATURES"
"""Where a composite's file keeps its recipe."""


@dataclass(frozen=True)
class FeatureRecipe:
    """It is false if all the features are bands as stored.

    `products` is the level of any products among the rasters. `compositing` was applied to scenes
    of `level` and `season`; `is_masked` says that they all had cloud masks. `pixel_size` is that of
    the windows of `derived` features, in metres. If a model has kept only some features,
    `used_bands` lists the composite's bands and indices that those come from.
    """

    products: Level | None = None
    compositing: Compositing | None = None
    level: Level | None = None
    season: Season | None = None
    is_masked: bool = False
    derived: tuple[Definition, ...] = ()
    pixel_size: float = 0
    used_bands: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.products or self.compositing or self.derived)

    def is_like(self, other: FeatureRecipe) -> bool:
        """Whether features of one name mean the same in both, as in two years of scenes."""

        def meaning(recipe: FeatureRecipe) -> tuple[object, ...]:
            own = recipe.compositing
            day = own.target_day if own and "best_pixel" in own.statistics else ""
            return recipe.products, recipe.level, own and own.period, day, recipe.derived

        return meaning(self) == meaning(other)

    def only(self, names: Iterable[str]) -> FeatureRecipe:
        """The recipe less what these features do not need."""
        derived, inputs = needed(self.derived, names)
        bands = self.compositing.bands if self.compositing else ()
        used = [band for band in bands if any(name.startswith(f"{band}_") for name in inputs)]
        return replace(self, derived=tuple(derived), used_bands=tuple(used))

    def to_json(self) -> dict[str, Any]:
        """The fields that are set."""
        found = {own.name: getattr(self, own.name) for own in fields(self)} | {
            "compositing": self.compositing and asdict(self.compositing),
            "season": self.season and asdict(self.season),
            "derived": [own.to_json() for own in self.derived],
        }
        return {name: value for name, value in found.items() if value}

    def to_text(self) -> str:
        return json.dumps(self.to_json(), separators=(",", ":"))

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> FeatureRecipe:
        """The inverse of `to_json`. What is damaged raises a ValueError."""
        readers: dict[str, Any] = {
            "products": Level,
            "compositing": lambda own: Compositing(**own),
            "level": Level,
            "season": lambda own: Season(**own),
            "is_masked": bool,
            "derived": lambda own: tuple(from_json(own)),
            "pixel_size": float,
            "used_bands": lambda own: tuple(map(str, own)),
        }
        try:
            recipe = cls(**{name: readers[name](value) for name, value in given.items()})
        except (LandlearnError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"the definitions of its features: {error}") from error
        if not math.isfinite(recipe.pixel_size):
            raise ValueError("the pixel size of its features")
        return recipe

    @classmethod
    def from_text(cls, text: str) -> FeatureRecipe:
        try:
            return cls.from_json(json.loads(text))
        except RecursionError as error:
            raise ValueError("the definitions of its features") from error
