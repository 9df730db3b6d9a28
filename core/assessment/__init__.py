"""Sample design, and estimates of accuracy and area."""
