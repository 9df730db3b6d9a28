"""Landlearn: supervised land-cover mapping. QGIS loads this; scripts import `landlearn.core`."""


def classFactory(iface: object) -> object:
    """Return the plugin object that QGIS asks for."""
    from .provider.plugin import LandlearnPlugin

    return LandlearnPlugin()
