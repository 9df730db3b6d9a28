"""Support vector margins are those of the scikit-learn machine they came from."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from landlearn.core.models.predictors.kernels import SupportVectors

KERNELS = {"rbf": "rbf", "linear": "linear", "polynomial": "poly", "sigmoid": "sigmoid"}
ROWS = np.random.default_rng(1).normal(size=(7, 4000)).astype(np.float32)


def training(classes):
    random = np.random.default_rng(0)
    labels = np.arange(480) % classes
    return random.normal(size=(480, 7)) + 0.6 * random.normal(size=(classes, 7))[labels], labels


def fit(kernel="rbf", classes=5, cost=3.0, gamma=0.1):
    svc = SVC(C=cost, kernel=KERNELS[kernel], gamma=gamma, coef0=0.5, decision_function_shape="ovo")
    svc.fit(*training(classes))
    return svc, SupportVectors.from_svc(svc, svc.support_vectors_, kernel, gamma, 3, 0.5)


def expected_margins(svc, rows):
    decisions = svc.decision_function(rows)
    if decisions.ndim == 1:
        return np.array([-decisions, decisions])
    margins = np.full((len(svc.classes_), len(rows)), np.inf)
    for (i, j), decision in zip(combinations(range(len(margins)), 2), decisions.T, strict=True):
        margins[i], margins[j] = np.minimum(margins[i], decision), np.minimum(margins[j], -decision)
    return margins


@pytest.fixture(scope="module")
def machine():
    return fit()[1]


@pytest.mark.parametrize("classes", [2, 3, 16])
@pytest.mark.parametrize("kernel", KERNELS)
def test_margins_are_the_worst_decisions(kernel, classes):
    svc, machine = fit(kernel, classes)
    rows = ROWS[:, :1000]
    margins = machine.margins(rows)
    assert margins.dtype == np.float32
    np.testing.assert_allclose(margins, expected_margins(svc, rows.T), rtol=1e-6, atol=1e-9)
    clear = margins.max(axis=0) > 0
    np.testing.assert_array_equal(margins.argmax(axis=0)[clear], svc.predict(rows.T)[clear])


@pytest.mark.parametrize(("cost", "gamma"), [(1e3, 1e-3), (1e6, 1e-6), (1e-3, 1e-3), (1e3, 1e3)])
def test_the_corners_of_the_grid_agree_with_float64(cost, gamma):
    svc, machine = fit(cost=cost, gamma=gamma)
    rows = np.hstack([ROWS, svc.support_vectors_.T + 0.01]).astype(np.float32)
    # Far from every vector, margins can be too small for float32 to hold.
    wanted = expected_margins(svc, rows.T).astype(np.float32)
    np.testing.assert_array_equal(machine.margins(rows).argmax(axis=0), wanted.argmax(axis=0))


def test_a_precomputed_kernel(machine):
    samples, labels = training(5)
    svc = SVC(C=3.0, kernel="precomputed").fit(rbf_kernel(samples, gamma=0.1), labels)
    exported = SupportVectors.from_svc(svc, samples[svc.support_], "rbf", 0.1, 3, 0.0)
    np.testing.assert_allclose(exported.margins(ROWS), machine.margins(ROWS), atol=1e-2)


@pytest.mark.parametrize("classes", [2, 16])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_row_does_not_depend_on_its_position_or_company(kernel, classes):
    machine = fit(kernel, classes)[1]
    whole = machine.apply(ROWS)
    order = np.random.default_rng(0).permutation(ROWS.shape[1])
    for chosen in order, order[:1], order[:17], order[5:1700], order[:0]:
        np.testing.assert_array_equal(machine.apply(list(ROWS[:, chosen])), whole[:, chosen])
    beside_outlier = machine.apply(np.hstack([np.full((7, 1), 1e9), ROWS]))
    np.testing.assert_array_equal(beside_outlier[:, 1:], whole)


def test_probabilities_are_the_softmax_of_the_margins(machine):
    powers = np.exp(2.5 * machine.margins(ROWS))
    shares = replace(machine, temperature=2.5).apply(ROWS)
    assert shares.dtype == np.float32
    np.testing.assert_allclose(shares, powers / powers.sum(axis=0), rtol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", KERNELS)
def test_extreme_inputs_give_probabilities(kernel):
    machine = fit(kernel)[1]
    rows = np.random.default_rng(0).choice([-1e300, -3e38, 0, 1e-40, 1e19, 3e38], (7, 500))
    for variant in machine, replace(machine, degree=60, gamma=1e20, temperature=1e20):
        assert np.isfinite(variant.margins(rows)).all()
        np.testing.assert_allclose(variant.apply(rows).sum(axis=0), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("vectors", lambda vectors: vectors[1:]),
        ("vectors", lambda vectors: vectors[:, :0]),
        ("vectors", lambda vectors: vectors * np.nan),
        ("counts", lambda counts: counts + 1),
        ("counts", lambda counts: counts + np.array([-1000, 1000, 0, 0, 0])),
        ("counts", lambda counts: counts.astype(float)),
        ("weights", np.transpose),
        ("intercepts", lambda intercepts: intercepts[1:]),
        ("kernel", lambda _: "precomputed"),
        ("gamma", lambda _: -1.0),
        ("gamma", lambda _: "scale"),
        ("degree", lambda _: 10**9),
        ("degree", float),
        ("coef0", lambda _: np.nan),
        ("temperature", lambda _: 0.0),
        ("temperature", lambda _: np.inf),
    ],
)
def test_invalid_fields_are_refused(machine, field, damage):
    with pytest.raises(ValueError, match="expected"):
        replace(machine, **{field: damage(getattr(machine, field))})
