"""Band stacks on one grid, read and written a window at a time."""
