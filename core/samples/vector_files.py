"""Opening a vector file: which of its layers are meant, and whether it is whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from osgeo import gdal, ogr

from ..rasters.datasets import file_name
from ..rasters.legend import Key, label_key
from ..runtime.errors import LandlearnError, listing
from ..runtime.spatial import gdal_errors
from ..runtime.text import tidy

_QGIS_TABLES = ("layer_styles", "qgis_projects")
_REMEDY = (
    "Check that it is a whole vector file or table. If it is damaged, copy or export it again."
)


@contextmanager
def damage_errors(name: str) -> Iterator[None]:
    """Refuse the file if GDAL reports a failure on this thread, whoever called it.

    At a damaged feature, most drivers report one and then act as if the layer ended there.
    """
    failures: list[str] = []

    def collect(level: int, number: int, message: str) -> None:
        if level >= gdal.CE_Failure:
            failures.append(message)

    with gdal_errors(f"'{name}' cannot be read", _REMEDY):
        gdal.PushErrorHandler(collect)
        try:
            yield
        finally:
            gdal.PopErrorHandler()
        if failures:
            raise RuntimeError(failures[0])


@contextmanager
def open_vector(path: str, options: Sequence[str] = ()) -> Iterator[gdal.Dataset]:
    """The dataset, under `damage_errors`."""
    with damage_errors(file_name(path)):
        # With exceptions, a failure that does not stop the opening would pass unseen.
        with gdal.ExceptionMgr(useExceptions=False):
            flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
            dataset = gdal.OpenEx(path, flags, open_options=list(options))
        if dataset is None:
            raise RuntimeError(gdal.GetLastErrorMsg())
        if _driver(dataset) in ("GPKG", "SQLite") and os.path.isfile(path):
            _require_whole_pages(path)
        if encoding := _ignored_encoding(dataset):
            dataset = gdal.OpenEx(path, flags, open_options=[f"ENCODING={encoding}", *options])
        yield dataset


def filled_layers(dataset: gdal.Dataset) -> list[ogr.Layer]:
    """The layers that a user could mean: not QGIS's own tables, nor empty ones beside others."""
    layers = [each for each in _layers(dataset) if each.GetName() not in _QGIS_TABLES]
    if len(layers) < 2:
        return layers
    return [each for each in layers if each.GetNextFeature() is not None] or layers[:1]


def chosen_layers(dataset: gdal.Dataset, name: str, layer: str | None) -> list[ogr.Layer]:
    """The layer of that name; or else the only one, or all the folders of a KML."""
    layers = filled_layers(dataset)
    found = [each for each in _layers(dataset) if each.GetName() == layer] if layer else layers
    if not found or (len(found) > 1 and not has_folders(dataset)):
        raise layer_needed(name, [each.GetName() for each in layers])
    return found


def has_folders(dataset: gdal.Dataset) -> bool:
    """Whether the layers are the folders of one KML or KMZ."""
    return _driver(dataset) in ("KML", "LIBKML")


def layer_needed(name: str, layers: Sequence[str]) -> LandlearnError:
    """The error for a file in which the layer to read is not clear."""
    if not layers:
        return LandlearnError(f"'{name}' has no layer of features. {_REMEDY}")
    return LandlearnError(
        f"Name the layer of '{name}' to read, one of: {listing(layers)}. "
        f"For example, give {name}|layername={layers[-1]}."
    )


def require_count(dataset: gdal.Dataset, name: str, count: int) -> None:
    """Refuse a FlatGeobuf file that is cut between two features, which GDAL does not report.

    Other formats store no count, or one that may be stale or include deleted rows.
    """
    with damage_errors(name):
        if _driver(dataset) == "FlatGeobuf" and dataset.GetLayerCount() == 1:
            promised = dataset.GetLayer(0).GetFeatureCount()
            if count < promised:
                raise RuntimeError(f"it has {count:,} of the {promised:,} features in its header")


def coded_domains(dataset: gdal.Dataset, layer: ogr.Layer) -> dict[str, dict[Key, str]]:
    """For each field that has a coded domain, the name of each code."""
    domains = {}
    for field in layer.schema:
        domain = dataset.GetFieldDomain(field.GetDomainName()) if field.GetDomainName() else None
        if domain is not None and domain.GetDomainType() == ogr.OFDT_CODED:
            domains[field.GetName()] = {
                key: tidy(title)
                for code, title in domain.GetEnumeration().items()
                if title and (key := label_key(code)) is not None
            }
    return domains


def _ignored_encoding(dataset: gdal.Dataset) -> str | None:
    """The encoding that a shapefile declares, where QGIS has told GDAL to decode none."""
    if gdal.GetConfigOption("SHAPE_ENCODING") != "" or dataset.GetLayerCount() != 1:
        return None
    declared = dataset.GetLayer(0).GetMetadata("SHAPEFILE") or {}
    return declared.get("ENCODING_FROM_CPG") or declared.get("ENCODING_FROM_LDID")


def _require_whole_pages(path: str) -> None:
    """SQLite reads the lost end of its last page as zeros. Pages are multiples of 512 bytes."""
    # Not `open`: on POSIX, closing the file would release the locks of QGIS's own connections.
    if os.path.getsize(path) % 512:
        raise RuntimeError("the database ends in the middle of a page")


def _layers(dataset: gdal.Dataset) -> list[ogr.Layer]:
    return [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]


def _driver(dataset: gdal.Dataset) -> str:
    return str(dataset.GetDriver().ShortName)
