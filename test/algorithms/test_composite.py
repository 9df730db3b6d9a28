"""Composites through QGIS: values, styles and reports, and what other algorithms make of them."""

import shutil
import warnings
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from algorithms.test_cluster import cluster  # noqa: F401
from qgis.core import QgsProcessingException, QgsProcessingModelAlgorithm, QgsRasterLayer
from scene_builders import write_earth_search

from builders import ROOT, box, read_raster, write_raster, write_vector
from landlearn import core

SIZE = 24
NATIVE = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08"}
SPECTRA = np.array([[400, 700, 900, 2200], [300, 500, 300, 3600], [600, 500, 300, 200]])
TRUTH = np.tile(np.arange(SIZE) // 8, (SIZE, 1))
DAYS = "04-10", "05-15", "06-20", "08-05", "10-12"


def downloads(folder, year):
    """Stripes of crop, forest and water. Each date has four rows of cloud, and all have two."""
    rng, clear = np.random.default_rng(year), []
    for index, day in enumerate(DAYS):
        values = SPECTRA.T[:, TRUTH] + rng.integers(0, 150, (4, SIZE, SIZE))
        is_cloud = np.zeros((SIZE, SIZE), bool)
        is_cloud[4 * index : 4 * index + 4] = is_cloud[-2:] = True
        bands = dict(zip(NATIVE.values(), np.where(is_cloud, 7000, values), strict=True))
        write_earth_search(folder, f"{year}-{day}", bands, np.where(is_cloud, 9, 4), size=SIZE)
        clear.append(np.where(is_cloud, np.nan, values / 10_000))
    return np.array(clear)


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    """Two folders, the clear reflectance (dates, bands, rows, columns) of the first, and labels."""
    root = tmp_path_factory.mktemp("downloads")
    clear, _ = (downloads(root / str(year), year) for year in (2024, 2025))
    places = [(index, row) for index in range(3) for row in range(0, 20, 5)]
    training = write_vector(
        root / "training.gpkg",
        [box(8 * index + 1, row, 6, 4) for index, row in places],
        **{"class": [("crop", "forest", "water")[index] for index, _ in places]},
    )
    labels = {"TRAINING": training, "CLASS_FIELD": "class"}
    return SimpleNamespace(first=root / "2024", second=root / "2025", clear=clear, labels=labels)


def shown(path):
    """Each band by name, as QGIS shows it, with NaN for nodata."""
    layer = QgsRasterLayer(str(path))
    found = {}
    for number in range(1, layer.bandCount() + 1):
        block = layer.dataProvider().block(number, layer.extent(), layer.width(), layer.height())
        values = block.as_numpy(use_masking=True).astype(np.float64)
        found[layer.bandName(number).partition(": ")[2]] = np.ma.filled(values, np.nan)
    return found


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return function(*arguments, axis=0, **options)


def assert_close(found, expected, tolerance=5.1e-5):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_maps_the_stripes(path):
    assert (read_raster(path)[0, :-2] == TRUTH[:-2] + 1).all()


def test_the_default_is_the_median_reflectance_in_true_colour(run, years, tmp_path):
    done = run(
        "composite", SCENES=[years.first], OUTPUT=tmp_path / "c.tif", COUNT=tmp_path / "n.tif"
    )
    bands, expected = shown(done["OUTPUT"]), quietly(np.nanmedian, years.clear)
    assert [*bands] == [f"{name}_median" for name in NATIVE]
    assert_close([*bands.values()], expected)
    assert (shown(done["COUNT"])["count"] == np.isfinite(years.clear[:, 0]).sum(axis=0)).all()
    assert done["OBSERVATION_COUNT"] == 5 and done["UNMAPPED_SHARE"] == pytest.approx(2 / SIZE)
    layer = QgsRasterLayer(done["OUTPUT"])
    renderer = layer.renderer()
    assert (renderer.redBand(), renderer.greenBand(), renderer.blueBand()) == (3, 2, 1)
    stretch = renderer.redContrastEnhancement()
    assert 0.03 < stretch.minimumValue() < 0.04 and 0.09 < stretch.maximumValue() < 0.11


@pytest.mark.parametrize(
    ("bands", "statistics", "numbers"),
    [("nir; red; green", ["p10", "median"], [4, 5, 6]), ("ndvi; nir", ["max"], [1])],
)
def test_other_bands_are_shown_in_false_colour_or_a_ramp(
    run, years, tmp_path, bands, statistics, numbers
):
    asked = {"BANDS": bands, "STATISTICS": statistics}
    layer = QgsRasterLayer(
        run("composite", SCENES=[years.first], **asked, OUTPUT=tmp_path / "c.tif")["OUTPUT"]
    )
    assert layer.renderer().usesBands() == numbers
    assert (layer.renderer().type() == "singlebandpseudocolor") == (len(numbers) == 1)


def test_a_value_too_large_for_the_integers_is_kept(run, tmp_path):
    write_earth_search(tmp_path / "in", bands={"B04": np.eye(12) * 49_000 + 1000})
    done = run("composite", SCENES=[tmp_path / "in"], OUTPUT=tmp_path / "c.tif")
    assert_close(shown(done["OUTPUT"])["red_median"], np.eye(12) * 4.9 + 0.1, 1e-6)


def test_an_index_near_minus_one_is_not_read_back_as_fill(run, tmp_path):
    red = np.full((12, 12), 1000)
    red[3, 4] = 20_000
    write_earth_search(tmp_path / "in", bands={"B04": red, "B08": np.where(red > 1000, 1, 3000)})
    done = run("composite", SCENES=[tmp_path / "in"], BANDS="ndvi", OUTPUT=tmp_path / "c.tif")
    (plane,) = core.Stack(done["OUTPUT"]).read()
    assert_close(plane.floats(), np.where(red > 1000, -0.9999, 0.5), 1.1e-4)


@pytest.mark.parametrize("fill_gaps", [True, False])
def test_gaps_in_a_period_are_filled_or_left_and_reported(run, years, tmp_path, fill_gaps):
    files = {"OUTPUT": "c.tif", "COUNT": "n.tif", "REPORT": "r.html"}
    done = run(
        "composite",
        SCENES=[years.first],
        BANDS="nir",
        PERIOD="quarter",
        FILL_GAPS=fill_gaps,
        **{key: tmp_path / name for key, name in files.items()},
    )
    nir = years.clear[:, 3]
    q2, q3, q4 = quietly(np.nanmedian, nir[:3]), nir[3], nir[4]
    filled = np.where(np.isnan(q3), (q2 + q4) / 2, q3)
    assert_close(shown(done["OUTPUT"])["nir_median_q3"], filled if fill_gaps else q3)
    assert (shown(done["COUNT"])["count_q3"] == np.isfinite(q3)).all()
    row = Path(done["REPORT"]).read_text(encoding="utf-8").split("(q3)")[1].split("</tr>")[0]
    assert ("16.7%" in row and "8.3%" in row) if fill_gaps else "25.0%" in row


def test_the_best_pixel_is_the_clear_one_nearest_the_target_day(run, years, tmp_path):
    asked = {"STATISTICS": ["best_pixel"], "TARGET_DAY": "04-01", "BANDS": "red"}
    done = run("composite", SCENES=[years.first], **asked, OUTPUT=tmp_path / "c.tif")
    expected = np.where(np.isnan(years.clear[0, 2]), years.clear[1, 2], years.clear[0, 2])
    assert_close(shown(done["OUTPUT"])["red_best_pixel"], expected)


def test_clear_shares_and_coverage_are_those_inside_the_mask(years, tmp_path):
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 10, 8)])
    result = core.composite(years.first, tmp_path / "c.tif", count=tmp_path / "n.tif", mask=mask)
    assert [own.clear_share for own in result.observations] == [0.5, 0.5, 1, 1, 1]
    assert result.observations[0].date == date(2024, 4, 10)
    assert result.coverage == (80, 80)
    expected = np.full((SIZE, SIZE), np.nan)
    expected[:8, :10] = 4
    assert_close(shown(tmp_path / "n.tif")["count"], expected)
    red = quietly(np.nanmedian, years.clear[:, 2]) + 0 * expected
    assert_close(shown(tmp_path / "c.tif")["red_median"], red)


