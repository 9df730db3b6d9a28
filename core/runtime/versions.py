"""The versions of libraries that Landlearn needs, and those that a result was made with."""

import configparser
import re
import sys
from pathlib import Path
from types import ModuleType

from .errors import LandlearnError

_LIBRARIES = ("numpy", "scipy", "sklearn", "xgboost", "osgeo.gdal")
# NumPy and SciPy need no check: their first releases for Python 3.12 are new enough.
_OLDEST = {"osgeo.gdal": ("GDAL", (3, 8)), "sklearn": ("scikit-learn", (1, 4))}


def require_supported(library: ModuleType) -> None:
    """Refuse a GDAL or a scikit-learn that is too old. Call it where the library is imported."""
    name, oldest = _OLDEST[library.__name__]
    if tuple(map(int, re.findall(r"\d+", library.__version__)[:2])) < oldest:
        raise LandlearnError(
            f"Landlearn needs {name} {oldest[0]}.{oldest[1]} or later, but this Python has "
            f"{library.__version__}. Upgrade {name}, then restart QGIS or Python."
        )


def versions() -> dict[str, str]:
    """Landlearn's own, and those of the numerical libraries in use."""
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(Path(__file__).parents[2] / "metadata.txt", encoding="utf-8")
    loaded = {name: sys.modules.get(name) for name in _LIBRARIES}
    return {
        "landlearn": metadata["general"]["version"],
        **{name.split(".")[-1]: module.__version__ for name, module in loaded.items() if module},
    }
