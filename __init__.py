"""Landlearn: supervised land-cover mapping. QGIS loads this; scripts import `landlearn.core`."""

import sys

# Checked here because the other modules are a syntax error to an older Python.
if sys.version_info < (3, 12):  # noqa: UP036
    raise ImportError(
        f"Landlearn needs Python 3.12 or later, but this is Python {sys.version.split()[0]}. "
        "Use a newer Python, or a build of QGIS that has one."
    )

# On unloading a plugin, QGIS forgets only the modules that an import statement brought in. Those
# left over would be mixed with the new ones.
for _stale in [name for name in list(sys.modules) if name.startswith(f"{__name__}.")]:
    del sys.modules[_stale]


def classFactory(iface: object) -> object:
    """Return the plugin object that QGIS asks for."""
    from .provider.plugin import LandlearnPlugin

    return LandlearnPlugin()
