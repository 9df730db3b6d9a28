import base64
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import optimize, special, stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import pairwise_distances

from builders import UTM, blobs
from landlearn.core import Cancelled, Job, LandlearnError, Table, explore_samples, write_report
from landlearn.core.inspection.separability import Separability
from landlearn.core.inspection.views import joint_probabilities, tsne
from landlearn.core.samples.table import point_geometries


class Page:
    """A report's source, its tags, and its text as a reader sees it."""

    def __init__(self, result, folder):
        write_report(result, folder / "report.html")
        self.html = (folder / "report.html").read_text(encoding="utf-8")
        self.tags = set(re.findall(r"<(\w+)", self.html))
        text = re.sub(r"<style>.*?</style>|<.*?>", " ", self.html, flags=re.S)
        self.text = " ".join(unescape(text).split())
        assert not re.search(r"\b(nan|inf)\b", self.text)


def changed(table, **columns):
    return replace(table, columns={**table.columns, **columns})


def matrix_of(table, names):
    return np.column_stack([table.columns[name] for name in names])


def mislabelled():
    """Group 7, here called 107, is of class 2 but labelled 1."""
    table = blobs(rows=300, gap=4, group_size=10)
    groups = table.columns["group_id"]
    labels = np.where(groups == 7, 1, table.columns["class"])
    xy = np.column_stack([500_000 + np.arange(300) ** 1.01, 4_000_000 + 100 * groups])
    table = changed(table, group_id=groups + 100, **{"class": labels})
    return replace(table, geometries=point_geometries(xy), crs=UTM), xy


def separability(*classes):
    y = np.repeat(np.arange(len(classes)), [len(rows) for rows in classes])
    return Separability.of(np.vstack(classes), y, 0)


def test_the_statistics_are_those_of_numpy_and_scikit_learn():
    table = changed(blobs(), a_last=np.random.default_rng(1).normal(5000, 300, 150))
    found = explore_samples(table)
    assert found.features == ["f0", "f1", "f2", "noise0", "noise1", "a_last"]
    X, y = matrix_of(table, found.features), table.columns["class"]
    assert found.counts.tolist() == [50] * 3 and found.polygons.tolist() == [10] * 3
    for index in range(3):
        assert found.signatures.means[index] == pytest.approx(X[y == index + 1].mean(0), abs=1e-3)
        assert found.signatures.deviations[index] == pytest.approx(X[y == index + 1].std(0))
    assert not found.signatures.share_units
    assert found.correlations == pytest.approx(np.corrcoef(X.T), abs=1e-5)
    f = f_classif(X, y)[0]
    assert found.signatures.eta_squared == pytest.approx(2 * f / (2 * f + 147), abs=1e-5)
    views, X = found.views, stats.zscore(X)
    for view, model in (views.pca, PCA(2)), (views.lda, LinearDiscriminantAnalysis()):
        places = model.fit(X, y).transform(X)
        assert np.abs(view.places) == pytest.approx(np.abs(places), rel=0.02, abs=1e-3)
        assert view.shares[:2] == pytest.approx(model.explained_variance_ratio_, abs=1e-4)


def test_gaps_are_left_out_of_signatures_and_correlations(tmp_path):
    table = blobs()
    f0, f1, y = (table.columns[name] for name in ("f0", "f1", "class"))
    gappy = changed(table, f0=np.where(y == 1, np.nan, f0), flat=np.full(150, 0.1))
    found = explore_samples(gappy, missing="impute")
    assert np.isnan(found.signatures.means[0, 0])
    assert found.signatures.means[1, 0] == pytest.approx(f0[y == 2].mean(), abs=1e-5)
    assert found.correlations[0, 1] == pytest.approx(stats.pearsonr(f0[y > 1], f1[y > 1])[0])
    text = Page(found, tmp_path).text
    assert "“f0” (33.3%)" in text and "Nothing can be learnt from “flat”" in text


def test_jeffries_matusita_is_the_integral_that_defines_it():
    rng = np.random.default_rng(0)
    classes = rng.normal(size=(200, 2)), rng.normal(size=(300, 2)) @ [[2, 1], [0, 0.7]] + [1, 2]
    grid = np.stack(np.meshgrid(*[np.arange(-15, 15, 0.1)] * 2), axis=-1)
    p, q = (stats.multivariate_normal(X.mean(0), np.cov(X.T)).pdf(grid) for X in classes)
    found = separability(*classes)
    assert found.distances[0, 1] == pytest.approx(np.square(p**0.5 - q**0.5).sum() * 0.01)
    assert not found.is_held_out.any()


def test_separability_does_not_saturate_with_many_bands_and_few_samples():
    same, alike, apart = np.random.default_rng(0).normal(size=(3, 30, 200))
    found = separability(same, alike, apart + 1, same[:2])
    assert found.distances[0, 1] < 0.2 and found.distances[0, 2] > 1.9
    assert found.is_held_out[0, 1] and np.isnan(found.distances[3]).all()


def test_the_held_out_distance_nears_the_true_one():
    first, second = np.random.default_rng(0).normal(size=(2, 1500, 40))
    found = separability(first, second + 3 / np.sqrt(40))
    assert found.is_held_out[0, 1]
    assert found.distances[0, 1] == pytest.approx(2 * (1 - np.exp(-9 / 8)), abs=0.07)


def conditional_probabilities(squares, perplexity):
    def excess_entropy(precision):
        return stats.entropy(special.softmax(-precision * squares)) - np.log(perplexity)

    return special.softmax(-optimize.brentq(excess_entropy, 1e-6, 1e3) * squares)


