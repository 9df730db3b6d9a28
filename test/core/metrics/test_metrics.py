import numpy as np
import pytest
from sklearn import metrics

from landlearn.core.metrics.scores import Confusion


def test_figures_equal_scikit_learns():
    rng = np.random.default_rng(0)
    true = rng.choice(4, 300, p=[0.6, 0.2, 0.15, 0.05])
    predicted = np.where(rng.random(300) < 0.6, true, rng.integers(4, size=300))
    confusion = Confusion.of(list("abcd"), predicted, true)
    assert np.array_equal(confusion.counts.T, metrics.confusion_matrix(true, predicted))
    own = confusion.precision, confusion.recall, confusion.f1, confusion.support
    assert np.allclose(own, metrics.precision_recall_fscore_support(true, predicted, average=None))
    assert confusion.kappa == pytest.approx(metrics.cohen_kappa_score(true, predicted))
    balanced = metrics.balanced_accuracy_score(true, predicted)
    assert confusion.balanced_accuracy == pytest.approx(balanced)


def test_a_class_without_true_rows_is_undefined_and_left_out_of_means():
    confusion = Confusion.of(list("abc"), np.array([0, 2, 1, 1]), np.array([0, 0, 1, 1]))
    assert np.isnan([confusion.recall[2], confusion.precision[2], confusion.f1[2]]).all()
    assert confusion.balanced_accuracy == 0.75
