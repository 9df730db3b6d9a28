"""Errors, jobs and threads, limits, and drafted outputs."""
