"""Image objects: segmentation, outlines and features."""
