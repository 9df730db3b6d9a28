"""The versions that a result was made with."""

import configparser
import sys
from pathlib import Path

_LIBRARIES = ("numpy", "scipy", "sklearn", "xgboost", "osgeo.gdal")


def versions() -> dict[str, str]:
    """Landlearn's own, and those of the numerical libraries in use."""
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(Path(__file__).parents[2] / "metadata.txt", encoding="utf-8")
    loaded = {name: sys.modules.get(name) for name in _LIBRARIES}
    return {
        "landlearn": metadata["general"]["version"],
        **{name.split(".")[-1]: module.__version__ for name, module in loaded.items() if module},
    }
