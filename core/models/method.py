"""How the user wants a model to be made."""

from __future__ import annotations

import math
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from ..errors import LandlearnError, require_choice
from ..limits import MAX_CANDIDATES
from ..samples.dataset import Samples
from .hyperparameters import Hyperparameters, parse
from .learner import Grid
from .learners import CLASSIFIERS, REGRESSORS
from .recipe import Recipe
from .reduction import Reduction


@dataclass(frozen=True)
class Method:
    """An estimator by name, with settings as text or as a mapping.

    A setting with several values is searched; `tune` adds the built-in grid for those not given.
    `balance` makes every class count the same, however many samples it has. The last three are
    the fields of a `Reduction`.
    """

    estimator: str = "random_forest"
    hyperparameters: Hyperparameters = None
    tune: bool = False
    balance: bool = False
    reduction: str = "none"
    components: float = 0
    kpca_gamma: float = 0

    def recipe(self, samples: Samples, seed: int) -> Recipe:
        """The recipe on all features. A setting to be searched has its default until then."""
        learners = CLASSIFIERS if samples.legend else REGRESSORS
        require_choice("CLASSIFIER" if samples.legend else "REGRESSOR", self.estimator, learners)
        import_module(learners[self.estimator].package)  # to fail before any work, if at all
        known = learners[self.estimator].hyperparameters
        params = {name: setting.default for name, setting in known.items()}
        given = parse(self.hyperparameters, known)
        params |= {name: values[0] for name, values in given.items() if len(values) == 1}
        if params.get("mtry", 0) > len(samples.features):
            raise LandlearnError(
                f"MTRY is {params['mtry']}, but '{samples.name}' has only {len(samples.features)} "
                "features. Lower it, or use 0 for the square root of their number."
            )
        return Recipe(
            learner=learners[self.estimator],
            params=params,
            columns=np.arange(len(samples.features)),
            seed=seed,
            balance=self.balance and bool(samples.legend),
            reduction=Reduction(self.reduction, self.components, self.kpca_gamma),
        )

    def grid(self, recipe: Recipe, inputs: int = 0) -> Grid:
        """The settings to search, with their values. `inputs` counts a reduction's components."""
        given = parse(self.hyperparameters, recipe.learner.hyperparameters)
        built_in = recipe.learner.grid(inputs or len(recipe.columns), recipe.params)
        wanted = built_in if self.tune else recipe.learner.always_tuned
        grid = {name: values for name, values in built_in.items() if name in wanted} | given
        if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
            raise LandlearnError(
                f"HYPERPARAMETERS asks for {count:,} combinations; the limit is "
                f"{MAX_CANDIDATES:,}. List fewer values."
            )
        return {name: values for name, values in grid.items() if len(values) > 1}


MethodLike = Method | str


def as_method(method: MethodLike) -> Method:
    """The method itself, or the named estimator with its defaults."""
    return Method(method) if isinstance(method, str) else method
