"""Change between two dates, from class maps and from probabilities."""

from collections import Counter
from importlib import import_module

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage

from builders import (
    DATA,
    NORTH,
    ROOT,
    UTM,
    WEST,
    Log,
    needs_data,
    point,
    read_raster,
    write_raster,
    write_vector,
)
from landlearn import core
from landlearn.core import Job, LandlearnError, detect_change
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors

NAMES = "crop", "forest", "water"
CROP, FOREST, WATER = range(3)


@pytest.fixture
def write(tmp_path):
    """Writes a map, whose codes may have `names`."""

    def write(name, values, names=None, dtype=np.uint8, **options):
        path = write_raster(tmp_path / f"{name}.tif", np.asarray(values, dtype), **options)
        styles = {code: ClassStyle(own, "") for code, own in (names or {}).items()}
        return core.Raster(path, class_styles=styles)

    return write


@pytest.fixture
def percent(tmp_path):
    """Writes whole percent from (classes, rows, columns)."""

    def percent(name, shares, names=NAMES, **options):
        values = np.rint(100 * np.asarray(shares)).astype(np.uint8)
        described = [f"p_{own}" for own in names]
        return write_raster(tmp_path / f"{name}.tif", values, described, **options)

    return percent


@pytest.fixture
def planted(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("planted")


def certain(classes):
    return np.moveaxis(np.eye(3)[classes], -1, 0)


def noisy(classes, seed):
    scores = np.exp(3 * certain(classes) + np.random.default_rng(seed).normal(0, 1.3, (3, 70, 90)))
    return scores / scores.sum(axis=0)


def landscape():
    """Three stripes. Later, a square of forest is crop and one of water is forest."""
    before = np.tile(np.repeat([CROP, FOREST, WATER], 30), (70, 1))
    after = before.copy()
    after[10:26, 36:52], after[40:52, 70:82] = CROP, FOREST
    return before, after


def pixels(change):
    table = change.matrix_table().columns
    return dict(
        zip(zip(table["from_name"], table["to_name"], strict=True), table["pixels"], strict=True)
    )


def labels(path, change):
    return np.array(["", *change.legend.names])[read_raster(path)[0] % 255]


@pytest.mark.parametrize(
    ("codes", "dtype", "nodata"),
    [
        ([0, 1, 2], np.uint8, 255),
        ([1, 2, 3], np.uint8, 0),
        ([10, 95, 255], np.uint8, 0),
        ([-100, -1, 100], np.int8, -128),
        ([-1, 300, 70_000], np.int32, -9999),
        ([1, 2, 111], np.float32, np.nan),
    ],
)
@pytest.mark.parametrize("tile_size", [16, 1024])
def test_counts_and_maps_are_those_of_numpy(write, tmp_path, codes, dtype, nodata, tile_size):
    a, b = np.random.default_rng(0).choice([*codes, nodata], (2, 45, 71))
    maps = (write(n, own, dtype=dtype, nodata=nodata, crs="") for n, own in (("a", a), ("b", b)))
    paths = tmp_path / "change.tif", tmp_path / "changed.tif"
    change = detect_change(*maps, paths[0], changed=paths[1], job=Job(tile_size=tile_size))
    first, second = np.isin(a, codes), np.isin(b, codes)
    both = first & second
    pairs = [(f"{i:g}", f"{j:g}") for i, j in zip(a[both], b[both], strict=True)]
    assert pixels(change) == Counter(pairs)
    assert change.hectares == pytest.approx(change.pixels / 100)
    expected = [f"stable {i}" if i == j else f"{i} → {j}" for i, j in pairs]
    assert labels(paths[0], change)[both].tolist() == expected
    assert (read_raster(paths[0])[0][~both] == 255).all()
    assert (read_raster(paths[1])[0] == np.where(both, a != b, 255)).all()
    gaps = first & ~second, second & ~first, ~first & ~second
    found = change.only_before_ha, change.only_after_ha, change.neither_ha
    assert found == pytest.approx([gap.sum() / 100 for gap in gaps])


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", (0, 0.05, 0, 70, 0, -0.05)),
        ("EPSG:3857", (0, 10, 0, 8e6, 0, -10)),
        (UTM, (750_000, 10, 0, NORTH, 0, -10)),
    ],
)
def test_hectares_are_those_of_the_ground(write, crs, transform):
    a = np.random.default_rng(0).integers(1, 3, (600, 700))
    b = np.where(np.tri(600, 700, -200), 1, a)
    maps = [write(n, own, crs=crs, transform=transform) for n, own in (("a", a), ("b", b))]
    change = detect_change(*maps)
    for axis, own in zip((1, 0), maps, strict=True):
        expected = core.design_sample(own, count=10).hectares
        assert change.hectares.sum(axis=axis) == pytest.approx(expected, rel=1e-5)


