"""Enhances files, and writes each in its own format and bit depth."""

from pathlib import Path

import cv2
import hdrnet_model
import keras
import numpy as np
from hdrnet_pairs import SUFFIXES, photos_in

from tf_fastops_cli.photos import read_pixels, to_unit


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def plan(inputs: list[Path], folder: Path, overwrite: bool) -> dict[Path, Path]:
    """The photograph for each output, once it is sure that no write loses anything."""
    photos = [photo for path in inputs for photo in (photos_in(path) if path.is_dir() else [path])]
    if not photos:
        raise ValueError(f"no photographs in {', '.join(map(str, inputs))}")
    originals = {_identity(photo) for photo in photos if photo.exists()}
    sources: dict[Path, Path] = {}
    for photo in photos:
        output = folder / photo.name
        if photo.suffix.lower() not in SUFFIXES:
            raise ValueError(f"{photo} is not a folder, or a JPEG, PNG or TIFF file")
        if sources.setdefault(output, photo) != photo:
            raise ValueError(f"{sources[output]} and {photo} would both be written to {output}")
        if output.exists() and _identity(output) in originals:
            raise ValueError(f"{output} is one of the inputs; choose another --output")
        if output.exists() and not overwrite:
            raise ValueError(f"{output} exists; pass --overwrite, or choose another --output")
    return sources


def _enhance_file(model: keras.Model, photo: Path, output: Path) -> None:
    pixels = read_pixels(photo)
    result = hdrnet_model.enhance(model, to_unit(pixels))
    if pixels.dtype.kind in "iu":
        result = np.rint(result * np.iinfo(pixels.dtype).max).astype(pixels.dtype)
    encoded, content = cv2.imencode(output.suffix, result[..., ::-1])
    if not encoded:
        raise ValueError(f"{photo} cannot be written as {output.suffix}")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content.tobytes())


def enhance_files(model: keras.Model, sources: dict[Path, Path]) -> None:
    """One bad file does not stop the others."""
    problems = []
    for output, photo in sources.items():
        try:
            _enhance_file(model, photo, output)
        except (ValueError, OSError) as error:
            problems.append(str(error))
        else:
            print(f"{photo} -> {output}")
    if problems:
        raise ValueError("\n".join(problems))
