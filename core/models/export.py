"""What a model keeps of its fit and of its samples."""

import numpy as np

from ..samples.dataset import Samples
from .learner import Fitted
from .model import Model
from .recipe import Pipeline


def export_model(pipeline: Pipeline, fitted: Fitted, samples: Samples) -> Model:
    """The model of a pipeline that was fitted to these samples."""
    preparation = pipeline.preparation
    X = samples.X[:, preparation.columns]
    features = [samples.features[column] for column in preparation.columns]
    ranges = np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)]).T.copy()
    ranges[samples.is_categorical[preparation.columns]] = 0
    return Model(
        features=features,
        target_type=samples.target_type,
        stages=(*preparation.stages, fitted.stage),
        sampled=samples.sampled,
        ranges=ranges,
        fill=preparation.fill,
        recipe=samples.recipe.only(features),
        target=samples.target,
        target_range=samples.target_type.value_range(samples.y),
        categories={name: own for name, own in samples.categories.items() if name in features},
    )