def test_the_report_has_each_date_and_the_settings(run, years, tmp_path):
    asked = {"START": "2024-05-01", "CLOUD_BUFFER": 0, "REPORT": tmp_path / "r.html"}
    run("composite", SCENES=[years.first], **asked, OUTPUT=tmp_path / "c.tif")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<title>2024-05-15: 75.0%</title>" in page and "2024-04-10" not in page
    assert "4 of Sentinel-2 L2A" in page and "68 days, from 2024-08-05" in page


def test_a_model_of_the_file_maps_scenes_and_the_reverse(run, years, tmp_path):
    quick = {**years.labels, "HYPERPARAMETERS": "trees=10", "FOLDS": 2}
    asked = {"STATISTICS": ["p10", "p90"], "BANDS": "red; nir; ndvi"}
    file = run("composite", SCENES=[years.first], **asked, OUTPUT=tmp_path / "c.tif")["OUTPUT"]
    for trained, given in (
        ({"RASTERS": [file]}, {"SCENES": [years.second]}),
        ({"SCENES": [years.second], **asked}, {"RASTERS": [file]}),
    ):
        outputs = {"OUTPUT": tmp_path / "first.tif", "MODEL": tmp_path / "m.landlearn"}
        model = run("classifyimage", **trained, **quick, **outputs)["MODEL"]
        assert_maps_the_stripes(
            run("predict", MODEL=model, **given, OUTPUT=tmp_path / "second.tif")["OUTPUT"]
        )


