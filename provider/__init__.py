"""What QGIS loads: the plugin object and the Processing provider."""
