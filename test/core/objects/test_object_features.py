"""Features of objects, against a version that takes one mask at a time."""

import numpy as np
import pytest
from osgeo import ogr
from scipy import ndimage

from builders import NORTH, TRANSFORM, UTM, WEST, Log, box, point, write_raster, write_vector
from landlearn.core import (
    Job,
    LandlearnError,
    Method,
    Stack,
    object_features,
    predict_features,
    prepare_samples,
    read_table,
    train,
)
from landlearn.core.rasters.source import Source
from landlearn.core.runtime.spatial import gdal_errors, transformation

SHAPE = 45, 70
NAMES = "green", "red", "nir"
EVERYTHING = {"red": "red", "green": "green", "nir": "nir", "texture": True, "context": True}


@pytest.fixture(params=[1024, 9], ids=["whole", "in pieces"])
def job(request):
    return Job(tile_size=request.param)


def image(folder, kind=np.uint8):
    """The file and its bands as floats. Nodata is 7, and the corner is black."""
    rng = np.random.default_rng(0)
    values = rng.uniform(-100 * (np.dtype(kind).kind != "u"), 100, (3, *SHAPE)).astype(kind)
    values[rng.random(values.shape) < 0.03] = 7
    values[:, :2, :2] = 0
    path = write_raster(folder / "image.tif", values, NAMES, nodata=7, options=["TILED=YES"])
    return path, dict(zip(NAMES, np.where(values == 7, np.nan, values.astype(float)), strict=True))


def patches():
    """Ids of all sizes, among them 0, a single pixel, a scattered one and a ring. -1 is nodata."""
    rng = np.random.default_rng(1)
    seeds = rng.uniform(0, 1, (25, 2)) * SHAPE
    ids = 3 * ((np.indices(SHAPE).T[:, :, None] - seeds) ** 2).sum(axis=-1).argmin(axis=-1).T
    ids[10:40, 30:60], ids[20:25, 40:45], ids[22, 42] = 500, -1, 501
    ids[:2, :2], ids[::9, 5::11] = 502, 503
    return ids.astype(np.int32)


def brute_force(masks, bands, steps):
    """A dictionary of features for each mask."""
    bands = dict(bands)
    for name, (a, b) in {"ndvi": ("nir", "red"), "ndwi": ("green", "nir")}.items():
        if name in steps:
            total = bands[a] + bands[b]
            bands[name] = ((bands[a] - bands[b]) / np.where(total == 0, np.inf, total)).clip(-1, 1)
    rows = [own_features(mask, bands, steps) for mask in masks]
    for mask, row in zip(masks, rows, strict=True):
        near = ndimage.binary_dilation(mask)
        others = [r for m, r in zip(masks, rows, strict=True) if r is not row and (m & near).any()]
        row["neighbours"] = len(others) if mask.any() else np.nan
        for name in bands:
            means = [other[f"{name}_mean"] for other in others if f"{name}_mean" in other]
            own = row.get(f"{name}_mean", np.nan)
            row[f"{name}_neighbours"] = np.mean(means) if means else own
    return rows


def own_features(mask, bands, steps):
    if not mask.any():
        return {}
    area, framed = mask.sum(), np.pad(mask, 1)
    edges = np.diff(framed, axis=0).sum() + np.diff(framed, axis=1).sum()
    row = {
        "area": area,
        "perimeter": edges,
        "compact_circle": edges / (2 * np.sqrt(np.pi * area)),
        "compact_square": 4 * np.sqrt(area) / edges,
        "fractal_dimension": 2 * np.log(edges) / np.log(area + 0.001) if area > 1 else 6,
    }
    for name, band in bands.items():
        if not len(values := band[mask & ~np.isnan(band)]):
            continue
        found = dict(zip(("q1", "median", "q3"), np.percentile(values, [25, 50, 75]), strict=True))
        found |= {"min": values.min(), "max": values.max(), "range": np.ptp(values)}
        found |= {"mean": values.mean(), "stddev": values.std(), "variance": values.var()}
        found |= {"sum": values.sum(), "cv": values.mean() and values.std() / abs(values.mean())}
        if name in steps:
            levels = np.floor(np.where(mask, band, np.nan) / float(steps[name].replace("p", ".")))
            found |= {f"{key}_{steps[name]}": value for key, value in haralick(levels).items()}
        row |= {f"{name}_{key}": value for key, value in found.items()}
    return row


