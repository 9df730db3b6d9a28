import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from builders import NORTH, WEST, Log, read_raster, write_raster
from landlearn import core
from landlearn.core import Job, LandlearnError, Stack, cluster_image

NAMES = ["blue", "green", "red", "nir"]


@pytest.fixture
def truth():
    return np.random.default_rng(1).integers(0, 4, (40, 50))


@pytest.fixture
def values(truth):
    """Water, forest, soil and sand."""
    means = np.array([[6, 5, 3, 2], [4, 7, 4, 40], [12, 16, 20, 26], [30, 36, 42, 48]]) * 100
    noise = np.random.default_rng(0).normal(0, 30, (*truth.shape, 4))
    return np.moveaxis(means[truth] + noise, -1, 0).astype(np.uint16)


@pytest.fixture
def image(tmp_path, values):
    return write_raster(tmp_path / "image.tif", values, NAMES)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "clusters.tif"


def codes(path):
    return np.squeeze(read_raster(path))


def test_clusters_are_numbered_from_dark_to_bright(image, output, truth, values):
    result = cluster_image(image, output, 4)
    assert (codes(output) == truth + 1).all()
    assert result.pixels.tolist() == np.bincount(truth.ravel()).tolist()
    columns = [NAMES.index(name) for name in result.model.features]
    forest = values[columns][:, truth == 1]
    assert result.means[1] == pytest.approx(forest.mean(axis=1))
    assert result.deviations[1] == pytest.approx(forest.std(axis=1))
    red, green, blue = bytes.fromhex(result.model.legend.classes[1].colour[1:])
    assert green > 2 * max(red, blue)


@pytest.mark.parametrize("count", [2, 7, 40])
def test_the_fit_is_as_good_as_that_of_scikit_learn(tmp_path, output, count):
    rng = np.random.default_rng(0)
    rows = (rng.gamma(2, size=(6000, 5)) @ rng.normal(size=(5, 5))) * [1, 10, 1000, 0.01, 5]
    image = write_raster(tmp_path / "image.tif", rows.T.reshape(5, 60, 100).astype(np.float32))
    result = cluster_image(image, output, count)
    scaled = StandardScaler().fit_transform(rows)
    with threadpool_limits(1):
        best = KMeans(count, n_init=10, random_state=0).fit(scaled)
    labels = codes(output).ravel() - 1
    centres = np.array([scaled[labels == index].mean(axis=0) for index in range(count)])
    inertia = np.square(scaled - centres[labels]).sum()
    assert inertia < 1.03 * best.inertia_
    assert result.explained_variance == pytest.approx(1 - inertia / scaled.size, abs=1e-4)
    best.cluster_centers_ = result.model.stages[0].centres.astype(np.float64)
    assert (best.predict(scaled) == labels).mean() > 0.999


@pytest.mark.parametrize(("count", "offset"), [(9, 0), (9, 3e6), (255, 0)])
def test_the_saved_model_gives_the_same_map(tmp_path, values, output, count, offset):
    image = write_raster(tmp_path / "image.tif", (values + offset).astype(np.float32), NAMES)
    result = cluster_image(image, output, count)
    core.save_model(result.model, tmp_path / "model.landlearn")
    core.predict(tmp_path / "model.landlearn", image, tmp_path / "again.tif")
    assert (codes(tmp_path / "again.tif") == codes(output)).all()
    assert np.unique(codes(output)).tolist() == list(range(1, count + 1))
    assert len({own.colour for own in result.model.legend.classes}) == count


def test_the_model_derives_its_features_again(image, output, tmp_path):
    result = cluster_image(Stack(image, derive="ndvi; nir_mean3"), output, 6)
    core.predict(result.model, image, tmp_path / "again.tif")
    assert {"ndvi", "nir_mean3"} < set(result.model.features)
    assert (codes(tmp_path / "again.tif") == codes(output)).all()


def test_threads_tiles_and_the_order_of_bands_change_nothing(tmp_path, image, values, output):
    cluster_image(image, output, 9, job=Job(threads=1))
    turned = write_raster(tmp_path / "turned.tif", values[::-1], NAMES[::-1])
    cluster_image(turned, tmp_path / "other.tif", 9, job=Job(threads=3, tile_size=16))
    assert (codes(tmp_path / "other.tif") == codes(output)).all()


