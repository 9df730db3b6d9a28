"""Satellite products and dated rasters: their bands, quality masks and composites."""
