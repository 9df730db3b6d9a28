"""Covariances that can be inverted, however few the samples."""

from .reduction import is_well_determined, pooled_covariance

__all__ = ["is_well_determined", "pooled_covariance"]
