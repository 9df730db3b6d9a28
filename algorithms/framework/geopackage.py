"""Outputs that are one layer of a GeoPackage, whose other layers have to survive."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from osgeo import gdal
from qgis.core import QgsProviderRegistry

from ...core.runtime.errors import LandlearnError
from ...core.runtime.job import Job
from ...core.runtime.spatial import gdal_errors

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

    def is_same(self, other: FileLayer) -> bool:
        paths = self.path, other.path
        is_same_file = (
            os.path.samefile(*paths)
            if all(map(os.path.exists, paths))
            else os.path.realpath(self.path) == os.path.realpath(other.path)
        )
        return is_same_file and self._key() == other._key()

    def _key(self) -> str:
        return (self.name or next(iter(_names_in(self.path)), "")).lower()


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
    is_package = path.lower().endswith(".gpkg") and os.path.isfile(path)
    return FileLayer(path, stem) if is_package and set(_names_in(path)) - {stem} else None


def copy_layer(draft: Path, package: Path, layer: FileLayer, job: Job) -> None:
    """Add or replace `layer` in one transaction, so that a failure leaves `package` as it was."""
    try:
        with gdal_errors(
            f"{layer.path} cannot be written",
            "Check that it is a GeoPackage, that nobody is editing it and that the disk has room.",
        ):
            gdal.VectorTranslate(
                str(package),
                str(draft),
                options=["-ds_transaction", "-gt", "unlimited"],
                format="GPKG",
                accessMode="overwrite" if package.exists() else None,
                layerName=layer.name,
                callback=lambda *_: not job.is_cancelled(),
            ).Close()
    except (LandlearnError, AttributeError):
        job.check()
        raise


def _names_in(path: str) -> list[str]:
    return [part.name() for part in QgsProviderRegistry.instance().querySublayers(path)]
