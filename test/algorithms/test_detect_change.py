"""Change through QGIS: beside its own tools, in its messages, and in the example model."""

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import QgsProcessingException, QgsProcessingModelAlgorithm, QgsRasterLayer

from builders import NORTH, ROOT, WEST, write_raster
from landlearn.core import read_table
from landlearn.core.runtime.spatial import gdal_errors


@pytest.fixture
def dates(tmp_path):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 4, (60, 80), np.uint8)
    second = np.where(rng.random(first.shape) < 0.2, np.roll(first, 1), first)
    return {
        "BEFORE": write_raster(tmp_path / "before.tif", first, nodata=0),
        "AFTER": write_raster(tmp_path / "after.tif", second, nodata=0),
    }


def test_counts_are_those_of_the_calculator_and_its_report(run, dates, tmp_path):
    done = run("detectchange", **dates, MATRIX=tmp_path / "matrix.csv")
    pairs = run(
        "native:rastercalc",
        LAYERS=[*dates.values()],
        EXPRESSION='"before@1" * 10 + "after@1"',
        OUTPUT=tmp_path / "pairs.tif",
    )
    report = run(
        "native:rasterlayeruniquevaluesreport",
        INPUT=pairs["OUTPUT"],
        BAND=1,
        OUTPUT_TABLE=tmp_path / "report.csv",
    )
    ours, theirs = read_table(done["MATRIX"]), read_table(report["OUTPUT_TABLE"])
    codes = 10 * ours.numbers("from_class") + ours.numbers("to_class")
    assert codes.tolist() == theirs.numbers("value").tolist()
    assert ours.numbers("pixels").tolist() == theirs.numbers("count").tolist()
    # On its central meridian, UTM shrinks lengths to 0.9996.
    hectares = theirs.numbers("m2") / 1e4 / 0.9996**2
    assert ours.numbers("mapped_ha") == pytest.approx(hectares, rel=1e-5)
    assert done["UNMAPPED_HA"] == pytest.approx(report["NODATA_PIXEL_COUNT"] / 100, rel=1e-3)


def test_both_maps_open_with_their_legends_and_can_be_sampled(run, dates, tmp_path):
    done = run("detectchange", **dates, OUTPUT=tmp_path / "a.tif", CHANGED=tmp_path / "b.tif")
    for key, names in (("OUTPUT", {"stable 1", "3 → 2"}), ("CHANGED", {"no change", "change"})):
        layer = QgsRasterLayer(done[key])
        assert names <= {each.label for each in layer.renderer().classes()}
        log = run("designsample", MAP=done[key], OUTPUT="memory:").log
        assert all(f"Class {name}:" in log for name in names)


def test_an_unknown_class_is_refused_with_those_there_are(run, stripes):
    given = {"BEFORE": stripes.probability, "AFTER": stripes.probability}
    with pytest.raises(QgsProcessingException, match=r"FORBIDDEN names 'urban'.*water \(3\)"):
        run("detectchange", **given, FORBIDDEN="urban > forest")


def test_the_example_draws_points_and_then_estimates_from_their_labels(run, tmp_path):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "examples" / "models" / "estimate_change.model3"))
    before = np.tile(np.repeat(np.uint8([1, 2]), 50), (100, 1))
    mapped, true = before.copy(), before.copy()
    mapped[:40, :30], true[:20, :30] = 2, 2
    given = {
        "BEFORE": write_raster(tmp_path / "before.tif", before),
        "AFTER": write_raster(tmp_path / "after.tif", mapped),
        "change_map": tmp_path / "change.tif",
        "points_to_label": tmp_path / "points.gpkg",
        "estimated_areas": tmp_path / "areas.csv",
    }
    assert "MAX_TRANSITIONS=6" in run(model, **given).log
    assert not given["estimated_areas"].exists()
    with gdal_errors("labelling"), ogr.Open(str(given["points_to_label"]), 1) as points:
        layer = points.GetLayer()
        layer.StartTransaction()
        for point in [*layer]:
            at = int((NORTH - point["y"]) / 10), int((point["x"] - WEST) / 10)
            is_stable = before[at] == true[at]
            point["reference"] = f"stable {true[at]}" if is_stable else "1 → 2"
            layer.SetFeature(point)
        layer.CommitTransaction()
    labelled = given["points_to_label"].read_bytes()
    run(model, **given, LABELLED=given["points_to_label"])
    assert given["points_to_label"].read_bytes() == labelled
    areas = read_table(given["estimated_areas"])
    at = areas.columns["name"].tolist().index("1 → 2")
    assert areas.numbers("mapped_ha")[at] == pytest.approx(12, rel=0.01)
    assert areas.numbers("area_low")[at] < 6 < areas.numbers("area_high")[at] < 8
