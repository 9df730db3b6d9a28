"""Where a run's outputs go, and how they look when QGIS loads them."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameters,
    QgsProperty,
    QgsProviderRegistry,
)

from ...core.errors import LandlearnError
from ...core.outputs import Outputs
from ...core.rasters.writer import require_geotiff
from .styling import load_saved_style, style_on_loading

_NOT_A_FILE = re.compile(r"\w{2,}:")
_OGR_LAYER = re.compile(r"""ogr:dbname='(.+)' table="(.+)\"""")


class Destinations:
    """Resolves every output before the work starts, so that a bad one fails at once.

    `files` holds outputs that are whole files. A vector output that is not among them is a layer
    in memory, in a database, or in a GeoPackage that holds others.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        outputs: Outputs,
        sources: list[tuple[str, str]],
    ) -> None:
        self.outputs = outputs
        self.files: dict[str, str] = {}
        self.layers: dict[str, Any] = {}
        self.results: dict[str, str] = {}
        for definition in algorithm.destinationParameterDefinitions():
            name = definition.name()
            if definition.type() == "fileDestination":
                if path := algorithm.parameterAsFileOutput(parameters, name, context):
                    suffix = f".{definition.defaultFileExtension()}"
                    is_named = Path(path).suffix.lower().startswith(suffix[:4])
                    self.files[name] = path if is_named else path + suffix
            elif definition.type() == "rasterDestination":
                if path := algorithm.parameterAsOutputLayer(parameters, name, context):
                    require_geotiff(path)
                    self.files[name] = path
                    style_on_loading(context, path, load_saved_style)
            elif given := parameters.get(name):
                text = QgsProcessingParameters.parameterAsOutputLayer(
                    definition, given, context, True
                )
                self._add_vector(name, given, text, sources)
        outputs.reserve(self.files.values())
        self.results.update(self.files)

    def _add_vector(self, name: str, given: Any, text: str, sources: list[tuple[str, str]]) -> None:
        is_definition = isinstance(given, QgsProcessingOutputLayerDefinition)
        if not text:
            return
        if place := _layer_of_package(text):
            path, layer = place
            for source, source_layer in sources:
                same_file = (
                    os.path.exists(path) and os.path.exists(source) and Path(path).samefile(source)
                )
                if same_file and (source_layer or _layers_in(path)[0]).lower() == layer.lower():
                    raise LandlearnError(
                        f"The output layer '{layer}' of {path} is also an input. Choose another."
                    )
            if not _OGR_LAYER.match(text):
                uri = f"""ogr:dbname='{path.replace("'", chr(92) + "'")}' table="{layer}" (geom)"""
                given = QgsProcessingOutputLayerDefinition(given if is_definition else uri)
                given.sink = QgsProperty.fromValue(uri)
        elif not (_NOT_A_FILE.match(text) or (is_definition and given.useRemapping())):
            self.files[name] = text
        self.layers[name] = given


def _layer_of_package(text: str) -> tuple[str, str] | None:
    """The file and the layer, where the rest of a GeoPackage has to survive."""
    if named := _OGR_LAYER.match(text):
        return named[1].replace("\\'", "'"), named[2]
    path, _, layer = text.partition("|layername=")
    if layer:
        return path, layer
    stem = Path(path).stem
    if (
        path.lower().endswith(".gpkg")
        and os.path.isfile(path)
        and set(_layers_in(path)) - {stem, ""}
    ):
        return path, stem
    return None


def _layers_in(path: str) -> list[str]:
    return [part.name() for part in QgsProviderRegistry.instance().querySublayers(path)] or [""]