def test_classes_are_matched_by_name(write):
    before = write("a", [[1, 1, 2, 3]], {1: "crop", 2: "forest", 3: "water"})
    after = write("b", [[2, 1, 3, 4]], {1: "burnt", 2: "Crop ", 3: "forest", 4: "water"})
    change = detect_change(before, after, job=(log := Log()).job())
    stable = {(name, name): 1 for name in NAMES}
    assert pixels(change) == {**stable, ("crop", "burnt"): 1}
    assert change.classes.codes[:3] == [1, 2, 3]
    assert "Only 'b' has 'burnt'" in str(log).replace(".tif", "")


def test_one_map_without_names_is_matched_by_code(write):
    after = write("b", [[1, 1]], {1: "crop", 2: "forest"})
    change = detect_change(write("a", [[1, 2]]), after, job=(log := Log()).job())
    assert pixels(change) == {("crop", "crop"): 1, ("forest", "crop"): 1}
    assert "matched by code" in str(log)


def test_the_finer_grid_is_used_and_what_lies_beyond_it_is_counted(write, tmp_path):
    before = write("a", [[1, 2, 2], [1, 2, 2]], transform=(WEST, 20, 0, NORTH, 0, -20), crs="")
    after = write("b", np.full((4, 5), 2), transform=(WEST - 10, 10, 0, NORTH, 0, -10), crs="")
    change = detect_change(before, after, changed=tmp_path / "changed.tif")
    assert read_raster(tmp_path / "changed.tif")[0].tolist() == [[1, 1, 0, 0]] * 4
    assert (change.only_before_ha, change.only_after_ha) == pytest.approx((0.08, 0.04))


@pytest.mark.parametrize("nodata", [None, 0, 255])
def test_a_date_may_have_another_crs(write, percent, tmp_path, nodata):
    before, after = landscape()
    dates = [percent("a", certain(before)), percent("b", certain(after), nodata=nodata)]
    if nodata is None:
        dates = [write("a", before + 1), write("b", after + 1, nodata=0).source]
    moved = str(tmp_path / "moved.tif")
    with gdal_errors("warping"):
        gdal.Warp(moved, dates[1], dstSRS="EPSG:3857", xRes=15, yRes=15).Close()
    change = detect_change(dates[0], moved)
    assert change.changed_ha == pytest.approx(4, rel=0.15)
    assert change.compared_ha == pytest.approx(63, rel=0.03)


def test_stable_classes_are_muted_and_changes_vivid(write, tmp_path):
    maps = (write(n, own, dict(enumerate(NAMES))) for n, own in zip("ab", landscape(), strict=True))
    change = detect_change(*maps, tmp_path / "change.tif")
    for _, name, colour in change.legend.classes:
        assert (np.ptp([*bytes.fromhex(colour[1:])]) < 80) == name.startswith("stable")
    style = (tmp_path / "change.qml").read_text(encoding="utf-8")
    assert style.count("<paletteEntry") == 5
    assert "forest → crop" in style


