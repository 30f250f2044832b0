"""From a file to pixels, and back to a file of the same kind."""

import dataclasses
from pathlib import Path

import numpy as np
import pyvips

from ..files import replacing
from .colours import alpha_of, srgb_of
from .metadata import with_metadata

FORMATS = "JPEG, PNG, TIFF, WebP or AVIF"
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".avif")

_QUALITY = 95

pyvips.cache_set_max(0)  # it would keep the last hundred images alive


@dataclasses.dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # RGB [H, W, 3], as uint8, uint16, or float32 in [0, 1]
    original: pyvips.Image  # upright; it gives `write` the alpha and the metadata
    encoding: str  # a suffix, with the options of libvips


def read(path: Path) -> Photo:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    content = path.read_bytes()  # libvips would take brackets in a name for options
    try:
        image = pyvips.Image.new_from_buffer(content, "", fail_on="error").autorot()
        encoding = _encoding(image, content)
        if image.interpretation in ("lab", "labs", "labq"):
            image = image.colourspace("srgb" if image.format == "uchar" else "rgb16")
        pixels = srgb_of(image, content).numpy().reshape(image.height, image.width, 3)
    except pyvips.Error as error:
        raise ValueError(f"{path} is not a readable {FORMATS} image ({_cause(error)})") from None
    return Photo(pixels, image, encoding)


def write(photo: Photo, path: Path) -> None:
    """In the format that was read, whatever the suffix. `path` is never left half written."""
    space = "rgb16" if photo.pixels.dtype == np.uint16 else "srgb"
    image = pyvips.Image.new_from_array(photo.pixels, interpretation=space)
    try:
        if (alpha := alpha_of(photo.original)) is not None:
            image = image.bandjoin(alpha)
        image = with_metadata(image, photo.original)
        content = image.write_to_buffer(photo.encoding, profile="srgb")
    except pyvips.Error as error:
        raise ValueError(f"{path} cannot be written ({_cause(error)})") from None
    with replacing(path) as draft:
        draft.write_bytes(content)


def _cause(error: pyvips.Error) -> str:
    return (error.detail or error.message).strip().splitlines()[0]


def _encoding(image: pyvips.Image, content: bytes) -> str:
    match image.get("vips-loader").removesuffix("load_buffer"):
        case "jpeg" | "uhdr":
            return f".jpg[Q={_QUALITY},subsample_mode=off]"
        case "tiff":
            return ".tif[compression=deflate]"
        case "webp":
            lossless = b"VP8L" in content  # the name of its chunk
            return ".webp[lossless,exact]" if lossless else f".webp[Q={_QUALITY},smart_subsample]"
        case "heif":
            bits = min(image.get("bits-per-sample"), 12)
            return f".avif[Q={_QUALITY},bitdepth={bits},effort=1]"  # the default is 15 times slower
        case "png":
            return ".png"
        case other:
            raise pyvips.Error("unsupported format", f"its format is {other}")
