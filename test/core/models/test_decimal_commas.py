"""A comma separates the values of a search, which is said where it may have been a decimal one."""

import pytest

from builders import Log, blobs
from landlearn import core


def test_the_log_and_the_report_say_what_was_understood(tmp_path):
    log = Log()
    training = core.train(blobs(), core.Method("svm", "C=2,5; gamma=0.1"), job=log.job())
    core.write_report(training, tmp_path / "report.html")
    for text in str(log), (tmp_path / "report.html").read_text(encoding="utf-8"):
        assert "values to search: 2 and 5" in text
        assert "C=2.5" in text


def test_a_comparison_says_it_too():
    log = Log()
    core.compare_classifiers(
        blobs(), "logistic; knn", base=core.Method("knn", "C=2,5"), job=log.job()
    )
    assert "C=2.5" in str(log)


@pytest.mark.parametrize(
    ("estimator", "text", "meant"),
    [("svm", "gamma=0,5", "gamma=0.5"), ("maximum_likelihood", "shrinkage=0,25", "shrinkage=0.25")],
)
def test_a_refusal_shows_the_decimal_point(estimator, text, meant):
    with pytest.raises(core.LandlearnError, match=meant):
        core.train(blobs(), core.Method(estimator, text))


@pytest.mark.parametrize(
    ("estimator", "text", "is_doubtful"),
    [
        ("cart", "alpha=0,001", True),
        ("logistic", "C=2,2", True),
        ("logistic", "C=1,5, 2,5", True),
        ("logistic", "C=1,10,100", False),
        ("logistic", "C=2, 5", False),
        ("logistic", "C=0.5,2", False),
        ("logistic", {"C": [2, 5]}, False),
        ("knn", "k=3,9", False),
    ],
)
def test_only_what_could_be_a_decimal_is_remarked_on(estimator, text, is_doubtful):
    remarks = core.train(blobs(), core.Method(estimator, text)).remarks
    assert any("decimal point" in remark for remark in remarks) == is_doubtful
