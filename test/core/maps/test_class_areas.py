"""Hectares by class and zone, against NumPy and GDAL."""

import numpy as np
import pytest
from osgeo import ogr

from builders import UTM, box, point, write_raster, write_vector
from landlearn.core import Job, LandlearnError, Raster, Table, class_areas, write_report
from landlearn.core.rasters.legend import ClassStyle
from landlearn.core.runtime.spatial import gdal_errors, reference, transformation

CODES = np.random.default_rng(0).choice([0, 1, 2, 7], (40, 50)).astype(np.uint8)


@pytest.fixture
def classes(tmp_path):
    return write_raster(tmp_path / "map.tif", CODES, nodata=0)


def rows(result):
    columns = result.table().columns
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, own, strict=True)) for own in cells]


def pixels(result, zone):
    return {row["class"]: row["pixels"] for row in rows(result) if row["zone"] == zone}


def counted(values, nodata=0):
    return dict(zip(*np.unique(values[values != nodata], return_counts=True), strict=True))


def true_hectares(wkt, crs):
    """GDAL's geodesic area, or before version 3.9 its area in an equal-area projection."""
    with gdal_errors("measuring"):
        shape = ogr.CreateGeometryFromWkt(wkt)
        shape.Segmentize(shape.Boundary().Length() / 4000)
        if not hasattr(shape, "GeodesicArea"):
            shape.Transform(transformation(crs, "EPSG:6933"))
            return shape.GetArea() / 1e4
        shape.AssignSpatialReference(reference(crs))
        return shape.GeodesicArea() / 1e4


def rectangle(west, south, east, north):
    corners = (west, south), (east, south), (east, north), (west, north), (west, south)
    return f"POLYGON (({', '.join(f'{x} {y}' for x, y in corners)}))"


def moved(wkt, crs):
    with gdal_errors("moving"):
        shape = ogr.CreateGeometryFromWkt(wkt)
        shape.Transform(transformation(UTM, crs))
        return shape.ExportToWkt()


def test_the_whole_map_has_its_counts_and_shows_its_nodata(classes):
    result = class_areas(classes)
    assert pixels(result, "all") == counted(CODES)
    table = result.table().columns
    assert table["share"].sum() == pytest.approx(1)
    assert table["zone_share"].sum() == pytest.approx((CODES > 0).mean())
    assert table["zone_ha"][0] == pytest.approx(true_hectares(box(0, 0, 50, 40), UTM), rel=1e-5)


@pytest.mark.parametrize(
    ("crs", "west", "north", "size"),
    [
        ("EPSG:4326", 10, 70, 0.5),
        ("EPSG:3857", 1e6, 9e6, 5000),
        ("EPSG:2264", 2e6, 7e5, 100),
        ("EPSG:3413", 1e5, -1e6, 10_000),
    ],
)
def test_hectares_are_true_in_any_crs(tmp_path, crs, west, north, size):
    values = np.repeat(np.uint8([1, 2]), 20)[:, None].repeat(50, axis=1)
    path = write_raster(
        tmp_path / "m.tif", values, transform=(west, size, 0, north, 0, -size), crs=crs
    )

    def part(left, top, right, bottom):
        return rectangle(*(np.array([left, -bottom, right, -top]) * size + [west, north] * 2))

    halves = [true_hectares(part(0, top, 50, top + 20), crs) for top in (0, 20)]
    assert class_areas(path).hectares == pytest.approx(halves, rel=2e-5)
    result = class_areas(path, write_vector(tmp_path / "z.gpkg", [part(40, 10, 60, 30)], crs))
    inside = [true_hectares(part(40, top, 50, top + 10), crs) for top in (10, 20)]
    assert result.hectares == pytest.approx(inside, rel=2e-5)
    assert result.outside_ha == pytest.approx([true_hectares(part(50, 10, 60, 30), crs)], rel=1e-4)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
@pytest.mark.parametrize("codes", [(0, 1, 2, 7), (0, -5, 300, 70_000)])
def test_overlapping_zones_each_count_all_their_pixels(tmp_path, crs, codes):
    values = np.random.default_rng(1).choice(codes, (40, 50)).astype(np.int32)
    windows = np.random.default_rng(2).integers(2, 30, (25, 4)).tolist()
    zones = write_vector(tmp_path / "z.gpkg", [moved(box(*own), crs) for own in windows], crs)
    path = write_raster(tmp_path / "m.tif", values, nodata=0)
    result = class_areas(path, zones, job=Job(tile_size=16))
    assert result.overlap
    for zone, (column, row, width, height) in enumerate(windows, 1):
        assert pixels(result, zone) == counted(values[row : row + height, column : column + width])


def test_what_is_off_the_map_or_unmapped_is_shown(tmp_path):
    values = np.ones((10, 10), np.uint8)
    values[:, :2] = 0
    shapes = [box(-10, 0, 20, 10), box(100, 0, 10, 10), box(0, 0, 2, 10), None, point(5, 5)]
    zones = write_vector(tmp_path / "z.gpkg", shapes, name=["half", "off", "gap", "none", "point"])
    path, warnings = write_raster(tmp_path / "m.tif", values, nodata=0), []
    half, off, gap, *others = rows(class_areas(path, zones, "NAME", job=Job(warn=warnings.append)))
    figures = [half[key] for key in ("mapped_ha", "nodata_ha", "outside_ha", "zone_ha", "share")]
    assert figures == pytest.approx([0.8, 0.2, 1, 2, 1], rel=2e-3)
    assert half["zone_share"] == pytest.approx(0.4, rel=1e-4)
    assert [off["outside_ha"], gap["nodata_ha"]] == pytest.approx([1, 0.2], rel=2e-3)
    for row in (off, gap, *others):
        assert (row["class"], row["mapped_ha"]) == (None, 0) and np.isnan(row["share"])
    log = "\n".join(warnings)
    for phrase in ("zone off the map: 'off'", "partly off the map: 'half'", "'none', 'point'"):
        assert phrase in log