def haralick(levels):
    levels = np.pad(levels, 1, constant_values=np.nan)
    shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    pairs = np.hstack([[levels.ravel(), np.roll(levels, s, (0, 1)).ravel()] for s in shifts])
    cells, counts = np.unique(pairs[:, ~np.isnan(pairs).any(axis=0)], axis=1, return_counts=True)
    if not len(counts):
        return {"contrast": 0, "homogeneity": 1, "entropy": 0}
    shares, squares = counts / counts.sum(), (cells[0] - cells[1]) ** 2
    return {
        "contrast": shares @ squares,
        "homogeneity": shares @ (1 / (1 + squares)),
        "entropy": -shares @ np.log(shares),
    }


def assert_features(table, masks, bands):
    steps = dict(name.split("_contrast_") for name in table.columns if "_contrast_" in name)
    rows = brute_force(masks, bands, steps)
    for name in table.columns.keys() - {"segment_id"}:
        expected = [row.get(name, np.nan) for row in rows]
        np.testing.assert_allclose(table.columns[name], expected, 1e-9, 1e-10, err_msg=name)


def covered(wkt):
    """The pixels whose centres GEOS finds inside a polygon."""
    mask = np.zeros(SHAPE, bool)
    whole = ogr.CreateGeometryFromWkt(wkt)
    for part in whole if wkt.startswith("MULTI") else [whole]:
        prepared = part.MakeValid().CreatePreparedGeometry()
        for row, column in np.ndindex(SHAPE):
            mask[row, column] |= prepared.Contains(ogr.CreateGeometryFromWkt(point(column, row)))
    return mask


def ring(*corners, z=""):
    closed = (*corners, corners[0])
    return f"({', '.join(f'{WEST + 10 * x} {NORTH - 10 * y}{z}' for x, y in closed)})"


def reprojected(wkt, crs):
    with gdal_errors("moving"):
        geometry = ogr.CreateGeometryFromWkt(wkt)
        geometry.Transform(transformation(UTM, crs))
        return geometry.ExportToWkt()


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.float32, np.float64])
def test_segments_have_the_features_of_their_masks(tmp_path, job, kind):
    (path, bands), ids = image(tmp_path, kind), patches()
    segments = write_raster(tmp_path / "ids.tif", ids, nodata=-1)
    table = object_features(path, segments, **EVERYTHING, job=job)
    assert table.columns["segment_id"].tolist() == np.unique(ids)[1:].tolist()
    assert len(table.columns) == 1 + 5 * (11 + 3 + 1) + 5 + 1
    assert_features(table, [ids == each for each in table.columns["segment_id"]], bands)
    areas = [ogr.CreateGeometryFromWkb(wkb).GetArea() for wkb in table.geometries]
    assert areas == (100 * table.columns["area"]).tolist()


def test_an_object_larger_than_a_batch_has_exact_statistics(tmp_path):
    values = np.random.default_rng(0).gamma(2, size=(300, 400)).astype(np.float32)
    path = write_raster(tmp_path / "a.tif", values, ["a"])
    ids = write_raster(tmp_path / "ids.tif", np.ones(values.shape, np.uint8))
    columns, exact = object_features(path, ids, job=Job(tile_size=64)).columns, values.astype(float)
    found = [columns[f"a_{name}"][0] for name in ("min", "q1", "median", "q3", "max", "stddev")]
    assert found == pytest.approx([*np.percentile(exact, [0, 25, 50, 75, 100]), exact.std()], 1e-12)


