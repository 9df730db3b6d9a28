import base64
import io
import re
from html import unescape

import numpy as np
import pytest
from PIL import Image

from builders import NORTH, UTM, WEST, blobs, read_raster, scene, write_raster
from landlearn import core

WATER = np.zeros((20, 40), bool)
WATER[:5, :10] = True


class Report:
    """The text of a report, and its pictures as RGBA by their titles."""

    def __init__(self, result, folder, **options):
        core.write_report(result, folder / "report.html", **options)
        self.html = (folder / "report.html").read_text(encoding="utf-8")
        body = self.html.partition("<body>")[2]
        self.text = unescape(" ".join(re.sub("<[^>]*>", " ", body).split()))
        self.pictures = {
            title: np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGBA"))
            for title, data in re.findall(r'<img alt="(.*?)"[^>]*base64,(.*?)"', body)
        }
        self.aspects = [*map(float, re.findall(r"--aspect:([\d.]+)", body))]
        assert not re.search(r"\b(nan|inf)\b", self.text)
        assert not re.search(r'<script|(href|src)="(?!#|data:)', self.html)

    def where(self, colour, title="Classes"):
        return (self.pictures[title] == [*bytes.fromhex(colour[1:]), 255]).all(axis=-1)


def table(labels, field="class"):
    """Eight rows for each label, whose band `b` is 100 times its place."""
    b = np.repeat(np.arange(len(labels)) * 100.0, 8) + np.tile(np.arange(-4, 4), len(labels))
    return core.Table("samples", {"b": b, field: np.repeat(labels, 8)})


@pytest.fixture(scope="module")
def model():
    return core.train(table(["<script>", "water"]), "naive_bayes").model


def mapped(model, folder, places, options=None, **grid):
    image = write_raster(folder / "image.tif", np.float32(places) * 100, ["b"], **grid)
    options = {"output": folder / "map.tif"} if options is None else options
    prediction = core.predict(model, image, overview=True, check_ranges=False, **options)
    return Report(prediction, folder)


@pytest.mark.parametrize(
    ("transform", "crs", "expected", "aspect"),
    [
        ((WEST, 10, 0, NORTH, 0, -10), UTM, WATER, 2),
        ((WEST, 10, 0, NORTH, 0, -40), UTM, WATER, 0.5),
        ((WEST, 10, 0, NORTH, 0, 10), UTM, WATER[::-1], 2),
        ((WEST, -10, 0, NORTH, 0, -10), UTM, WATER[:, ::-1], 2),
        ((WEST, 0, 10, NORTH, 10, 0), UTM, np.kron(np.rot90(WATER), np.ones((20, 20))), 0.5),
        ((10, 0.001, 0, 60.01, 0, -0.001), "EPSG:4326", WATER, 1),
        (None, None, WATER, 2),
    ],
)
def test_the_map_is_drawn_as_it_lies(model, tmp_path, transform, crs, expected, aspect):
    report = mapped(model, tmp_path, WATER, transform=transform, crs=crs)
    assert np.array_equal(report.where(model.legend.classes[1].colour), expected)
    assert np.array_equal(report.pictures["Imagery (grey)"][..., 0] > 128, expected)
    assert report.aspects == pytest.approx([aspect] * 2)
    assert ("Hectares" in report.text) == bool(crs)


def test_a_slanted_map_has_blank_corners(model, tmp_path):
    report = mapped(model, tmp_path, WATER, transform=(WEST, 8, 6, NORTH, 6, -8))
    water = report.where(model.legend.classes[1].colour)
    assert (report.pictures["Classes"][..., 3] > 0).mean() == pytest.approx(80 / 176, abs=0.005)
    # The middle of the water is 55 m east and 10 m north of a corner, which is 240 m from the top.
    centre = np.argwhere(water).mean(axis=0) / water.shape
    assert centre == pytest.approx([230 / 400, 55 / 440], abs=0.005)


def test_areas_are_labelled_as_pixel_counts_even_without_a_class_map(model, tmp_path):
    report = mapped(model, tmp_path, WATER, {"probability": tmp_path / "p.tif"})
    # A pixel of 100 m² on the central meridian of UTM covers 100 / 0.9996² m² of ground.
    assert re.search(r"<script> 1 750 7.5060 93.\d% water 2 50 0.5004 6.\d%", report.text)
    assert re.search("pixel counts.*Design sample.*Assess accuracy", report.text)
    assert "smooth" not in report.text


