import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import matplotlib
import numpy as np
import pytest
from matplotlib import patheffects

from builders import blobs
from landlearn.core import (
    Method,
    Table,
    explain_model,
    explore_samples,
    prepare_samples,
    train,
    write_report,
)

NAMES = ["<script>", "$x$", "_hidden", "forêt", "水", r"\$5 $\frac$", 'id="a" url(#b)']
USER_SETTINGS = {
    "text.usetex": True,
    "font.family": "No such font",
    "font.size": 30,
    "figure.autolayout": True,
    "figure.constrained_layout.use": True,
    "figure.dpi": 300,
    "figure.facecolor": "black",
    "axes.facecolor": "black",
    "axes.grid": True,
    "axes.formatter.use_mathtext": True,
    "lines.marker": "x",
    "xtick.top": True,
    "xtick.minor.visible": True,
    "ytick.labelleft": False,
    "image.origin": "lower",
    "image.interpolation": "bicubic",
    "path.effects": [patheffects.withStroke(linewidth=4)],
    "svg.fonttype": "path",
    "svg.hashsalt": "salt",
    "svg.image_inline": False,
}


@pytest.fixture(scope="module")
def results():
    """With awkward names for both the classes and the features."""
    y = np.repeat(np.arange(len(NAMES)), 12)
    X = np.random.default_rng(0).normal(y, 0.3, (20, len(y)))
    names = [*NAMES, *(f"f{number}" for number in range(len(X) - len(NAMES)))]
    columns = dict(zip(names, X, strict=True))
    table = Table("names", {"class": np.array(NAMES, object)[y], **columns})
    tree = train(table, Method("cart", "alpha=0"), folds=2)
    forest = Method("random_forest", "trees=10")
    return {
        "tree": tree,
        "exploration": explore_samples(table),
        "explanation": explain_model(tree.model, table, repeats=1),
        "regression": train(prepare_samples(Table("t", columns), target_field="$x$"), forest),
    }


def report(result, path):
    write_report(result, path)
    return path.read_text(encoding="utf-8")


def chart_texts(html):
    return [unescape(text) for text in re.findall(r"<text [^>]*>(.*?)</text>", html)]


@pytest.mark.filterwarnings("error")
def test_names_are_drawn_as_they_are(tmp_path, results, caplog):
    pages = {kind: report(result, tmp_path / "r.html") for kind, result in results.items()}
    assert set(NAMES) <= set(chart_texts(pages["exploration"]))
    assert "Observed $x$" in chart_texts(pages["regression"])
    legend = re.search(r"against each feature</h3>(.*?)</ul>", pages["explanation"], re.S)[1]
    assert sorted(map(unescape, re.findall(r"</i>(.*?)</li>", legend))) == sorted(NAMES)
    assert not any("<script" in html for html in pages.values())
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]


@pytest.mark.parametrize("settings", [{}, {"svg.hashsalt": "salt"}])
def test_each_chart_refers_only_to_its_own_unique_ids(tmp_path, results, settings):
    with matplotlib.rc_context(settings):
        html = report(results["exploration"], tmp_path / "r.html")
    ids = re.findall(r'<\w+ id="(.*?)"', html)
    assert len(ids) == len(set(ids)) > 20
    for svg in re.findall(r"<svg .*?</svg>", html, re.S):
        used = re.findall(r'(?:href="#|clip-path="url\(#)([\w-]+)', svg)
        assert set(used) <= set(re.findall(r'<\w+ id="(.*?)"', svg))


def test_reports_written_at_once_have_the_same_bytes_and_leave_the_settings(tmp_path, results):
    before = dict.copy(matplotlib.rcParams)
    serial = [report(result, tmp_path / "r.html") for result in results.values()]
    with ThreadPoolExecutor(4) as pool:
        paths = [tmp_path / f"{kind}.html" for kind in results]
        assert list(pool.map(report, results.values(), paths)) == serial
    assert dict.copy(matplotlib.rcParams) == before


@pytest.mark.parametrize("kind", ["tree", "exploration", "regression"])
def test_a_users_matplotlib_settings_change_no_text_shape_or_image(tmp_path, results, kind):
    def content(html):
        drawn = re.findall(r' d="[^"]*"|<use [^>]*>|<image [^>]*>|font-size="\S+"', html)
        return chart_texts(html), drawn

    plain = report(results[kind], tmp_path / "r.html")
    with matplotlib.rc_context(USER_SETTINGS):
        assert content(report(results[kind], tmp_path / "r.html")) == content(plain)


def test_a_curve_reads_true_against_its_tick_labels(tmp_path):
    training = train(blobs(gap=1), Method("svm", "C=0.01,0.1,1,10; gamma=1"), folds=2)
    svg = re.search(r"<svg .*?</svg>", report(training, tmp_path / "r.html"), re.S)[0]
    ticks = re.findall(r'<path d="M \S+ (\S+)\s+L [^>]*>(?:(?!<path).)*?>([\d.]+)%<', svg, re.S)
    axis = np.polyfit(*np.array(ticks, float).T, 1)
    dots = re.search(r'<g style="fill: #175c96[^>]*>(.*?)</g>', svg)[1]
    x, y = np.array(re.findall(r'x="(\S+)" y="(\S+)"', dots), float).T
    assert np.polyval(axis, y) == pytest.approx(100 * training.search.scores.ravel(), abs=0.05)
    assert np.diff(x) == pytest.approx(np.diff(x).mean(), abs=0.2)


def test_only_a_chart_imports_matplotlib_and_none_imports_pyplot(tmp_path):
    script = """
import sys
import numpy as np
from landlearn import core

table = core.Table("t", {"class": np.arange(40) % 2 + 1, "a": np.arange(40) ** 0.5})
for method in "naive_bayes", "cart":
    core.write_report(core.train(table, method, folds=2), sys.argv[1])
    print("matplotlib" in sys.modules, "matplotlib.pyplot" in sys.modules)
"""
    command = [sys.executable, "-P", "-c", script, tmp_path / "r.html"]
    assert subprocess.check_output(command, text=True).split() == [
        "False",
        "False",
        "True",
        "False",
    ]
