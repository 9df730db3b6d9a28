"""Merging, renaming, dropping and correcting the classes of a map."""

import numpy as np
import pytest
from osgeo import ogr

from builders import UTM, box, read_raster, write_raster, write_vector
from landlearn import core
from landlearn.core import Job, LandlearnError, Raster, merge_classes
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors, transformation

NAMES = ("oak", "pine", "grass", "water")


@pytest.fixture
def merged(tmp_path):
    """Merge a map with a column for each class, from the code 1, and a last one of nodata."""

    def merged(rules, names=NAMES, **options):
        values = np.tile(np.uint8([*range(1, len(names) + 1), 0]), (3, 1))
        styles = {code: ClassStyle(name, f"#00000{code}") for code, name in enumerate(names, 1)}
        raster = Raster(write_raster(tmp_path / "map.tif", values, nodata=0), class_styles=styles)
        legend = merge_classes(tmp_path / "out.tif", class_map=raster, rules=rules, **options)
        return legend, read_raster(tmp_path / "out.tif")[0]

    return merged


@pytest.mark.parametrize(
    ("rules", "codes", "names"),
    [
        ("forest = OAK,  Pine", [1, 1, 3, 4], ["forest", "grass", "water"]),
        ("forest = oak, 2; open = 3, 4;", [1, 1, 3, 3], ["forest", "open"]),
        ("forest = oak\r\nForest = pine\n", [1, 1, 3, 4], ["forest", "grass", "water"]),
        ("water = oak", [4, 2, 3, 4], ["pine", "grass", "water"]),
        ("oak = pine; pine = oak", [1, 2, 3, 4], ["pine", "oak", "grass", "water"]),
        ("NoData = water; = 1", [255, 2, 3, 255], ["pine", "grass"]),
        ('"drop" = water', [1, 2, 3, 4], ["oak", "pine", "grass", "drop"]),
        ("10 = oak, pine; 20 = water", [10, 10, 3, 20], ["grass", "10", "water"]),
        ("1 = water; wood = oak", [5, 2, 3, 1], ["water", "pine", "grass", "wood"]),
        ("Trees, mixed = oak, pine", [1, 1, 3, 4], ["Trees, mixed", "grass", "water"]),
        ({"forest": ["oak", 2], None: "grass"}, [1, 1, 255, 4], ["forest", "water"]),
    ],
)
def test_rules_merge_rename_and_drop(merged, rules, codes, names):
    legend, values = merged(rules)
    assert values[0].tolist() == [*codes, 255] and legend.names == names


def test_classes_keep_their_colours(merged):
    legend, _ = merged("forest = pine, oak; meadow = grass")
    assert [entry.colour for entry in legend.classes] == ["#000001", "#000003", "#000004"]


@pytest.mark.parametrize(
    ("names", "rules"),
    [
        (("Trees, broadleaf", "Trees,needles", "x"), "a = trees, broadleaf, Trees, needles"),
        (("cover >= 50%", "b=1", "x"), "a = cover >= 50%, b=1"),
        (("p; q", '5" pipe', "x"), 'a = "p; q", 5" pipe'),
        (('"p", q', "2 crops", "x"), '"a" = """p"", q" , 2 crops'),
        (("p, q", "p", "q"), 'a = "p, q", "p"'),
        (("3", "Forêt", "x"), 'a = "3", FORÊT'),
        (("3", "y", "x"), "a = #1, 2"),
        (("same", "Same", "x"), "a = same"),
    ],
)
def test_awkward_names_are_read(merged, names, rules):
    legend, values = merged(rules, names)
    assert values[0].tolist() == [1, 1, 3, 255] and legend.names == ["a", names[2]]


@pytest.mark.parametrize(
    ("names", "rules", "message"),
    [
        (NAMES, "a = oak, birch", r"'birch' is not a class.*'oak' \(1\), 'pine' \(2\)"),
        (NAMES, "a = 9", "'9' is not a class"),
        (NAMES, "a = oak; b = 1", r"'oak' is in two.*'water' \(4\)"),
        (NAMES, "a = oak, water = pine", "'water =pine' is not a class"),
        (NAMES, "a = oak =", "is not a class"),
        (NAMES, "oak, pine = grass", "where one new name"),
        (NAMES, "oak pine", "no equals sign"),
        (NAMES, "oak =", "no class is listed"),
        (NAMES, "nodata = 1, 2, 3, 4", "drop every class"),
        (NAMES, "99999999999 = oak", "too large"),
        (NAMES, " ", "nothing to do"),
        (("p, q", "p", "q"), "a = p, q", "several ways"),
        (("3", "y", "x"), "a = 3", "Write #3 for the first, or #1"),
    ],
)
def test_bad_rules_are_refused_and_write_nothing(merged, tmp_path, names, rules, message):
    with pytest.raises(LandlearnError, match=message):
        merged(rules, names)
    assert not (tmp_path / "out.tif").exists()


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32])
def test_any_codes_are_recoded(tmp_path, dtype):
    path = write_raster(tmp_path / "m.tif", np.array([[-1, 0, 255, 300, -99]], dtype), nodata=-99)
    legend = merge_classes(tmp_path / "out.tif", class_map=path, rules="a = -1, 300")
    assert legend.names == ["a", "0", "255"]
    assert read_raster(tmp_path / "out.tif").tolist() == [[[-1, 0, 255, -1, -32768]]]


