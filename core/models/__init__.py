"""Fitting, tuning and validating models, and the file that holds one."""
