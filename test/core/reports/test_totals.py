import re

import numpy as np

from builders import blobs, point, write_raster, write_vector
from landlearn import core


def matrices(result, folder):
    """The texts of the cells of each matrix with totals."""
    core.write_report(result, folder / "report.html")
    html = (folder / "report.html").read_text(encoding="utf-8")
    return [
        [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in body.split("<tr>")[1:]]
        for body in re.findall(r"Total</div>.*?</thead>(.*?)</table>", html, re.DOTALL)
    ]


def test_error_matrices_have_totals(tmp_path):
    mapped = write_raster(tmp_path / "map.tif", np.uint8([[1, 1, 1, 1, 1, 2, 2, 2]]))
    points = [point(column, 0) for column in range(8)]
    reference = write_vector(tmp_path / "points.gpkg", points, truth=[1, 1, 1, 2, 2, 2, 2, 2])
    result = core.assess_accuracy(mapped, reference, class_field="truth", design="simple_random")
    shares, counts = matrices(result, tmp_path)
    assert counts == [["3", "2", "5"], ["", "3", "3"], ["3", "5", "8"]]
    assert shares[-1] == ["37.50", "62.50", "100.00"]


def test_a_confusion_matrix_has_totals(tmp_path):
    (cells,) = matrices(core.train(blobs(gap=1), "naive_bayes"), tmp_path)
    counts = np.array([[int(text or 0) for text in row] for row in cells])
    assert counts[-1, -1] == 150
    assert np.array_equal(counts[-1], counts[:-1].sum(axis=0))
    assert np.array_equal(counts[:, -1], counts[:, :-1].sum(axis=1))