@pytest.mark.parametrize("tile_size", [7, 1024])
def test_small_patches_of_change_are_stable(write, tmp_path, tile_size):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 4, (40, 50))
    b = np.where(rng.random(a.shape) < 0.7, rng.integers(1, 4, a.shape), a)
    maps = write("a", a, nodata=0, crs=""), write("b", b, nodata=0, crs="")
    job, path = Job(tile_size=tile_size), tmp_path / "changed.tif"
    change = detect_change(*maps, changed=path, min_area=0.05, job=job)
    patches, _ = ndimage.label((a != b) & (a > 0))
    kept = (np.bincount(patches.ravel()) >= 5)[patches] & (patches > 0)
    assert (read_raster(path)[0] == np.where(a > 0, kept, 255)).all()
    assert change.pixels.sum(axis=1).tolist() == np.bincount(a.ravel())[1:].tolist()
    assert change.only_after_ha == pytest.approx(((a == 0) & (b > 0)).sum() / 100)


def test_a_minimum_area_needs_no_change(write):
    same = write("a", [[1, 2]])
    assert detect_change(same, same, min_area=1).changed_ha == 0


def test_certain_probabilities_give_the_true_change_in_any_band_order(percent):
    before, after = landscape()
    dates = percent("a", certain(before)), percent("b", certain(after)[::-1], NAMES[::-1])
    expected = Counter((NAMES[i], NAMES[j]) for i, j in zip(before.flat, after.flat, strict=True))
    assert pixels(detect_change(*dates)) == expected
    assert detect_change(*dates, min_area=2).changed_ha == pytest.approx(2.56, rel=0.01)


def test_probabilities_beyond_the_other_date_are_counted(percent):
    shares = certain(landscape()[0])
    dates = percent("a", shares, nodata=0, crs=""), percent("b", shares[..., :40], crs="")
    assert detect_change(*dates).only_before_ha == pytest.approx(35)


def test_the_joint_decision_is_the_same_for_any_blocks_and_threads(percent, tmp_path):
    shares = [noisy(own, seed) for seed, own in enumerate(landscape())]
    shares[1][:, 12:15, 20:44] = 0
    dates, maps = [percent(n, own) for n, own in zip("ab", shares, strict=True)], []
    for job in (Job(1), Job(3, tile_size=13), Job(2, tile_size=32)):
        path = tmp_path / "change.tif"
        detect_change(*dates, path, forbidden="crop > water", min_area=0.2, job=job)
        maps.append(read_raster(path))
    assert (maps[0] == maps).all()
    assert np.count_nonzero(maps[0] == 255) == 72


@pytest.mark.parametrize(
    "rules", ["water > forest", "Water->*;", "3 → 1, 2", "water to forest", [("water", "forest")]]
)
def test_a_forbidden_transition_is_never_mapped(write, percent, rules):
    names = dict(enumerate(NAMES, 1))
    for dates in (
        [percent(n, certain(own)) for n, own in zip("ab", landscape(), strict=True)],
        [write(n, own + 1, names) for n, own in zip("cd", landscape(), strict=True)],
    ):
        found = pixels(detect_change(*dates, forbidden=rules))
        assert {pair: n for pair, n in found.items() if len(set(pair)) > 1} == {
            ("forest", "crop"): 256
        }


def test_a_forbidden_transition_gives_way_to_the_next_likeliest(percent):
    before, after = (certain(own) for own in landscape())
    after[:, 40:52, 70:82] = np.reshape([0.4, 0.6, 0], (3, 1, 1))
    change = detect_change(percent("a", before), percent("b", after), forbidden="water > forest")
    assert pixels(change)["water", "crop"] >= 100
    assert ("water", "forest") not in pixels(change)


