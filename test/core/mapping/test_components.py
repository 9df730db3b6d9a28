import numpy as np
import pytest
from osgeo import gdal
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from builders import NORTH, WEST, Log, read_raster, scene, write_raster
from landlearn.core import Job, LandlearnError, Stack, reduce_dimensions
from landlearn.core.rasters.drawing import random_pixels
from landlearn.core.runtime.spatial import gdal_errors

NAMES = ["b1", "b2", "b3", "b4", "b10"]


@pytest.fixture
def labels():
    return np.random.default_rng(1).integers(1, 5, (20, 30)).astype(np.uint8)


@pytest.fixture
def values(labels):
    """Correlated bands in different units, whose means depend on the label."""
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(5, 5))[labels] + rng.normal(size=(*labels.shape, 5))
    mixed = sources @ rng.normal(size=(5, 5)) * [1, 10, 100, 0.1, 5] + 50
    return np.moveaxis(mixed, -1, 0).astype(np.float32)


@pytest.fixture
def image(tmp_path, values):
    return write_raster(tmp_path / "image.tif", values, NAMES)


def rows_of(planes):
    return planes.reshape(len(planes), -1).T.astype(np.float64)


def assert_same_but_for_signs(found, expected):
    signs = np.sign((found * expected).sum(axis=0))
    np.testing.assert_allclose(found * signs, expected, atol=2e-4)


def test_pca_is_scikit_learns(tmp_path, image, values):
    result = reduce_dimensions(image, tmp_path / "out.tif", components=3)
    X = rows_of(values)
    scaler = StandardScaler().fit(X)
    pca = PCA(3).fit(scaler.transform(X))
    scores = pca.transform(scaler.transform(X))
    assert_same_but_for_signs(rows_of(read_raster(tmp_path / "out.tif")), scores)
    assert_same_but_for_signs(result.loadings.T, pca.components_.T)
    assert result.explained_variance == pytest.approx(pca.explained_variance_ratio_.sum())
    squares = np.square(scaler.inverse_transform(pca.inverse_transform(scores)) - X)
    np.testing.assert_allclose(result.errors, np.sqrt(squares.mean(axis=0)), rtol=1e-4)
    assert result.reconstruction_rmse == pytest.approx(np.sqrt(squares.mean()), rel=1e-4)
    with gdal_errors("reading"), gdal.Open(str(tmp_path / "out.tif")) as dataset:
        bands = [dataset.GetRasterBand(number) for number in (1, 2, 3)]
        assert [band.GetDescription() for band in bands] == ["PC1", "PC2", "PC3"]
        assert {band.DataType for band in bands} == {gdal.GDT_Float32}


def test_a_share_of_the_variance_sets_the_count(tmp_path, image, values):
    result = reduce_dimensions(image, tmp_path / "out.tif", components=0.9)
    expected = PCA(0.9).fit(StandardScaler().fit_transform(rows_of(values))).n_components_
    assert len(read_raster(tmp_path / "out.tif")) == len(result.projection.names) == expected


def test_kernel_pca_is_scikit_learns(tmp_path, image, values):
    result = reduce_dimensions(image, tmp_path / "out.tif", "kpca", components=4, kpca_gamma=0.1)
    X, found = rows_of(values), rows_of(read_raster(tmp_path / "out.tif"))
    kpca = KernelPCA(4, kernel="rbf", gamma=0.1, eigen_solver="dense")
    assert_same_but_for_signs(found, kpca.fit_transform(StandardScaler().fit_transform(X)))
    np.testing.assert_allclose(result.correlations, np.corrcoef(found.T, X.T)[:4, 4:], atol=1e-5)
    assert result.loadings is None and result.reconstruction_rmse is None


def test_kernel_pca_gives_more_components_than_bands_only_on_request(tmp_path, image):
    for components_wanted, count in (0, 5), (8, 8):
        reduce_dimensions(image, tmp_path / "out.tif", "kpca", components=components_wanted)
        assert len(read_raster(tmp_path / "out.tif")) == count


def test_lda_is_scikit_learns(tmp_path, image, values, labels):
    log, raster = Log(), write_raster(tmp_path / "labels.tif", labels)
    result = reduce_dimensions(
        image, tmp_path / "out.tif", "lda", components=5, label_raster=raster, job=log.job()
    )
    lda = LinearDiscriminantAnalysis().fit(rows_of(values), labels.ravel())
    found, expected = rows_of(read_raster(tmp_path / "out.tif")), lda.transform(rows_of(values))
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), rtol=0.01)
    assert_same_but_for_signs(found / found.std(axis=0), expected / expected.std(axis=0))
    np.testing.assert_allclose(result.projection.shares, lda.explained_variance_ratio_, atol=1e-4)
    assert "`components` is 5, but these bands and classes give only 3" in str(log)


