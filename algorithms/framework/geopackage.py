"""Outputs that are one layer of a GeoPackage or SQLite file, whose other layers have to survive."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal
from qgis.core import Qgis, QgsProviderRegistry

from ...core.runtime.errors import LandlearnError
from ...core.runtime.job import Job
from ...core.runtime.spatial import gdal_errors
from .containers import DATABASES, names_in
from .saved_styles import save_style

_OGR_LAYER = re.compile(r"""ogr:dbname='(.+)' table="(.+)\"""")


class FileLayer(NamedTuple):
    """A layer of a file. Without a name, it is the first."""

    path: str
    name: str

    @property
    def sink(self) -> str:
        """How Processing spells this layer as a destination."""
        quoted = self.path.replace("'", "\\'")
        return f"""ogr:dbname='{quoted}' table="{self.name}" (geom)"""

    @property
    def uri(self) -> str:
        """How QGIS spells this layer as a source."""
        return f"{self.path}|layername={self.name}"

    @property
    def driver(self) -> str | None:
        """GDAL's name for the format, if it is a database."""
        return DATABASES.get(Path(self.path).suffix.lower())

    def is_same(self, other: FileLayer) -> bool:
        return is_same_file(self.path, other.path) and self._key() == other._key()

    def _key(self) -> str:
        return (self.name or _first_layer(self.path)).lower()


def is_same_file(first: str, second: str) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def layer_to_add(destination: str) -> FileLayer | None:
    """The layer that a destination names, or None if it stands for a whole file.

    Given only the path of a GeoPackage, QGIS would delete every layer in it.
    """
    if named := _OGR_LAYER.match(destination):
        return FileLayer(named[1].replace("\\'", "'"), named[2])
    path, _, name = destination.partition("|layername=")
    if name:
        return FileLayer(path, name)
    stem = Path(path).stem
    if not path.lower().endswith(".gpkg") or not (names := names_in(path)):
        return None
    kinds = [part.type() for part in QgsProviderRegistry.instance().querySublayers(path)]
    return None if names == [stem] and kinds == [Qgis.LayerType.Vector] else FileLayer(path, stem)


def require_writable(layer: FileLayer) -> None:
    """Refuse a file that is no such database or is locked, and the name of a raster in it."""
    if not os.path.isfile(layer.path):
        return
    is_taken = layer.name.lower() in map(str.lower, names_in(layer.path))
    with _errors(layer), _open(Path(layer.path), layer) as database:
        if is_taken and database.GetLayerByName(layer.name) is None:
            raise LandlearnError(
                f"'{layer.name}' in {layer.path} is not a vector layer, and would be lost. Choose "
                "another file, or name a layer as in 'file.gpkg|layername=samples'."
            )
        if layer.driver == "GPKG":  # the SQLite driver loses track of such a transaction
            database.ExecuteSQL("BEGIN IMMEDIATE")
            database.ExecuteSQL("ROLLBACK TRANSACTION")


class Draft(NamedTuple):
    """The file that is to become a `layer`, and any default style for it."""

    path: Path
    layer: FileLayer
    qml: str = ""


@contextmanager
def replacing_layers(
    package: Path, drafts: Sequence[Draft], job: Job
) -> Iterator[Callable[[], None]]:
    """Copy each draft to its layer in one transaction, and give the function that commits it.

    Without that call, the package stays as it was.
    """
    first = drafts[0].layer
    with _errors(first):
        database = _open(package, first)

    def commit() -> None:
        with _errors(first):
            database.CommitTransaction()

    try:
        with _errors(first):
            database.StartTransaction()
        for draft, layer, qml in drafts:
            _copy(draft, database, layer, job)
            if qml:
                with _errors(layer):
                    save_style(database, database.GetLayerByName(layer.name), qml)
        yield commit
    except BaseException:
        with suppress(LandlearnError), _errors(first):
            database.RollbackTransaction()
        raise
    finally:
        # The outcome is settled by now. GDAL would free a dataset again that failed to close.
        with suppress(LandlearnError), _errors(first):
            database.Close()
        if database.this is not None:
            database.thisown = False


def _open(package: Path, layer: FileLayer) -> gdal.Dataset:
    if package.exists():
        return gdal.OpenEx(str(package), gdal.OF_VECTOR | gdal.OF_UPDATE, [layer.driver])
    return gdal.GetDriverByName(layer.driver).Create(str(package), 0, 0, 0, gdal.GDT_Unknown)


def _copy(draft: Path, database: gdal.Dataset, layer: FileLayer, job: Job) -> None:
    try:
        with _errors(layer):
            is_copied = gdal.VectorTranslate(
                database,
                str(draft),
                options=["-gt", "0"],  # no transactions of its own
                accessMode="overwrite",
                layerName=layer.name,
                layerCreationOptions=["LAUNDER=NO"] if layer.driver == "SQLite" else [],
                callback=lambda *_: not job.is_cancelled(),
            )
            if not is_copied:
                raise RuntimeError(gdal.GetLastErrorMsg())
    finally:
        job.check()


def _errors(layer: FileLayer) -> AbstractContextManager[None]:
    return gdal_errors(
        f"{layer.path} cannot be written",
        "Check that it is such a database, that nobody is editing it and that the disk has room.",
    )


def _first_layer(path: str) -> str:
    return next((part.name() for part in QgsProviderRegistry.instance().querySublayers(path)), "")
