"""Reads and writes photographs with libvips. In memory, each is upright and in unclipped sRGB."""

from .formats import FORMATS, SUFFIXES, Photo, read, write
from .spaces import LUMA, to_unit

__all__ = ["FORMATS", "LUMA", "SUFFIXES", "Photo", "read", "to_unit", "write"]
