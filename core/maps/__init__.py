"""Work on finished maps."""
