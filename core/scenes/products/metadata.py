"""Reading the XML, JSON and text that describe a product."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from osgeo import gdal

from ...rasters.truncation import read_bytes
from ...runtime.errors import LandlearnError
from ...runtime.limits import MAX_METADATA_BYTES
from ...runtime.spatial import gdal_errors, gdal_text
from .files import AGAIN, size_of


class Element(NamedTuple):
    """An XML element, named without its namespace."""

    name: str
    parent: str
    text: str
    attributes: dict[str, str]


def damaged(path: str, cause: str) -> LandlearnError:
    """The error for a metadata file that cannot be used."""
    return LandlearnError(f"The metadata file '{path}' {cause}. {AGAIN}")


def read_text(path: str) -> str:
    """The text of a metadata file, also in an archive."""
    if (size := size_of(path) or 0) > MAX_METADATA_BYTES:
        raise damaged(path, f"has {size:,} bytes; the limit is {MAX_METADATA_BYTES:,}")
    return gdal_text(read_bytes(path, 0, size) if size else b"").removeprefix("\ufeff")


def read_json(path: str) -> Any:
    """The content of a JSON file."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise damaged(path, "is incomplete or no JSON") from error


def read_xml(path: str) -> Iterator[Element]:
    """Each element, in the order of the file. GDAL's parser expands no entities."""
    if "<!ENTITY" in (text := read_text(path)):
        raise damaged(
            path, "declares XML entities, which no product has and which are not expanded"
        )
    with gdal_errors(f"The metadata file '{path}' is incomplete or no XML", AGAIN):
        tree = gdal.ParseXMLString(text)
    if not tree:
        raise damaged(path, "is empty")
    pending = [(tree, "")]
    while pending:
        node, parent = pending.pop()
        name, children = node[1].rpartition(":")[2], node[2:]
        attributes = {own[1]: _text(own) for own in children if own[0] == gdal.CXT_Attribute}
        yield Element(name, parent, _text(node), attributes)
        pending += [(own, name) for own in reversed(children) if own[0] == gdal.CXT_Element]


def number(value: object, name: str, path: str) -> float:
    """A finite number that a metadata file must give."""
    try:
        if math.isfinite(found := float(str(value))):
            return found
    except ValueError:
        pass
    raise damaged(path, f"gives no number for {name}")


def _text(node: list[Any]) -> str:
    return "".join(own[1] for own in node[2:] if own[0] == gdal.CXT_Text).strip()
