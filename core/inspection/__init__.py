"""Importance, partial dependence, applicability, and statistics of samples."""
