"""Which features matter, and how many to keep."""