@pytest.mark.parametrize("side", [600, 6900])
@pytest.mark.parametrize(("valid_share", "is_masked"), [(0.8, False), (0.8, True), (0.01, True)])
def test_a_raster_is_sampled_where_it_is_mapped(tmp_path, output, side, valid_share, is_masked):
    """As Float64, the larger one is too large to keep in memory."""
    plane = np.tile(np.repeat(np.uint8([10, 50, 90]), side // 3), (1, side, 1))
    plane[:, (valid_rows := round(valid_share * side)) :] = 200
    stored = write_raster(tmp_path / "image.tif", plane, nodata=None if is_masked else 200)
    image = f"vrt://{stored}?ot=Float64"
    inside = (plane != 200).view(np.uint8)
    mask = write_raster(tmp_path / "mask.tif", inside) if is_masked else None
    result = cluster_image(image, output, 4, mask=mask)
    assert result.means.ravel().tolist() == [10, 50, 90]
    assert result.pixels.tolist() == [side // 3 * valid_rows] * 3


def test_only_the_extent_is_clustered(image, output, truth):
    cluster_image(image, output, 4, extent=(WEST, NORTH - 100, WEST + 200, NORTH))
    assert (codes(output) == truth[:10, :20] + 1).all()


def test_few_different_pixels_give_fewer_clusters(tmp_path, output):
    plane = np.full((1, 150, 150), 7, np.uint8)
    plane[0, 5, 5:7] = 8, 9
    log = Log()
    result = cluster_image(write_raster(tmp_path / "few.tif", plane), output, 10, job=log.job())
    assert result.pixels.tolist() == [22498, 1, 1]
    assert "only 3 different" in str(log)


def test_constant_bands_and_codes_have_no_effect(tmp_path, values, truth, output):
    soil = np.random.default_rng(2).integers(1, 9, truth.shape)
    bands = np.uint16([*values, truth * 0 + 5, soil])
    image, log = write_raster(tmp_path / "more.tif", bands, [*NAMES, "flat", "soil"]), Log()
    result = cluster_image(Stack(image, categorical="soil"), output, 4, job=log.job())
    assert (codes(output) == truth + 1).all()
    assert "no effect: flat" in str(log) and "not measurements: soil" in str(log)
    core.write_report(result, tmp_path / "report.html")


@pytest.mark.parametrize("side", [1, 20])
def test_a_raster_without_variation_is_refused(tmp_path, output, side):
    image = write_raster(tmp_path / "flat.tif", np.full((3, side, side), 7, np.uint16))
    with pytest.raises(LandlearnError, match=r"flat.*nothing to cluster"):
        cluster_image(image, output)
    assert not output.exists()


@pytest.mark.parametrize("count", [-1, 1, 256, 2.5, "4"])
def test_an_impossible_number_of_clusters_is_refused(image, output, count):
    with pytest.raises(LandlearnError, match="from 2 to 255"):
        cluster_image(image, output, count)


def test_the_map_may_be_a_feature(image, output):
    cluster_image(image, output, 4)
    Stack([image, output]).require_bands()


@pytest.mark.parametrize("bands", [1, 4])
def test_the_report_gives_shares_and_signatures(tmp_path, values, output, bands):
    result = cluster_image(write_raster(tmp_path / "image.tif", values[:bands]), output, 4)
    core.write_report(result, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(f"{share:.1%}" in html for share in result.shares)
    assert "Mean of each cluster" in html and "cluster 4" in html


def test_work_that_needs_labels_refuses_a_model_of_clusters(image, output, values, truth):
    model = cluster_image(image, output, 4).model
    columns = dict(zip(NAMES, values.reshape(4, -1), strict=True))
    table = core.Table("samples", {**columns, "class": 4 - truth.ravel()})
    with pytest.raises(LandlearnError, match="holds clusters"):
        core.explain_model(model, table, class_field="class")
    with pytest.raises(LandlearnError, match="holds clusters"):
        core.applicability(model, table, image, output)


def test_the_overview_is_the_map_and_the_report_draws_it(tmp_path, image, output):
    result = cluster_image(image, output, 4, overview=True)
    assert np.array_equal(result.overview.classes + 1, read_raster(output)[0])
    assert np.array_equal(result.overview.pixels, result.pixels)
    core.write_report(result, tmp_path / "report.html")
    assert "The imagery shows" in (tmp_path / "report.html").read_text(encoding="utf-8")
