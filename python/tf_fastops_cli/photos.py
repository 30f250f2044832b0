"""Reads and writes photographs with libvips. In memory, each is upright and in sRGB."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from .files import replacing

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601
FORMATS = "JPEG, PNG, TIFF, WebP or AVIF"
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".avif")

_QUALITY = 95
_PROFILE, _PREVIEW = "icc-profile-data", "jpeg-thumbnail-data"
# The fields that stay true of an edited picture, by the start of their names.
_KEPT = ("exif-", "xmp-", "iptc-", "photoshop-", "png-comment-", "image-description", "resolution-")
_EXIF_SPACE = "exif-ifd4-InteroperabilityIndex"
_EXIF_OF_SRGB = {"exif-ifd2-ColorSpace": "1", _EXIF_SPACE: "R98"}

_ADOBE_GAMMA = 563 / 256
_ADOBE_TO_SRGB = [[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]]  # in linear light

pyvips.cache_set_max(0)  # it would keep the last hundred images alive


@dataclasses.dataclass(frozen=True)
class Photo:
    pixels: np.ndarray  # RGB [H, W, 3], as uint8, uint16, or float32 in [0, 1]
    original: pyvips.Image  # upright; it gives `write` the alpha and the metadata


def read(path: Path) -> Photo:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    try:
        # From bytes, since libvips would take brackets in a name for options.
        image = pyvips.Image.new_from_buffer(path.read_bytes(), "", fail_on="error").autorot()
        if image.interpretation in ("lab", "labs", "labq"):
            image = image.colourspace("srgb" if image.format == "uchar" else "rgb16")
        return Photo(_srgb(image).numpy().reshape(image.height, image.width, 3), image)
    except pyvips.Error as error:
        raise ValueError(f"{path} is not a readable {FORMATS} image ({_cause(error)})") from None


def write(photo: Photo, path: Path) -> None:
    """In the format that the suffix names. `path` is never left half written."""
    original = photo.original
    image = pyvips.Image.new_from_array(photo.pixels)
    if original.hasalpha():
        image = image.bandjoin(_standard_samples(original[original.bands - 1]))
    space = "rgb16" if image.format == "ushort" else "srgb"
    image = image.copy(interpretation=space, xres=original.xres, yres=original.yres)
    for name in original.get_fields():
        if name.startswith(_KEPT):
            image.set_type(original.get_typeof(name), name, original.get(name))
    for name in _EXIF_OF_SRGB.keys() & image.get_fields():
        image.set(name, _EXIF_OF_SRGB[name])
    if original.get_typeof(_PREVIEW):  # else the EXIF block would go on holding the old one
        preview = image.thumbnail_image(160, no_rotate=True).write_to_buffer(".jpg", keep="none")
        image.set_type(pyvips.GValue.blob_type, _PREVIEW, preview)
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    options = _save_options(original, suffix := path.suffix.lower())
    try:
        content = image.write_to_buffer(suffix, profile="srgb", **options)
    except pyvips.Error as error:
        raise ValueError(f"{path} cannot be written ({_cause(error)})") from None
    with replacing(path) as draft:
        draft.write_bytes(content)


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """Return float32 in [0, 1]."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return np.clip(pixels.astype(np.float32) / np.float32(white), 0, 1)


def _cause(error: pyvips.Error) -> str:
    return (error.detail or error.message).strip().splitlines()[0]


def _field(image: pyvips.Image, name: str, default: Any) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def _standard_samples(image: pyvips.Image) -> pyvips.Image:
    """A TIFF may also hold signed or 32-bit integers, and floats of any range."""
    if image.format in ("uchar", "ushort"):
        return image
    return pyvips.Image.new_from_array(np.nan_to_num(to_unit(np.atleast_3d(image.numpy()))))


def _srgb(image: pyvips.Image) -> pyvips.Image:
    if image.hasalpha():
        image = image[: image.bands - 1]
    if image.format not in ("uchar", "ushort"):
        return _srgb_of_floats(image)
    deep = image.format == "ushort"
    if image.get_typeof(_PROFILE) or image.interpretation == "cmyk":
        # Without the compensation, the black of a print would be dark grey.
        image = image.icc_transform(
            "srgb", embedded=True, black_point_compensation=True, depth=16 if deep else 8
        )
    elif _field(image, _EXIF_SPACE, "").startswith("R03"):
        # A camera marks Adobe RGB in this way, and embeds no profile.
        linear = (image / (65535 if deep else 255)) ** _ADOBE_GAMMA
        image = linear.recomb(_ADOBE_TO_SRGB).copy(interpretation="scrgb")
    return image.colourspace("rgb16" if deep else "srgb")[:3]


def _srgb_of_floats(image: pyvips.Image) -> pyvips.Image:
    """libvips would take them for linear light. Here, as for integers, the profile decides."""
    unit = _standard_samples(image)
    if not image.get_typeof(_PROFILE):
        return unit[:3] if unit.bands >= 3 else unit[0].bandjoin([unit[0]] * 2)
    deep = (unit * 65535).rint().cast("ushort")
    deep = deep.copy(interpretation="rgb16" if deep.bands >= 3 else "grey16")
    deep.set_type(pyvips.GValue.blob_type, _PROFILE, image.get(_PROFILE))
    return _srgb(deep) / 65535


def _save_options(original: pyvips.Image, suffix: str) -> dict[str, Any]:
    match suffix:
        case ".jpg" | ".jpeg":
            return {"Q": _QUALITY, "subsample_mode": "off"}
        case ".tif" | ".tiff":
            return {"compression": "deflate"}
        case ".webp":
            return {"Q": _QUALITY, "smart_subsample": True}
        case ".avif":
            bits = min(_field(original, "bits-per-sample", 8), 12)
            return {"Q": _QUALITY, "bitdepth": bits, "effort": 1}  # the default is 15 times slower
    return {}
