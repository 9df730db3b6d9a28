"""Grids, sources, features and their stack, the block engine, class maps and writing."""