def test_polygons_of_one_value_are_one_zone_without_double_counting(classes, tmp_path):
    raised = (
        box(5, 0, 10, 10).replace("POLYGON", "POLYGON Z").replace(",", " 9,").replace("))", " 9))")
    )
    shapes = [box(-5, 0, 15, 10), raised, box(20, 0, 5, 5), box(25, 0, 5, 5)]
    zones = write_vector(tmp_path / "z.gpkg", shapes, name=["a", "a", None, " "])
    result = class_areas(classes, zones, "name")
    assert result.zones.tolist() == ["a", None] and not result.overlap
    assert pixels(result, "a") == counted(CODES[:10, :15])
    assert pixels(result, None) == counted(CODES[:5, 20:30])
    assert result.outside_ha == pytest.approx([0.5, 0], rel=2e-3)


def test_invalid_and_tiny_zones_have_their_own_area(tmp_path):
    path = write_raster(tmp_path / "m.tif", np.full((40, 40), 3, np.uint8))
    corners = [point(*at)[7:-1] for at in ((-10, 0), (30, 31), (30, 0), (-10, 31), (-10, 0))]
    shapes = [f"POLYGON (({', '.join(corners)}))", box(3.1, 3.1, 0.2, 0.2)]
    bow, tiny = rows(class_areas(path, write_vector(tmp_path / "z.gpkg", shapes)))
    assert bow["zone_ha"] == pytest.approx(6.2, rel=2e-3) and bow["outside_ha"] > 2
    assert (tiny["class"], tiny["pixels"], tiny["share"]) == (3, 0, 1)
    assert tiny["mapped_ha"] == pytest.approx(0.0004, rel=2e-3)


def test_open_and_collapsed_rings_are_measured(classes):
    corners = [point(*at)[7:-1] for at in ((-10, 0), (10, 0), (10, 10))]
    with gdal_errors("reading"):
        shapes = [
            ogr.CreateGeometryFromWkt(f"POLYGON (({', '.join(corners[:n])}))") for n in (3, 2)
        ]
        geometries = [bytes(shape.ExportToIsoWkb(ogr.wkbNDR)) for shape in shapes]
    zones = Table("zones", {"name": np.ones(2, np.int64)}, geometries, UTM)
    assert class_areas(classes, zones).zone_ha == pytest.approx([1, 0], rel=2e-3)
    assert class_areas(classes, zones, "name").zone_ha == pytest.approx([1], rel=2e-3)


def test_zones_across_the_antimeridian_and_round_a_pole(tmp_path):
    world = (-180, 1, 0, 90, 0, -1)
    path = write_raster(
        tmp_path / "m.tif", np.ones((180, 360), np.uint8), transform=world, crs="EPSG:4326"
    )
    zones = write_vector(tmp_path / "z.gpkg", [rectangle(170, 0, 190, 10)], "EPSG:4326")
    result = class_areas(path, zones)
    assert result.pixels.tolist() == [200] and result.outside_ha[0] < 1e-4 * result.zone_ha[0]
    polar, cap = (0, 1e4, 0, 1e5, 0, -1e4), rectangle(-1e5, -1e5, 1e5, 1e5)
    path = write_raster(
        tmp_path / "p.tif", np.ones((10, 10), np.uint8), transform=polar, crs="EPSG:3413"
    )
    result = class_areas(path, write_vector(tmp_path / "p.gpkg", [cap], "EPSG:3413"))
    assert result.outside_ha == pytest.approx(3 * result.hectares, rel=1e-3)


def test_bad_input_is_refused(classes, tmp_path):
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 40, 40)], name=["a"])
    far = write_vector(tmp_path / "far.gpkg", [box(900, 0, 5, 5)])
    points = write_vector(tmp_path / "points.gpkg", [point(1, 1)])
    heights = write_raster(tmp_path / "dem.tif", np.arange(2000, dtype=np.int16).reshape(40, 50))
    index = write_raster(tmp_path / "ndvi.tif", CODES / np.float32(9))
    for arguments, message in (
        ((classes, far), "No zone of 'far' lies on"),
        ((classes, points), "has no polygons"),
        ((classes, zones, "id"), "has no field 'id'"),
        ((classes, None, "name"), "no `zones`"),
        ((heights,), "looks like an image"),
        ((heights, zones), "looks like an image"),
        ((index,), "not class codes"),
        ((index, zones), "not class codes"),
    ):
        with pytest.raises(LandlearnError, match=message):
            class_areas(*arguments)


def test_a_band_of_bytes_is_questioned(tmp_path):
    grey, warnings = np.arange(200, dtype=np.uint8).reshape(10, 20), []
    class_areas(write_raster(tmp_path / "grey.tif", grey), job=Job(warn=warnings.append))
    assert "200 different values and no legend" in warnings[0]


def test_the_report_is_cautious_and_keeps_text_as_text(classes, tmp_path):
    named = Raster(classes, class_styles={1: ClassStyle("<script>", "#112233")})
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 9, 9), None], name=["<img>", "b"])
    for result in (class_areas(named), class_areas(named, zones, "name")):
        write_report(result, tmp_path / "report.html")
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "are pixel counts" in html and "Only a probability sample" in html
        assert "&lt;script&gt;" in html and "<script>" not in html and "<img>" not in html