@pytest.mark.parametrize("most", [None, 1])
def test_the_change_map_can_be_sampled_and_assessed(write, tmp_path, most):
    before, after = landscape()
    after[0, 0] = WATER
    path, names = tmp_path / "change.tif", dict(enumerate(NAMES))
    maps = write("a", before, names), write("b", after, names)
    change = detect_change(*maps, path, max_transitions=most)
    design = core.design_sample(path)
    small = ["other change"] if most else ["crop → water", "water → forest"]
    assert set(design.strata.names) == {*(f"stable {n}" for n in NAMES), "forest → crop", *small}
    assert len(pixels(change)) == 6
    design.points.columns["reference"][:] = design.points.columns["stratum"]
    table = core.assess_accuracy(path, design.points).table().columns
    at = table["name"].tolist().index("forest → crop")
    assert table["area_ha"][at] == pytest.approx(change.hectares[FOREST, CROP], rel=1e-4)


def test_the_report_has_the_balance_the_flows_and_the_way_to_estimates(write, tmp_path):
    names = dict(enumerate(["<b>crop", "forest", "water"]))
    maps = [write(n, own, names, crs="") for n, own in zip("ab", landscape(), strict=True)]
    core.write_report(detect_change(*maps), path := tmp_path / "report.html")
    html = path.read_text(encoding="utf-8")
    for words in ("+2.560", "−1.120", "Flow between classes", "defensible", "Design sample"):
        assert words in html
    assert "<b>crop" not in html
    core.write_report(detect_change(maps[0], maps[0]), path)
    assert "No pixel is mapped as change" in path.read_text(encoding="utf-8")


def test_what_cannot_be_compared_is_refused(write, percent, tmp_path):
    rng = np.random.default_rng(0)
    plain, named = write("plain", landscape()[0]), write("named", [[1, 2]], {1: "oak", 2: "elm"})
    many = [write(n, rng.integers(0, 20, (70, 90))) for n in "ab"]
    shares = percent("shares", certain(landscape()[0]))
    image = write("image", rng.integers(10, 60, (3, 70, 90)))
    far = write("far", [[1]], transform=(WEST + 9000, 10, 0, NORTH, 0, -10))
    for dates, options, words in [
        ((plain, write("ndvi", rng.random((70, 90)), dtype="f4")), {}, "ndvi.*not class codes"),
        ((plain, write("dem", rng.integers(0, 3000, (70, 90)), dtype="i2")), {}, "continuous"),
        (many, {}, "more than 250 from-to classes.*merge_classes"),
        ((plain, far), {}, "no area in common"),
        ((plain, write("empty", [[9]], nodata=9)), {}, "no pixel is mapped on both"),
        ((plain, write("codes", [[7, 8]])), {}, "no class in common, compared by code"),
        ((named, write("fr", [[1, 2]], {1: "chêne", 2: "orme"})), {}, "no class in common"),
        ((shares, plain), {}, "two class maps, or two rasters of class probabilities"),
        ((image, image), {}, "not the probabilities"),
        ((shares, shares), {"forbidden": "water > urban"}, r"'urban'.*crop \(1\), forest"),
        ((shares, shares), {"forbidden": "water, forest"}, "Write from > to"),
        ((shares, shares), {"forbidden": "water > water"}, "may always stay"),
        ((plain, plain), {"min_area": -1}, "min_area"),
        ((plain, many[0]), {"changed": plain.source}, "also an input"),
    ]:
        with pytest.raises(LandlearnError, match=words):
            detect_change(*dates, tmp_path / "out" / "change.tif", **options)
        assert not (tmp_path / "out").exists()


def assert_beats_comparing_maps(planted, pair, smoothing, folder):
    (false, _), (joint_false, found) = planted.both_rates(pair, folder, Job(1).quiet(), smoothing)
    assert joint_false < false / 4
    assert found > 0.8


@pytest.mark.parametrize("smoothing", ["none", "edge_aware"])
def test_simulated_change_is_found_with_little_false_change(planted, tmp_path, smoothing):
    assert_beats_comparing_maps(planted, planted.simulated_pair(0.7, 11), smoothing, tmp_path)


