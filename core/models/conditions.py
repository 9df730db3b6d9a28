"""Catching scenes and grids that give a model's features another meaning than in its training."""

from calendar import month_name
from collections.abc import Sequence

import numpy as np

from ..features.indices import IndexFeature
from ..features.recipe import FeatureRecipe
from ..features.scales import sampled
from ..features.stack import Stack
from ..features.texture import GreyLevels
from ..rasters.features import Feature, margins
from ..runtime.errors import LandlearnError, listing
from ..runtime.job import Job
from ..scenes.scene import Level

_INSIST = "To go ahead anyway, switch `check_ranges` off."
_SAME_PIXEL_SIZE = 1.2
_ENOUGH_OF_SEASON = 2 / 3
_HALF_A_YEAR = 183
_OTHER_UNITS = 100
_USUAL_REFLECTANCE = 0.2
_ENOUGH_VALUES = 20_000


def require_training_conditions(
    trained: FeatureRecipe, stack: Stack, features: Sequence[Feature], job: Job
) -> None:
    """Refuse another processing level or season, clouds left in, and windows of another size."""
    job.without_progress().call(lambda: _require_input_units(features))
    given = stack.recipe
    for old, new in (trained.products, given.products), (trained.level, given.level):
        if len({old, new} - {None, Level.UNKNOWN}) > 1:
            raise LandlearnError(
                f"The model was trained on {old}, but {listing(map(repr, stack.titles), 3)} gives "
                f"{new}. Download the same product level, or train on these scenes. {_INSIST}"
            )
    if stack.composited and trained.is_masked and not given.is_masked:
        bare = (repr(s.name) for s in stack.composited.found.scenes if not s.quality)
        raise LandlearnError(
            f"The model was trained on scenes whose clouds were masked, but there is no mask for "
            f"{listing(dict.fromkeys(bare), 3)}. Give masks in `cloud_masks`. {_INSIST}"
        )
    windows = [own.name for own in trained.derived if own.size]
    ratio = stack.grid.pixel_size / (trained.pixel_size or stack.grid.pixel_size)
    if windows and max(ratio, 1 / ratio) > _SAME_PIXEL_SIZE:
        raise LandlearnError(
            f"The windows of {listing(windows, 5)} were on pixels of {trained.pixel_size:.3g} m in "
            f"training, but these pixels are {stack.grid.pixel_size:.3g} m. Set `grid` to a raster "
            f"with the first size, or train on these rasters. {_INSIST}"
        )
    if trained.season and given.season:
        if trained.season.share_in(given.season) < _ENOUGH_OF_SEASON:
            raise LandlearnError(
                f"The model was trained on scenes of {trained.season}, but these are all of "
                f"{listing(month_name[n] for n in given.season.months)}, "
                "so their statistics mean something else. Add scenes of the other "
                f"months, or train with `start` and `end` set to this season. {_INSIST}"
            )
        if given.season.days > trained.season.days + _HALF_A_YEAR:
            job.warn(
                f"The scenes span {given.season.days:,} days, against {trained.season.days:,} in "
                "training, and are all composited together. To map one year, set `start` and `end`."
            )


def _require_input_units(features: Sequence[Feature]) -> None:
    """A texture or an index of bands in other units can have a value that looks ordinary."""
    expected: dict[Feature, float] = {}
    for own in margins(features):
        if isinstance(own, GreyLevels):
            expected[own.inputs[0]] = max(abs(own.low), abs(own.high))
        elif isinstance(own, IndexFeature) and (own.index.needs_reflectance or own.offset):
            expected[own.inputs[0]] = (_USUAL_REFLECTANCE - own.offset) / own.scale
    samples = sampled([*expected], _ENOUGH_VALUES) if expected else []
    for (band, old), values in zip(expected.items(), samples, strict=True):
        new = np.percentile(np.abs(values), 98) if values.any() else 0
        if new and not 1 / _OTHER_UNITS < new / old < _OTHER_UNITS:
            raise LandlearnError(
                f"The model derives features from {band.name} with values up to about {old:.3g}, "
                f"but here they reach {new:.3g}, so the units differ. Rescale the rasters, or "
                f"train on them. {_INSIST}"
            )