def test_lda_learns_from_polygons(tmp_path):
    image, polygons, truth = scene(tmp_path)
    reduce_dimensions(image, tmp_path / "out.tif", "lda", training=polygons, class_field="class")
    scores = rows_of(read_raster(tmp_path / "out.tif"))
    means = np.array([scores[truth.ravel() == index].mean(axis=0) for index in range(3)])
    nearest = np.square(scores[:, None] - means).sum(axis=2).argmin(axis=1)
    assert (nearest == truth.ravel()).all()


def test_only_complete_pixels_within_the_mask_and_extent_count(tmp_path, values):
    values[1, :3], values[2, 5, 5] = -9999, np.nan
    image = write_raster(tmp_path / "image.tif", values, NAMES, nodata=-9999)
    kept = np.ones(values.shape[1:], bool)
    kept[:, :2] = False
    mask = write_raster(tmp_path / "mask.tif", kept.astype(np.uint8))
    extent = WEST, NORTH - 150, WEST + 300, NORTH
    result = reduce_dimensions(image, tmp_path / "out.tif", components=2, mask=mask, extent=extent)
    kept[:3] = kept[5, 5] = False
    found, kept = read_raster(tmp_path / "out.tif"), kept[:15]
    assert (np.isnan(found) == ~kept).all() and result.rows == kept.sum()
    scaled = StandardScaler().fit_transform(rows_of(values[:, :15][:, kept]))
    assert_same_but_for_signs(rows_of(found[:, kept]), PCA(2).fit_transform(scaled))


@pytest.mark.parametrize("method", ["pca", "kpca"])
def test_only_the_seed_changes_a_bounded_draw(tmp_path, method):
    def reduced(rasters, **options):
        result = reduce_dimensions(rasters, tmp_path / "out.tif", method, components=2, **options)
        assert result.rows == {"pca": 50_000, "kpca": 2000}[method]
        return read_raster(tmp_path / "out.tif")

    values = np.random.default_rng(0).normal(
        size=(len(NAMES), *{"pca": (230, 240), "kpca": (50, 60)}[method])
    )
    image = write_raster(tmp_path / "image.tif", values, NAMES)
    first = reduced(image, job=Job(threads=1))
    backwards = write_raster(tmp_path / "backwards.tif", values[::-1], NAMES[::-1])
    assert (reduced(backwards, job=Job(threads=3, tile_size=32)) == first).all()
    assert (reduced(image, seed=1) != first).any()


def test_the_draw_is_even_and_full_where_few_pixels_are_valid(tmp_path):
    numbers = np.full((300, 300), -1, np.int32)
    numbers[::5, ::6] = np.arange(3000).reshape(60, 50)
    stack = Stack(write_raster(tmp_path / "sparse.tif", numbers, nodata=-1))
    drawn = random_pixels(stack.features, 1000, 0, Job(tile_size=64))[:, 0]
    assert len(set(drawn)) == 1000 and drawn.min() >= 0
    for quarter in drawn // 750, drawn % 4:
        assert np.abs(np.bincount(quarter.astype(int)) - 250).max() < 45


def test_a_constant_band_adds_nothing(tmp_path, values):
    values[0] = 7
    image = write_raster(tmp_path / "image.tif", values, NAMES)
    result = reduce_dimensions(image, tmp_path / "out.tif", components=5)
    assert len(result.projection.names) == 4 and not result.loadings[:, 0].round(9).any()
    assert np.isfinite(read_raster(tmp_path / "out.tif")).all()


@pytest.mark.parametrize(
    ("fill", "options", "message"),
    [
        (1, {"method": "lda"}, "Give `training` with `class_field`, or `label_raster`"),
        (1, {"method": "pca_lda"}, "`method` cannot be"),
        (1, {"components": 2.5}, "`components` is 2.5"),
        (1, {}, "No band .* varies"),
        (np.nan, {}, r"missing in band_2 \(100%\).*`exclude_bands`"),
    ],
)
def test_refusals_give_the_remedy_and_write_nothing(tmp_path, fill, options, message):
    image = write_raster(tmp_path / "flat.tif", np.ones((2, 4, 4)) * [[[1]], [[fill]]])
    with pytest.raises(LandlearnError, match=message):
        reduce_dimensions(image, tmp_path / "out" / "out.tif", **options)
    assert not (tmp_path / "out").exists()
