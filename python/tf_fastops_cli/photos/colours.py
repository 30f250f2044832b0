"""From the samples of a file, in whatever colour space it names, to sRGB and alpha."""

import re

import numpy as np
import pyvips

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601
EXIF_SPACE = "exif-ifd4-InteroperabilityIndex"

_PROFILE = "icc-profile-data"
_COLOUR_BANDS = {"b-w": 1, "grey16": 1, "cmyk": 4}
_ADOBE_GAMMA = 563 / 256
_ADOBE_TO_SRGB = [[1.39836, -0.39836, 0], [0, 1, 0], [0, -0.04293, 1.04293]]  # in linear light

# In place of a profile, an AVIF or a PNG may give H.273's codes for its primaries and its curve.
# libvips passes over them. Each pattern stops where the pixels begin.
_CODES = {
    "heifload_buffer": re.compile(rb"mdat|colrnclx\0(.)\0(.)", re.DOTALL),
    "pngload_buffer": re.compile(rb"IDAT|\0\0\0\x04cICP(.)(.)", re.DOTALL),
}
_PROFILES_OF_PRIMARIES = {1: None, 2: None, 5: None, 6: None, 12: "p3"}  # None is sRGB, or near it
_CURVES_LIKE_SRGB = (1, 2, 4, 6, 13, 14, 15)


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """Return float32 in [0, 1]."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return np.clip(pixels.astype(np.float32) / np.float32(white), 0, 1)


def alpha_of(image: pyvips.Image) -> pyvips.Image | None:
    """It follows the colours. An editor may keep its masks after it."""
    colours = _colour_bands(image)
    return _standard_samples(image[colours]) if image.bands > colours else None


def srgb_of(image: pyvips.Image, content: bytes) -> pyvips.Image:
    """Three bands. `content` is the file that `image` was read from."""
    image = image[: _colour_bands(image)]
    if image.format not in ("uchar", "ushort"):
        return _srgb_of_floats(image)
    return _srgb(image, None if image.get_typeof(_PROFILE) else _coded_profile(image, content))


def _colour_bands(image: pyvips.Image) -> int:
    return _COLOUR_BANDS.get(image.interpretation, 3 if image.bands >= 3 else 1)


def _standard_samples(image: pyvips.Image) -> pyvips.Image:
    """A TIFF may also hold signed or 32-bit integers, and floats of any range."""
    if image.format in ("uchar", "ushort"):
        return image
    return pyvips.Image.new_from_array(np.nan_to_num(to_unit(np.atleast_3d(image.numpy()))))


def _coded_profile(image: pyvips.Image, content: bytes) -> str | None:
    pattern = _CODES.get(image.get("vips-loader"))
    if not (pattern and (found := pattern.search(content)) and found[1]):
        return None
    primaries, curve = map(ord, found.groups())
    if primaries not in _PROFILES_OF_PRIMARIES or curve not in _CURVES_LIKE_SRGB:
        raise pyvips.Error(
            "unsupported colour space",
            f"it has no ICC profile, and is neither sRGB nor Display P3: H.273 {primaries}/{curve}",
        )
    return _PROFILES_OF_PRIMARIES[primaries]


def _srgb(image: pyvips.Image, built_in_profile: str | None = None) -> pyvips.Image:
    deep = image.format == "ushort"
    space = "rgb16" if deep else "srgb"
    # Without the compensation, the black of a print would be dark grey.
    options = {"black_point_compensation": True, "depth": 16 if deep else 8}
    if image.get_typeof(_PROFILE) or image.interpretation == "cmyk":
        image = image.icc_transform("srgb", embedded=True, **options)
    elif built_in_profile and image.bands == 3:
        image = image.icc_transform("srgb", input_profile=built_in_profile, **options)
    elif image.get_typeof(EXIF_SPACE) and image.get(EXIF_SPACE).startswith("R03"):
        # A camera marks Adobe RGB in this way, and embeds no profile.
        rgb = image.colourspace(space)
        linear = (rgb / (65535 if deep else 255)) ** _ADOBE_GAMMA
        image = linear.recomb(_ADOBE_TO_SRGB).copy(interpretation="scrgb")
    return image.colourspace(space)


def _srgb_of_floats(image: pyvips.Image) -> pyvips.Image:
    """libvips would take them for linear light. Here, as for integers, the profile decides."""
    unit = _standard_samples(image)
    if not image.get_typeof(_PROFILE):
        return unit[:3] if unit.bands >= 3 else unit.bandjoin([unit] * 2)
    deep = (unit * 65535).rint().cast("ushort")
    deep = deep.copy(interpretation="rgb16" if deep.bands >= 3 else "grey16")
    deep.set_type(pyvips.GValue.blob_type, _PROFILE, image.get(_PROFILE))
    return _srgb(deep) / 65535