@needs_data
@pytest.mark.parametrize("smoothing", ["none", "edge_aware"])
def test_change_planted_in_real_dates_is_found_likewise(planted, tmp_path, smoothing):
    _, pair = next(planted.real_pairs(DATA, 10))
    assert_beats_comparing_maps(planted, pair, smoothing, tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        {1: "bare_soil", 2: "Built up", 3: "water"},
        {1: "1 - bare soil", 2: "2: built-up", 3: "3. water"},
        {1: "Class 1", 2: "Class 2", 3: "Class 3"},
        {3: "water"},
    ],
)
def test_names_as_other_tools_write_them_make_no_change(write, names):
    own = write("own", [[1, 2, 3]], {1: "bare soil", 2: "built-up", 3: "water"})
    other = write("other", [[1, 2, 3]], names)
    assert detect_change(own, other).changed_ha == 0
    change = detect_change(other, own)
    assert change.changed_ha == 0 and "1" not in change.classes.names


def test_an_unnamed_class_is_not_matched_under_another_numbering(write):
    before = write("before", [[1, 2, 3]], {1: "crop", 2: "forest"})
    after = write("after", [[2, 1, 3]], {2: "crop", 1: "forest", 3: "water"})
    assert pixels(detect_change(before, after))["3", "water"] == 1


def test_exchanged_codes_get_a_warning(write):
    log, same = Log(), [1] * 8
    detect_change(write("a", [[*same, 2, 3]]), write("b", [[*same, 3, 2]]), job=log.job())
    assert "most of both their classes: 2 → 3, 3 → 2" in str(log)


def test_commas_may_separate_whole_forbidden_rules(write):
    own = write("own", [[0, 1, 2]], dict(enumerate(NAMES)))
    change = detect_change(own, own, forbidden="water>forest, crop -> water")
    assert np.argwhere(change.forbidden).tolist() == [[CROP, WATER], [WATER, FOREST]]


@pytest.mark.parametrize("shift", [0, 2])
def test_certainty_is_not_lost_where_nodata_is_255(write, shift):
    before, after = (255 * certain(own) for own in landscape())
    before[:, ::9] = after[:, ::9] = [[[85]]]
    after[:, 60:] = 255
    moved = (WEST + shift, 10, 0, NORTH, 0, -10)
    change = detect_change(
        write("a", before, nodata=255), write("b", after, nodata=255, transform=moved)
    )
    assert change.pixels.sum() == 60 * 90
    assert change.pixels[FOREST, CROP] > 200


@pytest.mark.parametrize("most", [None, 1])
@pytest.mark.parametrize("arrow", [">", " -> ", " to ", " → "])
def test_typed_transitions_are_classes_of_the_change_map(write, tmp_path, arrow, most):
    dates, out = landscape(), tmp_path / "change.tif"
    maps = [write(str(at), own, dict(enumerate(NAMES))) for at, own in enumerate(dates)]
    detect_change(*maps, out, max_transitions=most)
    spots = [(0, 0), (40, 0), (80, 0), (40, 12), (75, 45)]
    typed = [arrow.join(NAMES[own[row, column]] for own in dates) for column, row in spots]
    points = write_vector(tmp_path / "p.gpkg", [point(*own) for own in spots], reference=typed)
    result = core.assess_accuracy(out, points, design="none")
    assert result.confusion.counts.trace() == len(spots)


@pytest.mark.parametrize("names", [("class 1", "class 2", "class 3"), ("1-a", "2-b", "3-c")])
def test_numbered_names_are_matched_by_name_when_codes_shift(write, names):
    before = write("before", [[1, 3]], dict(enumerate(names, 1)))
    after = write("after", [[1, 2]], dict(enumerate(names[::2], 1)))
    assert detect_change(before, after).changed_ha == 0
