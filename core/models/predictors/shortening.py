"""The name under which the model imports `fuse_stages`."""

from .kernels import fuse_stages as shorten

__all__ = ["shorten"]
