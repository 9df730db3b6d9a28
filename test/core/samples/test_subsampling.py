import numpy as np

from landlearn.core.samples.subsampling import even_draw, evenly_spaced, quota_draw, random_draw


def test_a_random_draw_is_sorted_seeded_and_bounded():
    rows = random_draw(1000, 100, 3)
    assert len(rows) == 100
    assert (np.diff(rows) > 0).all()
    assert rows.tolist() == random_draw(1000, 100, 3).tolist() != random_draw(1000, 100, 4).tolist()
    assert random_draw(5, 100, 3).tolist() == [0, 1, 2, 3, 4]


def test_each_class_gets_its_quota_or_all_that_it_has():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 3], [500, 30, 4, 50]))
    rows = quota_draw(classes, np.array([20, 0, 10]), 0)
    assert classes[rows].tolist() == [0] * 20 + [2] * 4
    assert len(set(rows)) == 24


def test_every_row_of_a_class_is_equally_likely_to_fill_its_quota():
    classes, rng = np.repeat([0, 1], [10, 5]), np.random.default_rng(0)
    draws = [quota_draw(classes, np.array([2, 4]), rng) for _ in range(2000)]
    chances = np.bincount(np.concatenate(draws)) / len(draws)
    np.testing.assert_allclose(chances, np.repeat([0.2, 0.8], [10, 5]), atol=0.04)


def test_an_even_draw_allocates_equally_among_classes_and_then_polygons():
    polygons = np.repeat([0, 1, 2], [1000, 30, 10])
    classes = np.array([0, 0, 1])[polygons]
    assert np.bincount(polygons[even_draw(50, 0, classes, polygons)]).tolist() == [20, 20, 10]
    assert even_draw(2000, 0, classes).tolist() == list(range(1040))


def test_evenly_spaced_indices_include_both_ends():
    assert evenly_spaced(101, 5).tolist() == [0, 25, 50, 75, 100]
    assert evenly_spaced(3, 5).tolist() == [0, 1, 2]
