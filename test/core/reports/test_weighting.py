from dataclasses import replace

import numpy as np
import pytest

from builders import blobs
from landlearn.core import prepare_samples, train, write_report


@pytest.mark.parametrize(("target", "method"), [(None, "naive_bayes"), ("f0", "linear")])
def test_a_report_says_whether_samples_are_weighted(target, method, tmp_path):
    samples, path = prepare_samples(blobs(), target_field=target), tmp_path / "report.html"
    for weights in None, np.linspace(1, 9, len(samples)):
        write_report(train(replace(samples, weights=weights), method), path)
        assert ("Weighted samples." in path.read_text(encoding="utf-8")) == (weights is not None)
