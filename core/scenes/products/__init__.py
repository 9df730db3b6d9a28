"""The satellite products that are known by their files, and what their numbers mean."""
