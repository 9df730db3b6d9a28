"""What a model keeps of its fit and of its samples."""

import numpy as np

from ..runtime.arrays import Array
from ..samples.dataset import Samples
from ..samples.subsampling import evenly_spaced, quota_draw
from .hashes import hashed_columns, row_hashes
from .learner import Fitted
from .model import Model
from .recipe import Pipeline
from .signatures import LEAST_FEATURES, MOST_FEATURES, Signatures

_ROWS_A_CLASS = 2000
_TARGET_QUANTILES = (0.2, 0.4, 0.6, 0.8)


def export_model(pipeline: Pipeline, fitted: Fitted, samples: Samples) -> Model:
    """The model of a pipeline that was fitted to these samples."""
    preparation = pipeline.preparation
    X = samples.X[:, preparation.columns]
    features = [samples.features[column] for column in preparation.columns]
    ranges = np.nan_to_num([np.fmin.reduce(X), np.fmax.reduce(X)]).T.copy()
    ranges[samples.is_categorical[preparation.columns]] = 0
    hashes, first = np.unique(row_hashes(X[:, hashed_columns(len(features))]), return_index=True)
    # Where rows recur in other groups, a hash cannot tell the group.
    has_groups = samples.grouping != "rows" and len(hashes) >= 0.9 * len(X)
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
        signatures=_signatures(X, samples, ~samples.is_categorical[preparation.columns]),
        row_hashes=hashes,
        row_groups=samples.groups[first].astype(np.int32) if has_groups else None,
    )


def _signatures(X: Array, samples: Samples, is_measured: Array) -> Signatures | None:
    """Of the measurements that have few gaps. Ranges of a numeric target stand in for classes."""
    classes = samples.y
    if not samples.target_type.is_classification:
        classes = np.searchsorted(np.quantile(classes, _TARGET_QUANTILES), classes)
    rows = quota_draw(classes, np.full(classes.max() + 1, _ROWS_A_CLASS), 0)
    is_known = np.isfinite(X[rows])
    columns = np.flatnonzero(is_measured & (is_known.mean(axis=0) >= 0.9))
    columns = columns[evenly_spaced(len(columns), MOST_FEATURES)]
    complete = rows[is_known[:, columns].all(axis=1)]
    if len(columns) < LEAST_FEATURES or 2 * len(complete) < len(rows):
        return None
    return Signatures.of(X[np.ix_(complete, columns)], classes[complete], columns)
