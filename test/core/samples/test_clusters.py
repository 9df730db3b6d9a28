"""Clumped samples are held out in clusters, and labels that cover an area in tiles."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from builders import UTM, box, point, write_raster, write_vector
from landlearn import core
from landlearn.core.samples.table import Table, point_geometries

SIDE = 200


def clumps(count=36, size=12):
    """Positions in pixels, and the clump of each."""
    rng, across = np.random.default_rng(0), int(np.ceil(count**0.5))
    middles = (np.column_stack(np.divmod(np.arange(count), across)) + 0.5) * SIDE // across
    offsets = [np.column_stack(np.divmod(rng.permutation(25)[:size], 5)) for _ in range(count)]
    return middles.repeat(size, axis=0) + np.vstack(offsets), np.arange(count).repeat(size)


def table_of(classes, **columns):
    band = np.random.default_rng(1).normal(classes)
    return Table("plots", {"class": classes, "band": band, **columns})


def is_whole(parts, groups):
    """Whether no part is divided between groups."""
    return len(set(zip(parts, groups, strict=True))) == len(set(parts))


@pytest.fixture
def image(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, SIDE, SIDE)).astype("f4")
    return Path(write_raster(tmp_path / "image.tif", values))


def sampled(image, xy, classes, **options):
    places = [point(*each) for each in xy]
    labels = write_vector(
        image.with_name("points.gpkg"), places, label=classes.tolist(), plot=list(range(len(xy)))
    )
    return core.sample_rasters(image, labels, "label", **options)


@pytest.mark.parametrize("form", ["geometry", "x and y", "lon and lat", "antimeridian", "wkt"])
def test_clumps_stay_whole_however_their_places_are_given(form):
    xy, clump = clumps()
    x, y = xy.T
    columns = {
        "x and y": {"X": x, "Y": y},
        "lon and lat": {"longitude": 10 + x / 500, "latitude": 60 + y / 1000},
        "antimeridian": {"lon": (359.9 + x / 1000) % 360 - 180, "lat": y / 1000},
        "wkt": {"WKT": np.array([f"POINT ({a} {b})" for a, b in xy], object)},
    }
    table = table_of(clump % 3, **columns.get(form, {}))
    if form == "geometry":
        table = replace(table, geometries=point_geometries(xy), crs=UTM)
    samples = core.prepare_samples(table)
    assert samples.grouping == "clusters"
    assert is_whole(clump, samples.groups)
    assert len(set(samples.groups)) >= 18
    train, test = core.split_samples(table)
    assert not set(clump[train]) & set(clump[test])
    assert len(test) / len(table) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("count", [20, 60, 2000])
@pytest.mark.parametrize("seed", range(5))
def test_spread_points_are_split_at_random_despite_a_mistyped_one(count, seed):
    x, y = np.random.default_rng(seed).uniform(5000, 6000, (2, count))
    if count > 50:
        x[0] = y[0] = 0
    assert core.prepare_samples(table_of(np.arange(count) % 2, x=x, y=y)).grouping == "rows"


def test_without_groups_or_coordinates_the_headline_says_so():
    training = core.train(table_of(np.arange(60) % 2), "naive_bayes")
    assert "rows split at random" in training.validation.summary()


def test_repeated_visits_stay_together_and_rows_without_a_place_are_kept():
    plot = np.arange(300) % 100
    x, y = np.random.default_rng(0).uniform(0, 1000, (2, 100))[:, plot]
    x[plot == 0] = np.nan
    samples = core.prepare_samples(table_of(plot % 2, x=x, y=y), features="band")
    assert len(samples) == 300
    assert is_whole(plot[plot > 0], samples.groups[plot > 0])


def test_a_class_in_one_clump_is_named_and_not_scored():
    xy, clump = clumps()
    table = table_of(np.where(clump == 7, 9, clump % 2), x=xy[:, 0], y=xy[:, 1])
    training = core.train(core.prepare_samples(table, features="band"), "naive_bayes")
    assert training.validation.unassessed == ["9"]


def test_one_clump_for_each_class_gives_no_accuracy():
    xy, clump = clumps(3, 20)
    samples = core.prepare_samples(table_of(clump, x=xy[:, 0], y=xy[:, 1]), features="band")
    assert core.train(samples, "naive_bayes").validation is None


def test_a_numeric_target_is_validated_in_clusters_too():
    xy, clump = clumps()
    table = table_of(clump, x=xy[:, 0], y=xy[:, 1], height=np.sin(clump))
    assert is_whole(clump, core.prepare_samples(table, target_field="height").groups)


def test_sampled_clumps_carry_their_clusters_unless_the_user_says_otherwise(image):
    xy, clump = clumps()
    table = sampled(image, xy, clump % 3, keep_fields="plot")
    samples = core.prepare_samples(replace(table, geometries=None))
    assert samples.grouping == "clusters"
    assert is_whole(clump[table.columns["src_plot"]], samples.groups)
    assert len(samples.features) == 2
    for options in ({"validation": "random"}, {"group_field": "src_plot"}, {"block_size": 10}):
        assert len(set(core.prepare_samples(table, **options).groups)) == len(table)


def test_a_group_field_of_single_points_is_obeyed_in_training(image):
    xy, clump = clumps()
    table = sampled(image, xy, clump % 3, group_field="plot")
    assert core.prepare_samples(table).grouping == "rows"


def test_points_spread_over_the_part_with_data_are_not_clustered(tmp_path):
    rows, columns = np.indices((SIDE, SIDE))
    has_data = (rows < 15) | (columns < 15)
    values = np.where(has_data, rows + columns, np.nan).astype("f4")
    xy = np.random.default_rng(0).permutation(np.argwhere(has_data))[:400]
    table = sampled(Path(write_raster(tmp_path / "coast.tif", values)), xy, np.arange(400) % 2)
    assert core.prepare_samples(table).grouping == "rows"


def test_clumped_polygons_are_held_out_in_clusters(image):
    shapes = [
        box(10 + 40 * (clump % 5) + 3 * (own % 2), 10 + 40 * (clump // 5) + 3 * (own // 2), 2, 2)
        for clump in range(25)
        for own in range(4)
    ]
    labels = write_vector(image.with_name("l.gpkg"), shapes, label=[n // 4 % 2 for n in range(100)])
    table = core.sample_rasters(image, labels, "label")
    assert len(set(table.columns["group_id"])) == 100
    assert len(set(core.prepare_samples(table).groups)) <= 25


@pytest.mark.parametrize("form", ["raster", "polygons"])
def test_labels_that_cover_an_area_are_split_near_the_share(image, form):
    parcels = [(0, 0, SIDE, 140, 1), *((20 * n, 140, 20, 60, 2 + n % 2) for n in range(10))]
    if form == "raster":
        codes = np.zeros((SIDE, SIDE), "u1")
        for column, row, width, height, code in parcels:
            codes[row : row + height, column : column + width] = code
        given = {"label_raster": write_raster(image.with_name("l.tif"), codes, nodata=0)}
    else:
        shapes, codes = [box(*each[:4]) for each in parcels], [each[4] for each in parcels]
        layer = write_vector(image.with_name("l.gpkg"), shapes, label=codes)
        given = {"training": layer, "class_field": "label"}
    table = core.sample_rasters(image, **given)
    classes = table.columns["class"]
    shares = np.bincount(classes[core.split_samples(table)[1]])[1:] / np.bincount(classes)[1:]
    assert shares == pytest.approx([0.3] * 3, abs=0.03)


@pytest.mark.parametrize("cap", [0, 1000])
def test_rasterised_training_polygons_are_never_cut(image, cap):
    codes = np.zeros((SIDE, SIDE), "u1")
    codes[5:65, 5:65] = 1
    for n in range(8):
        codes[100 + 60 * (n % 2) :, 20 + 22 * n :][:8, :8] = 1 + n % 3
    labels = write_raster(image.with_name("l.tif"), codes, nodata=0)
    table = core.sample_rasters(image, label_raster=labels, max_per_class=cap)
    assert len(set(table.columns["group_id"])) == 9
