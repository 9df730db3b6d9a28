"""Prediction, locally or on Dask, and components."""
