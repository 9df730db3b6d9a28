"""A table's coordinates place its rows, and are features only if asked for."""

import numpy as np
import pytest

from landlearn import core


def table_of(*names):
    rng = np.random.default_rng(0)
    columns = {name: rng.uniform(10, 20, 40) for name in names}
    fixed = {"class": np.arange(40) % 2, "group_id": np.arange(40) // 4}
    return core.Table("plots", {name: fixed.get(name, own) for name, own in columns.items()})


@pytest.mark.parametrize(
    "pair", [("x", "y"), ("Longitude", "Latitude"), ("lon", "lat"), ("POINT_X", "POINT_Y")]
)
def test_coordinates_are_features_only_if_named(pair):
    table, warnings = table_of("class", *pair, "red"), []
    samples = core.prepare_samples(table, job=core.Job(warn=warnings.append))
    assert samples.features == samples.sampled == ["red"]
    assert f"coordinates: {pair[0]}, {pair[1]}." in warnings[0]
    assert set(core.prepare_samples(table, features="*").features) == {*pair, "red"}


@pytest.mark.parametrize(
    ("names", "features"),
    [
        (("X", "Y", "class", "group_id", "red"), ["red"]),
        (("class", "group_id", "red", "x", "y"), ["red", "x", "y"]),
        (("class", "x", "y"), ["x", "y"]),
        (("class", "lat", "red"), ["lat", "red"]),
    ],
    ids=["exported geometry", "sampled bands", "nothing else", "no pair"],
)
def test_which_columns_are_coordinates(names, features):
    assert core.prepare_samples(table_of(*names)).features == features


def test_x_is_a_feature_for_a_target_called_y():
    assert core.prepare_samples(table_of("x", "y", "z"), target_field="y").features == ["x", "z"]
