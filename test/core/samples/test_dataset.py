import numpy as np
import pytest

from builders import Log, blobs
from landlearn.core import LandlearnError, Table, prepare_samples
from landlearn.core.samples.table import column_of


def extended(table, **columns):
    return Table(table.name, {**table.columns, **columns}, key="key")


def test_default_features_are_the_measurements_alone():
    table, log = blobs(informative=2, noise=1), Log()
    y, rows = table.columns["class"], np.arange(150)
    extra = {"key": rows, "ID": rows, "src_height": y + 0.5 * rows, "code": 70 - 10 * y}
    table = extended(table, note=column_of(["x"] * 150), **extra)
    assert prepare_samples(table, job=log.job()).features == ["f0", "f1", "noise0"]
    assert "recode the label or count rows: code" in str(log)


def test_features_are_chosen_by_name_or_pattern_and_remember_what_was_sampled():
    samples = prepare_samples(blobs(), features="NOISE1;f[01]")
    assert samples.features == ["f0", "f1", "noise1"]
    assert samples.sampled == ["f0", "f1", "f2", "noise0", "noise1"]
    assert np.array_equal(samples.X[:, 2], blobs().columns["noise1"].astype(np.float32))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "f0;nir"}, "no field 'nir'. Set `features`"),
        ({"features": "class"}, "cannot be a feature"),
        ({"class_field": "kind"}, "no field 'kind'. Set `class_field`"),
        ({"ignore_classes": "1,2"}, "only one class, '3'"),
        ({"ignore_classes": "1,2,3"}, "no labelled rows"),
        ({"class_field": "f0"}, "unique ids"),
        ({"class_field": "group_id"}, "unique ids"),
        ({"missing": "guess"}, "skip, impute"),
        ({"block_size": 100}, "no geometry"),
    ],
)
def test_each_mistake_has_its_own_message(options, message):
    with pytest.raises(LandlearnError, match=message):
        prepare_samples(blobs(), **options)


def test_incomplete_rows_are_dropped_by_class_and_the_others_keep_their_codes():
    table, log = blobs(), Log()
    table.columns["f1"][table.columns["class"] == 2] = np.nan
    table.columns["f0"][0] = np.inf
    samples = prepare_samples(table, job=log.job())
    assert (len(samples), samples.legend.codes) == (99, [1, 3])
    assert "1 (1), 2 (50)" in str(log)
    assert "'2' has no usable samples" in str(log)


def test_losing_over_half_is_refused_but_imputing_keeps_rows_with_half_their_values():
    table = blobs(informative=2)
    table.columns["f1"][:76] = np.nan
    with pytest.raises(LandlearnError, match=r"76 of the 150 .* f1 \(76\). Set `missing='impute'`"):
        prepare_samples(table)
    table.columns["noise0"][:10] = table.columns["noise1"][:4] = np.nan
    assert prepare_samples(table, missing="impute").rows.tolist() == list(range(4, 150))


def test_groups_follow_the_field_and_random_validation_has_none():
    stands = column_of([None, None, *["North", "north "] * 37, *["south"] * 74])
    table = extended(blobs(), stand=stands)
    assert len(set(prepare_samples(table).groups)) == 30
    assert sorted(np.bincount(prepare_samples(table, group_field="stand").groups)) == [1, 1, 74, 74]
    assert prepare_samples(table, validation="random").grouping == "rows"


def test_test_samples_are_matched_by_label_and_name_not_by_position():
    names = np.array(["", "oak", "pine", "yew"], object)
    table = extended(blobs(), **{"class": names[blobs().columns["class"]]})
    columns = {name.upper(): column[:3] for name, column in reversed(table.columns.items())}
    other = Table("other", {**columns, "CLASS": column_of(["Yew", "ash", "oak"])})
    samples = prepare_samples(table, test_samples=other)
    assert samples.test.names == ["oak", "pine", "yew", "ash"]
    assert samples.test.y.tolist() == [2, 3, 0]
    assert np.array_equal(samples.test.X, samples.X[:3])