def test_probabilities_are_summed_before_choosing(tmp_path):
    percent = np.random.default_rng(0).multinomial(100, [0.17, 0.17, 0.33, 0.33], (40, 50))
    percent = np.moveaxis(percent, 2, 0).astype(np.uint8)
    percent[:, 0, 0] = 255
    path = write_raster(tmp_path / "p.tif", percent, [f"p_{name}" for name in NAMES], nodata=255)
    out, shares = tmp_path / "out.tif", tmp_path / "shares.tif"
    rules, job = "forest = oak, pine; nodata = water", Job(tile_size=16)
    merge_classes(out, probability=path, rules=rules, output_probability=shares, job=job)
    sums = np.array([percent[:2].sum(axis=0), *percent[2:]])
    expected = np.array([1, 3, 255])[sums.argmax(axis=0)]
    expected[0, 0] = 255
    assert (read_raster(out)[0] == expected).all()
    kept = expected != 255
    assert read_raster(shares)[:, kept] == pytest.approx((sums[:2] / sums[:2].sum(axis=0))[:, kept])
    core.smooth_map(tmp_path / "again.tif", probability=shares, radius=0)
    assert (read_raster(tmp_path / "again.tif")[0] == expected).all()


def test_corrections_follow_the_rules_in_any_crs(merged, tmp_path):
    with gdal_errors("moving"):
        shapes = [ogr.CreateGeometryFromWkt(box(column, 0, 1, 1)) for column in (0, 1, 2, 3, 4, 0)]
        for shape in shapes:
            shape.Transform(transformation(UTM, "EPSG:4326"))
        shapes = [shape.ExportToWkt() for shape in shapes]
    labels, warnings = ["Quarry", "nodata", "FOREST", "pine", "4", None], []
    layer = write_vector(tmp_path / "c.gpkg", shapes, "EPSG:4326", label=labels)
    job = Job(warn=warnings.append)
    legend, values = merged("forest = oak, pine", corrections=layer, class_field="label", job=job)
    assert values[:2].tolist() == [[5, 255, 1, 1, 4], [1, 1, 3, 4, 255]]
    assert legend.names == ["forest", "grass", "water", "Quarry"]
    assert "without a label" in warnings[0] and "'Quarry'" in warnings[1]


def test_corrections_that_disagree_leave_the_pixel(merged, tmp_path):
    layer = write_vector(tmp_path / "c.gpkg", [box(0, 0, 2, 1), box(1, 0, 2, 1)], label=[3, 0])
    warnings = []
    job = Job(warn=warnings.append)
    _, values = merged(None, corrections=layer, class_field="label", job=job)
    assert values[0].tolist() == [3, 2, 0, 4, 255] and "1 pixel claimed by two" in warnings[0]


def test_corrections_off_the_map_are_refused(merged, tmp_path):
    layer = write_vector(tmp_path / "c.gpkg", [box(90, 0, 2, 1)], label=["oak"])
    with pytest.raises(LandlearnError, match="corrects no pixel: 1 feature off the map"):
        merged(None, corrections=layer, class_field="label")
    with pytest.raises(LandlearnError, match="together"):
        merged(None, corrections=layer)


def test_the_legend_follows_into_other_algorithms(merged, tmp_path):
    legend, _ = merged("forest = oak, pine; nodata = grass")
    out, smooth = tmp_path / "out.tif", tmp_path / "smooth.tif"
    core.smooth_map(smooth, class_map=out, radius=0)
    assert core.class_areas(smooth).legend == legend
    assert set(core.design_sample(out).points.columns["stratum"].tolist()) == {1, 4}
    training = write_vector(tmp_path / "t.gpkg", [box(0, 0, 2, 2)], label=["a"])
    with pytest.raises(LandlearnError, match="own predictions"):
        core.sample_rasters(out, training, "label")


def test_a_continuous_raster_is_refused(tmp_path):
    ramp = np.arange(400).reshape(20, 20)
    for values, message in (ramp / 7, "not class codes"), (np.int16(ramp), "looks like an image"):
        with pytest.raises(LandlearnError, match=message):
            path = write_raster(tmp_path / "m.tif", values)
            merge_classes(tmp_path / "out.tif", class_map=path, rules="a = 1")


@pytest.mark.parametrize("label", ["watr", "Pines", "gras s"])
def test_a_correction_that_is_nearly_a_class_needs_quotes(merged, tmp_path, label):
    layer = write_vector(tmp_path / "c.gpkg", [box(0, 0, 1, 1)], plain=[label], own=[f'"{label}"'])
    with pytest.raises(LandlearnError, match=f"'{label}' is not a class, but is nearly"):
        merged(None, corrections=layer, class_field="plain")
    legend, values = merged(None, corrections=layer, class_field="own")
    assert (legend.names[-1], values[0, 0]) == (label, 5)
