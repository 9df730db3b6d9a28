"""Features that are computed from others."""
