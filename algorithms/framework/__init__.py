"""What the algorithms share: parameter declarations, and conversion between QGIS and the core."""