@pytest.mark.parametrize("is_plain", [False, True])
def test_outputs_among_the_scenes_are_no_scenes(run, years, tmp_path, is_plain):
    folder = tmp_path / "scenes"
    if is_plain:
        for index, day in enumerate(DAYS):
            write_raster(folder / f"nir_2024-{day}.tif", years.clear[index, 3].astype(np.float32))
    else:
        shutil.copytree(years.first, folder)
    outputs = {"OUTPUT": folder / "nir_2024-07-01.tif", "COUNT": folder / "n_2024-07-01.tif"}
    for _ in range(2):
        done = run("composite", SCENES=[folder], BANDS="nir", **outputs)
        assert done["OBSERVATION_COUNT"] == 5
    assert_close(shown(done["OUTPUT"])["nir_median"], quietly(np.nanmedian, years.clear[:, 3]))


@pytest.mark.parametrize("statistic", ["median", "harmonic"])
def test_a_folder_gives_the_composite_as_features_but_not_the_count(years, tmp_path, statistic):
    scenes = core.Scenes(years.first, bands="nir", statistics=statistic)
    names = core.composite(scenes, tmp_path / "c.tif", count=tmp_path / "n.tif").names
    stack = core.Stack(tmp_path)
    stack.require_bands()
    assert stack.names == names


def test_a_single_band_of_floats_is_no_prediction(tmp_path):
    write_raster(tmp_path / "in" / "ndvi_20240410.tif", np.eye(9, dtype=np.float32) + 1)
    core.composite(tmp_path / "in", tmp_path / "out" / "c.tif")
    stack = core.Stack(tmp_path / "out")
    stack.require_bands()
    assert stack.names == ["ndvi_median"]


@pytest.mark.parametrize("output", ["OUTPUT", "COUNT"])
@pytest.mark.parametrize("name", ["B04.tif", "B02.tif", "SCL.tif", "grid.tif", "mask.tif"])
def test_no_output_replaces_an_input(run, tmp_path, output, name):
    product = write_earth_search(tmp_path / "in")
    grid, mask = (
        write_raster(tmp_path / own, np.ones((12, 12))) for own in ("grid.tif", "mask.tif")
    )
    target = next(tmp_path.rglob(name))
    before = target.read_bytes()
    outputs = {"OUTPUT": tmp_path / "c.tif", output: target}
    with pytest.raises(QgsProcessingException, match="is also an input"):
        run("composite", SCENES=[product.parent], BANDS="red", GRID=grid, MASK=mask, **outputs)
    assert target.read_bytes() == before and not (tmp_path / "c.tif").exists()


def test_a_cluster_gives_identical_composites_and_maps(run, years, tmp_path, cluster):  # noqa: F811
    cluster.add_workers(2)
    quick = {**years.labels, "HYPERPARAMETERS": "trees=10", "FOLDS": 2, "PERIOD": "quarter"}
    model = tmp_path / "m.landlearn"
    run("classifyimage", SCENES=[years.first], **quick, MODEL=model, OUTPUT=tmp_path / "m.tif")
    scenes = core.Scenes(years.second, statistics="p25; medoid; stddev", period="quarter")
    mask, results = write_vector(tmp_path / "mask.gpkg", [box(0, 3, 20, 21)]), []
    for name, address in ("local", ""), ("far", cluster.address):
        out = tmp_path / name
        options = {"mask": mask, "scheduler": address, "job": core.Job(tile_size=8).quiet()}
        results.append(core.composite(scenes, out / "blocks.tif", count=out / "n.tif", **options))
        given = {"SCENES": [years.second], "SCHEDULER": address}
        logs = [
            run("composite", **given, OUTPUT=out / "c.tif").log,
            run("predict", MODEL=model, **given, PROBABILITY=out / "p.tif").log,
        ]
    assert all("2 threads of the cluster" in log for log in logs)
    for name in "blocks.tif", "n.tif", "c.tif", "p.tif":
        assert np.array_equal(read_raster(out / name), read_raster(tmp_path / "local" / name))
    local, far = ([own.clear_share for own in result.observations] for result in results)
    assert local == far and results[0].gaps == results[1].gaps


def test_the_example_model_maps_both_years(run, years, tmp_path):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "examples" / "models" / "map_two_years.model3"))
    maps = {f"map_of_the_{own}_year": tmp_path / f"{own}.tif" for own in ("labelled", "other")}
    folders = {"SCENES": years.first, "OTHER_SCENES": years.second}
    done = run(model, **folders, **years.labels, **maps, model=tmp_path / "m.landlearn")
    for name in maps:
        assert_maps_the_stripes(done[name])
