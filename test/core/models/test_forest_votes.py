"""Validation asks each tree as it is grown, and must agree with the exported forest."""

import numpy as np
import pytest

from landlearn.core import Job, Method, Table, prepare_samples, train
from landlearn.core.samples.folds import make_folds


@pytest.mark.parametrize("options", [{}, {"balance": True}, {"reduction": "pca"}])
def test_held_out_answers_are_those_of_the_exported_forest(options):
    random = np.random.default_rng(0)
    labels = random.choice([2, 5, 9], 150, p=[0.6, 0.3, 0.1])
    bands = {f"b{index}": random.normal(labels / 5) for index in range(4)}
    samples = prepare_samples(Table("rows", {"class": labels, **bands}))
    method = Method("random_forest", "trees=12", **options)

    predicted = train(samples, method).validation.predicted

    for rows, held in map(make_folds(samples, 5, 0).split, range(5)):
        forest = method.recipe(samples, 0).fit(samples.take(rows), Job())
        np.testing.assert_array_equal(predicted[held], forest.predict(samples.X[held]))
