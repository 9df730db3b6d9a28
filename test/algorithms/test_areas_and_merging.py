"""Areas and merged classes through the toolbox, against QGIS's own tools."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsRasterLayer

from builders import NORTH, WEST, box, write_raster, write_vector
from landlearn.core import read_table


def test_counts_equal_the_zonal_histogram_of_qgis(run, tmp_path):
    random = np.random.default_rng(0)
    path = write_raster(tmp_path / "m.tif", random.integers(0, 4, (80, 80), np.uint8), nodata=0)
    turns = np.linspace(0, 2 * np.pi, 8)[:-1]
    shapes = []
    for x, y in random.uniform(0, 800, (40, 2)):
        ring = (WEST + x + (NORTH - y) * 1j) + random.uniform(60, 200, 7) * np.exp(1j * turns)
        shapes.append(f"POLYGON (({', '.join(f'{z.real} {z.imag}' for z in [*ring, ring[0]])}))")
    zones = write_vector(tmp_path / "z.gpkg", shapes, number=range(40))
    given = {"INPUT_RASTER": path, "INPUT_VECTOR": zones, "COLUMN_PREFIX": "n"}
    theirs = run("native:zonalhistogram", **given, OUTPUT=tmp_path / "theirs.gpkg")["OUTPUT"]
    ours = run("classareas", MAP=path, ZONES=zones, ZONE_FIELD="number", OUTPUT=tmp_path / "a.gpkg")
    expected, found = read_table(theirs).columns, read_table(ours["OUTPUT"]).columns
    counts = np.zeros((4, 40))
    counts[found["class"], found["zone"]] = found["pixels"]
    assert counts[1:].tolist() == [expected[f"n{code}"].tolist() for code in (1, 2, 3)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "gpkg", "dbf"])
def test_names_stay_text_in_every_format(run, stripes, tmp_path, suffix):
    rules = '"=1+1" = crop, forest, water'
    merged = run("mergeclasses", MAP=stripes.map, RULES=rules, OUTPUT=tmp_path / "m.tif")["OUTPUT"]
    layer = QgsRasterLayer(merged)
    assert [own.label for own in layer.renderer().classes()] == ["=1+1"]
    zones = write_vector(tmp_path / "z.gpkg", [box(0, 0, 5, 5), box(900, 0, 5, 5)], n=["@a", "007"])
    out = tmp_path / f"areas.{suffix}"
    done = run("classareas", MAP=merged, ZONES=zones, ZONE_FIELD="n", OUTPUT=out)
    columns = read_table(done["OUTPUT"]).typed().columns
    assert columns["zone"].tolist() == ["@a", "007"] and columns["name"][0] == "=1+1"
    assert suffix != "csv" or "'=1+1" in Path(out).read_text(encoding="utf-8")


def test_an_unknown_class_is_refused_in_the_words_of_the_toolbox(run, stripes, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"In RULES, 'oak' is not.*'crop' \(1\)"):
        run("mergeclasses", MAP=stripes.map, RULES="a = oak", OUTPUT=tmp_path / "m.tif")
