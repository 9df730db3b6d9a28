"""The names of a sample table's own fields."""

from .text import folded

CLASS = "class"
CLASS_NAME = "class_name"
CLASS_COLOUR = "class_rgb"
GROUP = "group_id"
PREDICTED = "predicted"
SEGMENT = "segment_id"
SOURCE_PREFIX = "src_"
WEIGHT = "cap_weight"
_IDENTIFIERS = ("fid", "id", "ogc_fid", "objectid", "oid", "geom", "geometry", "wkt")
_OWN = (CLASS, CLASS_NAME, CLASS_COLOUR, GROUP, PREDICTED, SEGMENT, WEIGHT)


def is_bookkeeping(name: str) -> bool:
    """Whether a column of this name identifies or labels a row, rather than measuring it."""
    return folded(name) in (*_IDENTIFIERS, *_OWN) or folded(name).startswith(SOURCE_PREFIX)
