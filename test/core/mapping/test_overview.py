"""The overview that a prediction gathers for its report."""

import numpy as np
import pytest

from builders import box, read_raster, scene, write_raster, write_vector
from landlearn import core


def model_of(image, training):
    return core.train(core.sample_rasters(image, training, "class"), "naive_bayes").model


def test_it_is_gathered_only_when_asked_for(tmp_path):
    image, training, truth = scene(tmp_path)
    result = core.predict(model_of(image, training), image, tmp_path / "map.tif")
    wanted, mapped = result
    assert result == (wanted, mapped) == (truth.size, truth.size) and result.overview is None


@pytest.mark.parametrize("smoothing", ["none", "edge_aware"])
def test_it_thins_the_map_and_counts_all_of_it(tmp_path, smoothing):
    image, training, _ = scene(tmp_path)
    values = np.tile(read_raster(image), (1, 1, 50))
    values[:, 5:9, 100:400] = 0
    wide = write_raster(tmp_path / "wide.tif", values, ("blue", "green", "red", "nir"), nodata=0)
    mask = write_vector(tmp_path / "mask.gpkg", [box(0, 0, 1700, 33)], id=[1])
    paths = tmp_path / "map.tif", tmp_path / "uncertainty.tif"
    overview = core.predict(
        model_of(image, training),
        wide,
        paths[0],
        uncertainty=paths[1],
        mask=mask,
        extent=(500_010, 4_999_600, 518_000, 4_999_980),
        smoothing=smoothing,
        overview=True,
        job=core.Job(tile_size=50),
    ).overview
    codes, margin = (read_raster(path)[0] for path in paths)
    shown = codes[::3, ::3] < 255
    assert overview.step == 3 and overview.is_smoothed == (smoothing != "none")
    assert (overview.classes == np.where(shown, codes[::3, ::3].astype(int) - 1, -1)).all()
    assert (overview.margin[shown] == margin[::3, ::3][shown]).all()
    assert overview.imagery_kind == "true colour"
    assert (overview.imagery[:, shown] == values[2::-1, 2::3, 1::3][:, shown]).all()
    assert np.isnan(overview.imagery[:, ~shown]).all()
    assert overview.pixels.tolist() == np.bincount(codes.ravel())[1:4].tolist()
    # UTM shrinks lengths by 0.9996 on its central meridian.
    assert overview.hectares == pytest.approx(overview.pixels / 100 / 0.9996**2, rel=1e-4)


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (("green", "red", "nir"), "false colour"),
        (("a", "b", "c", "d"), "principal components"),
        (("a",), "grey"),
    ],
)
def test_the_imagery_suits_the_bands(tmp_path, names, kind):
    image, training, truth = scene(tmp_path, names=names)
    model = model_of(image, training)
    overview = core.predict(model, image, tmp_path / "map.tif", overview=True).overview
    assert overview.imagery_kind == kind and overview.imagery.shape == (3, *truth.shape)
    means = [overview.imagery[0, truth == index].mean() for index in range(3)]
    assert np.ptp(means) > 10 * overview.imagery[0, truth == 0].std()


def test_a_map_with_no_crs_has_no_hectares(tmp_path):
    image, training, truth = scene(tmp_path)
    names = "blue", "green", "red", "nir"
    plain = write_raster(tmp_path / "plain.tif", read_raster(image), names, crs=None)
    result = core.predict(model_of(image, training), plain, tmp_path / "map.tif", overview=True)
    assert result.overview.hectares is None and result.overview.pixels.sum() == truth.size
