"""Reads photographs for the demo and the examples. Needs the `demo` extra."""

import os
from pathlib import Path

import cv2
import numpy as np
import tifffile

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601


def read_pixels(path: str | os.PathLike[str]) -> np.ndarray:
    """Return RGB [H, W, 3] in the file's own dtype, upright and without alpha."""
    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a file")
    # Not imread, which fails on rotated TIFFs and fills a cut-off JPEG with grey.
    content = np.fromfile(path, np.uint8)
    # Not IMREAD_COLOR_RGB, with which some OpenCV versions leave a 16-bit TIFF unread.
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(content, flags) if content.size else None
    if pixels is None:
        raise ValueError(f"{path} is not a readable JPEG, PNG or TIFF image")
    if pixels.itemsize > 1 and Path(path).suffix.lower() in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            if file.pages.first.axes.startswith("S"):  # OpenCV scrambles these without a word
                raise ValueError(f"{path} stores its channels apart; save it as interleaved")
    return np.ascontiguousarray(pixels[..., ::-1])


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """Return float32 in [0, 1]."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return np.clip(pixels.astype(np.float32) / np.float32(white), 0, 1)


def read_photo(path: str | os.PathLike[str]) -> np.ndarray:
    """Return float32 RGB [H, W, 3] in [0, 1], upright and without alpha."""
    return to_unit(read_pixels(path))
