"""Reads and writes photographs with libvips. In memory, each is upright and in sRGB."""

from .colours import LUMA, to_unit
from .formats import FORMATS, SUFFIXES, Photo, read, write

__all__ = ["FORMATS", "LUMA", "SUFFIXES", "Photo", "read", "to_unit", "write"]
