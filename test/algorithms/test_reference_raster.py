"""'Assess accuracy' against another map."""

from pathlib import Path

import numpy as np
import pytest

from builders import read_raster, write_raster
from landlearn.core import read_table


def test_a_map_is_compared_with_another(run, stripes, tmp_path):
    truth = stripes.truth.astype(np.uint8)
    truth[:10, :12] = 2
    done = run(
        "assessaccuracy",
        MAP=stripes.map,
        REFERENCE_RASTER=write_raster(tmp_path / "truth.tif", truth),
        OUTPUT=tmp_path / "classes.gpkg",
        MATRIX=tmp_path / "matrix.csv",
        DISAGREEMENT=tmp_path / "disagreement.tif",
        REPORT=tmp_path / "report.html",
    )
    assert done["OVERALL_ACCURACY"] == pytest.approx(11 / 12)
    assert done["OVERALL_CI"] is None and done.progress == sorted(done.progress)
    assert np.array_equal(read_raster(done["DISAGREEMENT"])[0], truth != stripes.truth)
    assert read_table(done["OUTPUT"]).columns["n_ref"].tolist() == [360, 600, 480]
    assert "only if the reference is the truth" in Path(done["REPORT"]).read_text(encoding="utf-8")