def test_tsne_keeps_neighbours_as_well_as_scikit_learn():
    X = PCA().fit_transform(matrix_of(blobs(), ["f0", "f1", "f2", "noise0", "noise1"]))
    squares = pairwise_distances(X, squared=True) + np.diag(np.full(len(X), np.inf))
    conditional = np.array([conditional_probabilities(row, 30) for row in squares])
    expected = (conditional + conditional.T) / (2 * len(X))
    assert joint_probabilities(X, 30) == pytest.approx(expected, abs=1e-6)
    theirs = TSNE(method="exact", random_state=0).fit_transform(X)
    assert trustworthiness(X, tsne(X, 0)) > trustworthiness(X, theirs) - 0.01


@pytest.mark.parametrize("options", [{}, {"validation": "random"}, {"block_size": 200}])
def test_a_mislabelled_polygon_is_found_and_located(tmp_path, options):
    table, xy = mislabelled()
    found = explore_samples(table, **options)
    (suspect,), (place,) = found.screening.suspects, found.places
    assert (place.name, suspect.label, suspect.predicted, suspect.share) == ("107", 0, 1, 1)
    assert suspect.stands_out and list(place.xy) in xy[74:76].tolist()
    text = Page(found, tmp_path).text
    assert "107 1 2 100% of 10" in text and "4000700.0" in text and "UTM zone 33N" in text


def test_a_mislabelled_row_goes_by_its_number_in_the_whole_table():
    table = blobs(gap=6, group_size=1)
    labels = table.columns["class"].copy()
    labels[[0, 40]] = 9, 3
    columns = {"class": labels, **{name: table.columns[name] for name in ("f0", "f1", "f2")}}
    assert explore_samples(Table("rows", columns), ignore_classes="9").places == [("row 41", None)]


def test_right_labels_are_left_alone():
    assert not explore_samples(blobs()).screening.suspects


def test_screening_is_inconclusive_if_the_classes_overlap(tmp_path):
    assert "inconclusive" in Page(explore_samples(blobs(gap=0, group_size=15)), tmp_path).text


def test_a_long_table_is_subsampled_and_suspects_keep_their_rows():
    table = blobs(rows=24_000, gap=6, noise=0, group_size=400)
    groups = table.columns["group_id"]
    table.columns["class"][groups == 58] = 1
    found = explore_samples(table, folds=2)
    assert (found.views.fitted, len(found.views.rows)) == (20_000, 1000)
    assert [place.name for place in found.places] == ["58"]
    assert set(groups[found.screening.suspects[0].rows]) == {58}


def test_a_wide_table_is_compared_on_some_of_its_features(tmp_path):
    table = blobs(informative=520, noise=0, group_size=5)
    table.columns["class"][table.columns["group_id"] == 7] = 1
    found = explore_samples(table)
    assert found.correlations.shape == (500, 500) and len(found.features) == 520
    assert [place.name for place in found.places] == ["7"]
    assert "500 evenly spaced features" in Page(found, tmp_path).text


def test_the_report_is_the_same_on_any_number_of_threads(tmp_path):
    for threads in (1, 3):
        found = explore_samples(mislabelled()[0], job=Job(threads))
        write_report(found, tmp_path / f"{threads}.html")
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "3.html").read_bytes()


def test_it_can_be_cancelled():
    shares = [0]
    with pytest.raises(Cancelled):
        job = Job(on_progress=shares.append, is_cancelled=lambda: shares[-1] > 0.2)
        explore_samples(blobs(), job=job)


@pytest.mark.parametrize(
    "shape",
    [
        {"classes": 2, "informative": 1, "noise": 0},
        {"classes": 2, "rows": 4, "group_size": 2},
        {"classes": 2, "rows": 3, "group_size": 1},
        {"rows": 25},
        {"classes": 45, "rows": 270, "group_size": 3},
        {"rows": 60, "noise": 600},
    ],
)
def test_any_shape_of_table_gives_a_small_page(tmp_path, shape):
    page = Page(explore_samples(blobs(**shape)), tmp_path)
    assert "Principal components" in page.text and len(page.html) < 1e6
    assert not re.search(r"nan|inf", "".join(re.findall(r' (?:d|c?[xy]\d?)="(.*?)"', page.html)))
    assert not re.search(r'(href|src)="(?!#|data:)', page.html)


def test_many_correlations_are_drawn_as_a_picture(tmp_path):
    table = blobs(noise=20)
    html = Page(explore_samples(changed(table, f1=-table.columns["f0"])), tmp_path).html
    (tmp_path / "r.png").write_bytes(base64.b64decode(re.search(r'base64,(.*?)"', html)[1]))
    pixels = (255 * imread(tmp_path / "r.png")[..., :3]).round()
    assert pixels.shape == (23, 23, 3) and pixels[0, :2].tolist() == [[23, 92, 150], [186, 62, 22]]


def test_names_stay_text(tmp_path):
    table, names = mislabelled()[0], np.array(["", "<script>x</script>", "水 & {y}", '"q"'], object)
    columns = {
        "class": names[table.columns["class"]],
        "<iframe>": np.array([f"<img src={n}>" for n in table.columns["group_id"]], object),
        "<video>": table.columns["f0"],
        "<audio>": table.columns["f1"],
    }
    page = Page(explore_samples(Table("<embed>", columns), group_field="<iframe>"), tmp_path)
    assert all(name in page.text for name in [*names, "<img src=107>", "<video>", "<embed>"])
    assert not page.tags & {"script", "img", "iframe", "video", "audio", "embed"}


def test_features_that_never_vary_are_refused():
    with pytest.raises(LandlearnError, match="same value in all samples"):
        explore_samples(changed(blobs(), f0=np.ones(150)), features="f0")
