"""From a folder of scenes to a map, through QGIS."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer
from scene_builders import SIZE, pack, write_landsat, write_safe

from builders import DATA, box, needs_data, read_raster, write_raster, write_vector

TRUTH = np.repeat([[1, 2]], SIZE // 2, axis=1).repeat(SIZE, axis=0)


def downloads(folder, year):
    """Three zipped products, each with cloud over other rows."""
    for index, month in enumerate((5, 6, 7)):
        scl = np.full(TRUTH.shape, 4)
        scl[4 * index : 4 * index + 4] = 9
        nir = np.where(TRUTH == 1, 5000, 2000) + np.random.default_rng(month).integers(
            99, size=SIZE
        )
        bands = {"B08": np.where(scl == 9, 9000, nir)}
        product = write_safe(folder / "unpacked", f"{year}-{month:02}-10", bands, scl)
        (folder / str(year)).mkdir(exist_ok=True)
        pack(product, folder / str(year) / f"{product.stem}.zip")
    return folder / str(year)


@pytest.fixture
def labels(tmp_path):
    squares = [box(column, row, 3, 3) for column in (1, 8) for row in (0, 4, 8)]
    layer = write_vector(tmp_path / "fields.gpkg", squares, crop=[1, 1, 1, 2, 2, 2])
    return {"TRAINING": layer, "CLASS_FIELD": "crop"}


def test_two_lines_map_two_years(qgis_process, tmp_path, labels):
    model, first, second = (tmp_path / name for name in ("m.landlearn", "a.tif", "b.tif"))
    done = qgis_process(
        "classifyimage", SCENES=downloads(tmp_path, 2025), **labels, OUTPUT=first, MODEL=model
    )
    assert done["CV_ACCURACY"] == 1
    done = qgis_process("predict", MODEL=model, SCENES=downloads(tmp_path, 2026), OUTPUT=second)
    assert done["UNMAPPED_SHARE"] == 0
    assert (read_raster(first) == TRUTH).all() and (read_raster(second) == TRUTH).all()


@pytest.mark.parametrize("table", ["samples.gpkg", "samples.csv", "samples.xlsx"])
def test_the_recipe_travels_through_the_table(run, tmp_path, labels, table):
    scenes = {"SCENES": downloads(tmp_path, 2025), "PERIOD": "quarter", "STATISTICS": "max"}
    samples = run("samplerasters", **scenes, **labels, DERIVE="ndvi", OUTPUT=tmp_path / table)
    model = run("trainrandomforest", SAMPLES=samples["OUTPUT"], TREES=20, MODEL=tmp_path / "m")
    later = {"MODEL": model["MODEL"], "SCENES": sorted(downloads(tmp_path, 2026).iterdir())}
    assert (
        read_raster(run("predict", **later, OUTPUT=tmp_path / "b.tif")["OUTPUT"]) == TRUTH
    ).all()
    area = run("applicability", **later, SAMPLES=samples["OUTPUT"], OUTPUT=tmp_path / "c.tif")
    assert area["UNMAPPED_SHARE"] == 0


def test_a_zipped_product_among_the_rasters(run, tmp_path, labels):
    product = min(downloads(tmp_path, 2025).iterdir())
    done = run("classifyimage", RASTERS=[product], **labels, OUTPUT=tmp_path / "map.tif")
    assert done["UNMAPPED_SHARE"] == pytest.approx(1 / 3)
    assert (read_raster(done["OUTPUT"])[0, 4:] == TRUTH[4:]).all()


def test_scenes_may_be_layers(run, tmp_path, labels, project):
    path = write_raster(tmp_path / "evi.tif", [TRUTH, 2 * TRUTH], ["2025-05-01", "2025-06-01"])
    layer = project.addMapLayer(QgsRasterLayer(path, "series"))
    for scenes in layer, [layer.id()], "series":
        done = run("classifyimage", SCENES=scenes, **labels, OUTPUT=tmp_path / "map.tif")
        assert (read_raster(done["OUTPUT"]) == TRUTH).all()


def test_what_is_amiss_is_named(run, tmp_path, labels):
    image, given = write_raster(tmp_path / "a.tif", TRUTH), {**labels, "OUTPUT": tmp_path / "m.tif"}
    with pytest.raises(QgsProcessingException, match="Choose RASTERS, SCENES or both"):
        run("classifyimage", **given)
    with pytest.raises(QgsProcessingException, match="START applies to SCENES"):
        run("classifyimage", RASTERS=[image], START="2025-01-01", **given)
    scenes = downloads(tmp_path, 2025)
    with pytest.raises(QgsProcessingException, match="2025-07-10"):
        run("classifyimage", SCENES=scenes, START="2026", **given)


@needs_data
def test_a_model_of_slovenia_carries_to_the_next_year(run, tmp_path):
    folder = DATA / "slovenia_s2_timeseries"
    series = {
        "SCENES": folder / "ndvi_68dates.tif",
        "CLOUD_MASKS": folder / "cloud_mask_68dates.tif",
    }
    labels = {"TRAINING": folder / "lulc.gpkg", "CLASS_FIELD": "LULC_ID", "IGNORE_CLASSES": "0"}
    files = {"MODEL": tmp_path / "m.landlearn", "OUTPUT": tmp_path / "map.tif"}
    run(
        "classifyimage",
        **series,
        **labels,
        **files,
        START="2016",
        END="2016",
        HYPERPARAMETERS="trees=20",
    )
    run("predict", **series, **files, START="2017")
    found, truth = read_raster(files["OUTPUT"]), read_raster(folder / "lulc.tif")
    assert (found == truth)[truth > 0].mean() > 0.55


def test_a_shapefile_that_would_cut_the_recipe_short_is_refused(run, tmp_path, labels):
    scenes = {"SCENES": downloads(tmp_path, 2025), "BANDS": "nir"}
    with pytest.raises(QgsProcessingException, match=r"cut short the field src_recipe.*\.gpkg"):
        run("samplerasters", **scenes, **labels, OUTPUT=tmp_path / "samples.shp")
    assert not list(tmp_path.glob("*samples*"))


def test_most_samples_may_lie_under_cloud(run, tmp_path, labels):
    scl, nir = np.full(TRUTH.shape, 4), np.where(TRUTH == 1, 5000, 2000)
    scl[:8] = 9
    given = {**labels, "HYPERPARAMETERS": "trees=10", "OUTPUT": tmp_path / "map.tif"}
    done = run(
        "classifyimage", RASTERS=[write_safe(tmp_path, bands={"B08": nir}, scl=scl)], **given
    )
    assert "Dropped 36 samples" in done.log
    assert (read_raster(done["OUTPUT"])[0, 8:] == TRUTH[8:]).all()
    with pytest.raises(QgsProcessingException, match="under cloud"):
        run("classifyimage", RASTERS=[write_safe(tmp_path / "overcast", scl=9)], **given)


def test_a_model_says_which_scenes_it_needs(run, tmp_path, labels):
    files = {"MODEL": tmp_path / "m.landlearn", "OUTPUT": tmp_path / "map.tif"}
    scenes = downloads(tmp_path, 2025)
    run("classifyimage", SCENES=scenes, **labels, **files, HYPERPARAMETERS="trees=5")
    landsat = write_landsat(tmp_path / "landsat", "2026-06-10")
    with pytest.raises(QgsProcessingException, match=r"needs .*rededge1.*train again with BANDS"):
        run("predict", SCENES=landsat, **files)
    with pytest.raises(QgsProcessingException, match="give the scenes in SCENES"):
        run("predict", RASTERS=[landsat], **files)
