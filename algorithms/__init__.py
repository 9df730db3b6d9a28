"""Toolbox entries: each declares its parameters, converts them and calls the core."""