def test_tiles_and_threads_change_no_bit(tmp_path):
    given = image(tmp_path, np.float32)[0], write_raster(tmp_path / "ids.tif", patches(), nodata=-1)
    whole = object_features(*given, **EVERYTHING, job=Job(threads=1))
    for name, column in object_features(
        *given, **EVERYTHING, job=Job(3, tile_size=23)
    ).columns.items():
        np.testing.assert_array_equal(column, whole.columns[name], name)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_zones_of_every_kind_have_the_features_of_their_masks(tmp_path, job, crs):
    path, bands = image(tmp_path)
    rng = np.random.default_rng(2)
    shapes = [
        *(f"POLYGON ({ring(*rng.uniform(-5, 60, (5, 2)))})" for _ in range(4)),
        f"POLYGON ({ring((3, 3), (30, 3), (30, 30), (3, 30))}, {ring((9, 9), (20, 9.2), (9, 22))})",
        f"MULTIPOLYGON (({ring((0, 0), (9, 0.2), (0, 9))}), "
        f"({ring((60, 40), (69.03, 34.01), (66, 44))}))",
        f"MULTIPOLYGON ({box(40, 5, 6, 6)[8:]}, {box(43, 8, 6, 6)[8:]}, {box(49, 8, 2, 2)[8:]})",
        f"POLYGON Z ({ring((50, 20), (58.3, 21), (55, 31.1), z=' 5')})",
        box(-300, 41, 900, 300),
        box(200, 200, 5, 5),
    ]
    masks = [*map(covered, shapes), *np.zeros((2, *SHAPE), bool)]
    shapes += [box(62.1, 3.1, 0.2, 0.2), None]
    masks[-2][3, 62] = True
    shapes = [wkt and reprojected(wkt, crs) for wkt in shapes]
    layer = write_vector(tmp_path / "zones.gpkg", shapes, crs, owner=list("abcdefghijkl"))
    log = Log()
    table = object_features(path, zones=layer, **EVERYTHING, job=log.job(tile_size=job.tile_size))
    if crs != UTM:  # its long edge is straight in degrees, not on the grid
        masks[8][:] = False
        masks[8][-int(table.columns["area"][8]) // SHAPE[1] :] = True
    assert_features(table, masks, bands)
    assert table.geometries == read_table(layer).geometries and table.crs == read_table(layer).crs
    assert "no polygon on the rasters: 2 objects" in str(log)
    kept = object_features(path, zones=layer, keep_fields="owner").columns
    assert kept["src_owner"][2] == "c" and kept["segment_id"].tolist() == [*range(1, 13)]


def test_a_zone_of_half_the_world_covers_the_grid(tmp_path):
    world = "POLYGON ((-170 -10, 170 -10, 170 85, -170 85, -170 -10))"
    layer = write_vector(tmp_path / "zones.gpkg", [world], "EPSG:4326", name=["north"])
    assert object_features(image(tmp_path)[0], zones=layer).columns["area"] == np.prod(SHAPE)


def test_a_pixel_centre_on_a_shared_edge_goes_to_one_zone(tmp_path):
    corners = (0.5, 0.5), (20.5, 0.5), (20.5, 20.5), (0.5, 20.5)
    halves = [f"POLYGON ({ring(*part)})" for part in (corners[:3], (*corners[2:], corners[0]))]
    layer = write_vector(tmp_path / "zones.gpkg", halves, name=["a", "b"])
    assert object_features(image(tmp_path)[0], zones=layer).columns["area"].sum() == 400


def test_shapes_are_those_of_grass(tmp_path):
    ids = np.array([[1, 1, 2, 2, 2, 2], [1, 1, 2, 2, 2, 2]], np.uint32)
    path = write_raster(tmp_path / "ids.tif", ids)
    columns = object_features(path, path).columns
    assert columns["compact_square"] == pytest.approx([1, 0.942809], abs=1e-6)
    assert columns["compact_circle"] == pytest.approx([1.128379, 1.196827], abs=1e-6)
    assert columns["fractal_dimension"] == pytest.approx([2.999459, 2.389831], abs=1e-6)


@pytest.mark.parametrize("grid", ["finer", "coarser", "shifted"])
def test_segments_keep_their_shape_over_rasters_on_another_grid(tmp_path, job, grid):
    ids = np.kron(np.arange(12).reshape(3, 4), np.ones((4, 4))).astype(np.int16)
    size, left, top = {"finer": (5, 0, 0), "coarser": (20, 0, 0), "shifted": (10, 5, -2)}[grid]
    heights = np.random.default_rng(0).normal(size=(120 // size, 160 // size))
    transform = WEST + 10 * left, size, 0, NORTH - 10 * top, 0, -size
    path = write_raster(tmp_path / "height.tif", heights, ["height"], transform=transform)
    columns = object_features(path, write_raster(tmp_path / "ids.tif", ids), job=job).columns
    rows, across = (np.indices(heights.shape) + 0.5) * size / 10
    under = np.pad(ids, 9, constant_values=-1)[
        (rows + top + 9).astype(int), (across + left + 9).astype(int)
    ]
    medians = [np.median(heights[under == n]) if n in under else np.nan for n in range(12)]
    np.testing.assert_allclose(columns["height_median"], medians)
    assert set(columns["area"]) == set(columns["perimeter"]) == {16}


def squares(folder):
    """An image, and 5 x 5 segments numbered along the rows, 14 to a row."""
    ids = np.kron(np.arange(126).reshape(9, 14), np.ones((5, 5))).astype(np.int32)
    return image(folder)[0], write_raster(folder / "ids.tif", ids)


def test_objects_take_the_class_that_overlaps_them(tmp_path, job):
    marks = [
        (box(0, 0, 11, 5), 1),  # two objects, and a sliver of a third
        (box(16, 1, 2, 2), 2),  # well inside
        (point(21, 1), 2),
        (point(22, 2), 2),
        (point(26, 1), 1),  # against the next
        (point(27, 2), 2),
        (point(31, 1), 1),  # against the next, in one pixel
        (point(31, 1), 2),
        (box(35, 0, 3, 5), 1),  # against the next, which lies mostly elsewhere
        (box(38, 0, 7, 5), 2),
        (box(46.1, 1.1, 0.2, 0.2), 1),
        (point(51, 1), None),
    ]
    shapes, classes = zip(*marks, strict=True)
    layer = write_vector(tmp_path / "marks.gpkg", shapes, kind=classes, stand=[7] * 11 + [8])
    log, given = Log(), {"training": layer, "class_field": "kind"}
    columns = object_features(
        *squares(tmp_path), **given, job=log.job(tile_size=job.tile_size)
    ).columns
    assert columns["class"].tolist() == [1, 1, None, 2, 2, None, None, None, 2, 1] + [None] * 116
    assert columns["group_id"][:10].tolist() == [1, 1, None, 2, 3, None, None, None, 4, 5]
    assert "contest them: 3 objects" in str(log)
    columns = object_features(*squares(tmp_path), **given, group_field="stand", min_overlap=0.2)
    assert columns.columns["group_id"][:3].tolist() == [7, 7, 7]


def test_a_point_labels_the_zone_that_holds_it_whoever_has_its_pixel(tmp_path):
    layer = write_vector(tmp_path / "z.gpkg", [box(0, 0, 2.7, 3), box(2.7, 0, 3, 3)], n=[1, 2])
    spot = reprojected(point(2.4, 1), "EPSG:4326")
    marks = write_vector(tmp_path / "marks.gpkg", [spot], "EPSG:4326", kind=["roof"])
    table = object_features(image(tmp_path)[0], zones=layer, training=marks, class_field="kind")
    assert table.columns["class"].tolist() == [None, "roof"]


@pytest.fixture
def labelled(tmp_path):
    path, segments = squares(tmp_path)
    marks = write_vector(
        tmp_path / "marks.gpkg",
        [point(5 * n + 2, 5 * (n % 9) + 2) for n in range(14)],
        kind=["a", "b"] * 7,
    )
    table = object_features(path, segments, training=marks, class_field="kind", **EVERYTHING)
    return path, segments, table


def model_of(table, features=None):
    samples = prepare_samples(table, features=features)
    return train(samples, Method("random_forest", "trees=5"), folds=2).model


def test_undefined_statistics_cost_no_object_its_class(tmp_path, labelled):
    model = model_of(labelled[2])
    assert "segment_id" not in model.sampled and "red_contrast_8" in model.features
    black = write_raster(tmp_path / "black.tif", np.zeros((3, 1, 1), np.uint8), NAMES)
    alone = object_features(black, write_raster(tmp_path / "one.tif", [[np.uint8(1)]]), model=model)
    assert predict_features(model, alone, check_ranges=False).columns["predicted"][0] in "ab"


def test_a_model_gets_only_its_features_from_only_its_bands(tmp_path, labelled, monkeypatch):
    path, segments, table = labelled
    chosen = ["red_q3", "red_entropy_8", "ndvi_neighbours", "ndvi_contrast_0p0625", "perimeter"]
    model, read, original = model_of(table, chosen), set(), Source.read

    def spy(source, window, numbers):
        read.update(numbers if source.name != "ids" else ())
        return original(source, window, numbers)

    monkeypatch.setattr(Source, "read", spy)
    columns = object_features(path, segments, model=model, grey_step=3).columns
    assert set(columns) == {"segment_id", *chosen} and read == {2, 3}
    for name in chosen:
        np.testing.assert_array_equal(columns[name], table.columns[name])

    values = np.nan_to_num([*image(tmp_path)[1].values()], nan=7).astype(np.float32)
    other = write_raster(tmp_path / "other.tif", values, ["B3", "B4", "B8"], nodata=7)
    with pytest.raises(LandlearnError, match=r"No band is named red.*`rename`"):
        object_features(other, segments, model=model)
    with pytest.raises(LandlearnError, match=r"uses NDVI\. Set `nir` and `red`"):
        object_features(other, segments, model=model, rename="red=B4")
    again = object_features(other, segments, model=model, band_matching="position", red=2, nir="b8")
    for name in chosen:
        np.testing.assert_array_equal(again.columns[name], table.columns[name])


def test_grey_levels_follow_the_spread_of_a_band_or_the_step_given(tmp_path):
    heights = np.linspace(100, 116, np.prod(SHAPE)).reshape(SHAPE)
    given = write_raster(tmp_path / "h.tif", heights, ["h"]), squares(tmp_path)[1]
    assert "h_entropy_0p5" in object_features(*given, texture=True).columns
    assert "h_entropy_0p1" in object_features(*given, texture=True, grey_step=0.1).columns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": None}, "exactly one of `segments` and `zones`"),
        ({"statistics": "mean;mode"}, "`statistics` cannot be 'mode'"),
        ({"statistics": [], "shape": False}, "No feature was chosen"),
        ({"red": "red"}, "NDVI needs both `red` and `nir`"),
        ({"red": "B4", "nir": "nir"}, "`red`: no band is named 'B4'"),
        ({"red": 3, "nir": "nir"}, "Name two bands"),
        ({"training": "far"}, "needs `class_field`"),
        ({"training": "far", "class_field": "n"}, "labels no object"),
        ({"training": "spots", "class_field": "n", "ignore_classes": "1"}, "labels no object"),
        ({"segments": None, "zones": "far"}, "No object of 'far' lies on the rasters"),
        ({"segments": None, "zones": "spots"}, "has no polygons"),
        ({"segments": "blank"}, "nothing but nodata"),
    ],
)
def test_refusals_say_what_to_set(tmp_path, options, message):
    path, segments = squares(tmp_path)
    files = {
        "far": write_vector(tmp_path / "far.gpkg", [box(500, 0, 5, 5)], n=[1]),
        "spots": write_vector(tmp_path / "spots.gpkg", [point(1, 1)], n=[1]),
        "blank": write_raster(tmp_path / "b.tif", np.zeros(SHAPE), nodata=0, transform=TRANSFORM),
    }
    given = {name: files.get(str(value), value) for name, value in options.items()}
    with pytest.raises(LandlearnError, match=message):
        object_features(Stack(path), **{"segments": segments, **given})