def test_a_mask_limits_the_picture_and_the_areas(model, tmp_path):
    inside = np.zeros(WATER.shape, np.uint8)
    inside[3:9, 8:20] = 1
    inside[8, 19] = 0
    options = {"output": tmp_path / "map.tif", "mask": write_raster(tmp_path / "m.tif", inside)}
    report = mapped(model, tmp_path, WATER, options)
    assert np.array_equal(report.where(model.legend.classes[1].colour), WATER[3:9, 8:20])
    for picture in report.pictures.values():
        assert np.array_equal(picture[..., 3] > 0, inside[3:9, 8:20])
    assert "water 2 4 " in report.text and "71 pixels" in report.text


def test_a_mask_between_the_drawn_pixels_still_has_its_areas(model, tmp_path):
    inside = np.zeros((3, 2000), np.uint8)
    inside[1, 1] = 1
    options = {"output": tmp_path / "map.tif", "mask": write_raster(tmp_path / "m.tif", inside)}
    report = mapped(model, tmp_path, inside, options)
    assert "No picture" in report.text and "water 2 1 " in report.text


@pytest.mark.parametrize(("shape", "aspect"), [((1, 1), 1), ((1, 30_000), 20), ((9000, 2), 0.05)])
def test_any_shape_can_be_seen(model, tmp_path, shape, aspect):
    report = mapped(model, tmp_path, np.ones(shape))
    assert report.where(model.legend.classes[1].colour).all()
    assert report.aspects[0] == aspect
    assert ("drawn wider" in report.text) == (aspect != 1)


def test_uncertainty_is_drawn_where_classes_meet(model, tmp_path):
    report = mapped(model, tmp_path, [[0, 0.495, 1, 1]])
    assert report.where("#7f0000", "Margin").tolist() == [[False, True, False, False]]
    assert "Uncertain 25.0%" in report.text


def test_two_hundred_classes_keep_their_colours_in_a_modest_file(tmp_path):
    many = core.train(table([f"c{n:03}" for n in range(200)]), "naive_bayes", folds=2).model
    places = np.random.default_rng(0).integers(200, size=(200, 200))
    report = mapped(many, tmp_path, places)
    colours = np.array([[*bytes.fromhex(each.colour[1:])] for each in many.legend.classes])
    assert np.array_equal(report.pictures["Classes"][..., :3], colours[places])
    assert len(report.html) < 400_000


@pytest.mark.parametrize("places", [WATER, np.ones((1, 1))])
def test_a_regressor_shows_its_values_and_spread(tmp_path, places):
    samples = core.prepare_samples(table([1.5, 30.5], "height"), target_field="height")
    forest = core.train(samples, core.Method("random_forest", "trees=5")).model
    report = mapped(forest, tmp_path, places)
    values = read_raster(tmp_path / "map.tif").reshape(places.shape)
    top = report.where("#fde725" if places.size > 1 else "#440154", "Predicted value")
    assert np.array_equal(top, values == values.max())
    assert "Spread" in report.pictures and "by class" not in report.text


@pytest.mark.parametrize("smoothing", ["edge_aware", "none"])
def test_a_models_report_shows_its_map_after_the_warnings(tmp_path, smoothing):
    image, polygons, _ = scene(tmp_path)
    training = core.train(core.sample_rasters(image, polygons, "class"), "naive_bayes")
    prediction = core.predict(
        training.model, image, tmp_path / "map.tif", smoothing=smoothing, overview=True
    )
    report = Report(training, tmp_path, prediction=prediction, warnings=["Clouds remain."])
    assert re.search("Clouds remain.*Cross-validated.*true colour.*Confusion", report.text)
    assert ("the classifier before smoothing" in report.text) == (smoothing != "none")


def test_a_prediction_without_an_overview_is_refused(model, tmp_path):
    image = write_raster(tmp_path / "image.tif", np.float32(WATER) * 100, ["b"])
    with pytest.raises(core.LandlearnError, match="overview=True"):
        core.write_report(core.predict(model, image, tmp_path / "map.tif"), tmp_path / "r.html")
    assert not (tmp_path / "r.html").exists()


def test_a_comparison_charts_every_model(tmp_path):
    comparison = core.compare_classifiers(blobs(gap=1), ["naive_bayes", "knn"])
    chart = re.search("<svg .*?</svg>", Report(comparison, tmp_path).html, re.DOTALL)[0]
    assert all(f": {row.accuracy:.1%}</title>" in chart for row in comparison.rows)
