"""From a file to pixels, and back to a file of the same kind."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from ..files import replacing
from . import spaces
from .contents import Contents, contents_of
from .metadata import EXIF_SPACE, PROFILE, with_metadata, with_segments
from .spaces import SRGB, Space, from_unit, to_unit

FORMATS = "JPEG, PNG, TIFF, WebP or AVIF"
SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif")

_QUALITY = 95
_COLOUR_BANDS = {"b-w": 1, "grey16": 1, "cmyk": 4}
_ROUNDING = 1e-5  # of a model, in float32

pyvips.cache_set_max(0)  # it would keep the last hundred images alive


@dataclasses.dataclass(frozen=True)
class Photo:
    # sRGB [H, W, 3], with the pages one below another: uint8 or uint16 if the file has those
    # in sRGB, and else float32, unclipped.
    pixels: np.ndarray
    path: Path
    format: str
    contents: Contents
    original: pyvips.Image  # upright
    turned: bool
    space: Space | None  # None if there is no way back to it

    @property
    def bands(self) -> int:
        """Of colour. Alpha and masks follow them."""
        return _colour_bands(self.original)


def read(path: Path) -> Photo:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    content = path.read_bytes()  # libvips would take brackets in a name for options
    try:
        return _decode(path, content)
    except (pyvips.Error, ValueError, OSError) as error:
        raise ValueError(f"{path} is not a readable {FORMATS} image ({_cause(error)})") from None


def write(
    photo: Photo, pixels: np.ndarray, path: Path, srgb: bool = False, allow_loss: bool = False
) -> list[str]:
    """`pixels` is an edit of the photo's. It is written in the photo's format, whatever the suffix.

    Returns what the file had to leave out. `path` is never left half written.
    """
    if photo.space is None and not srgb:
        raise ValueError(
            f"{photo.path} is in CMYK, or another space with no exact way back; pass --srgb"
        )
    try:
        content = _encode(photo, pixels, srgb)
        lost = photo.contents.missing_from(contents_of(content, photo.format))
    except (pyvips.Error, ValueError) as error:
        raise ValueError(f"{photo.path} cannot be written ({_cause(error)})") from None
    lost = [name for name in lost if not (srgb and name in ("greyscale", "ICC profile"))]
    if lost and not allow_loss:
        raise ValueError(
            f"{photo.path} would lose its {', '.join(lost)}; --allow-loss writes it without"
        )
    with replacing(path) as draft:
        draft.write_bytes(content)
    return lost


def _cause(error: Exception) -> str:
    text = (error.detail or error.message) if isinstance(error, pyvips.Error) else str(error)
    return text.strip().splitlines()[0]


def _colour_bands(image: pyvips.Image) -> int:
    return _COLOUR_BANDS.get(image.interpretation, 3 if image.bands >= 3 else 1)


def _samples(image: pyvips.Image) -> np.ndarray:
    return image.numpy().reshape(image.height, image.width, image.bands)


def _by_rows(
    convert: Callable[..., np.ndarray], result: np.ndarray, *images: np.ndarray
) -> np.ndarray:
    """A few at a time, so that the steps on the way stay in the cache."""
    step = max(2**15 // result.shape[1], 1)
    for top in range(0, len(result), step):
        result[top : top + step] = convert(*(image[top : top + step] for image in images))
    return result


def _limits(content: bytes) -> dict[str, Any]:
    """An editor's TIFF has larger strips and tags than libvips allows by default."""
    return {"unlimited": True} if content.startswith((b"II", b"MM")) else {}


def _decode(path: Path, content: bytes) -> Photo:
    loader = pyvips.Image.new_from_buffer(content, "", **_limits(content)).get("vips-loader")
    format = loader.removesuffix("load_buffer").replace("uhdr", "jpeg")
    if format not in ("jpeg", "png", "tiff", "webp", "heif"):
        raise ValueError(f"its format is {format}")
    contents = contents_of(content, format)
    options = _limits(content)
    if contents.pages != range(1):
        options |= {"page": contents.pages.start, "n": len(contents.pages)}
    stored = pyvips.Image.new_from_buffer(content, "", fail_on="error", **options)
    turned = bool(stored.get_typeof("orientation")) and stored.get("orientation") > 1
    if turned and len(contents.pages) > 1:
        raise ValueError("it has several pages, which are not upright")
    if format == "heif" and stored.get_n_pages() > 1:
        contents.parts["further pictures"] = True
    image = stored.autorot().copy()
    if image.coding == "labq":
        image = image.LabQ2LabS()
    if contents.display_p3 and _colour_bands(image) == 3:
        image.set_type(pyvips.GValue.blob_type, PROFILE, pyvips.Image.profile_load("p3"))
    space, colours = _space_of(image), image[: _colour_bands(image)]
    if space is None:
        if image.format not in ("uchar", "ushort"):
            raise ValueError("its profile serves only 8 or 16 bits")
        pixels = spaces.converted(colours, 16 if image.format == "ushort" else 8)
    elif (samples := _samples(colours)).dtype in (np.uint8, np.uint16) and space is SRGB:
        pixels = np.ascontiguousarray(spaces.as_rgb(samples))
    else:
        pixels = np.empty((image.height, image.width, 3), np.float32)
        _by_rows(space.to_srgb, pixels, np.nan_to_num(samples, posinf=1, neginf=0))
    return Photo(pixels, path, format, contents, image, turned, space)


def _space_of(image: pyvips.Image) -> Space | None:
    """libvips would take floats for linear light. Here, as for integers, the profile decides."""
    if image.interpretation == "cmyk":
        return None
    if image.interpretation == "labs":
        return spaces.Lab()
    if image.get_typeof(PROFILE):
        return spaces.space_of(image.get(PROFILE), _colour_bands(image))
    # A camera marks Adobe RGB in this way, and embeds no profile.
    marked = image.get_typeof(EXIF_SPACE) and image.get(EXIF_SPACE).startswith("R03")
    return spaces.ADOBE_RGB if marked else SRGB


def _in_own_space(photo: Photo, pixels: np.ndarray) -> np.ndarray:
    """A pixel that the edit left alone keeps its samples, whatever the conversions would round."""
    space, samples = photo.space or SRGB, _samples(photo.original[: photo.bands])
    if pixels.dtype.kind == "u" and photo.bands == 3:
        return pixels

    def convert(edited: np.ndarray, seen: np.ndarray, stored: np.ndarray) -> np.ndarray:
        edited, seen = to_unit(edited), to_unit(seen)
        near = np.abs(edited - seen) <= _ROUNDING * np.maximum(np.abs(seen), 1)
        same = (near[..., 0] & near[..., 1] & near[..., 2])[..., None]
        return np.where(same | ~np.isfinite(stored), stored, space.from_srgb(edited, stored))

    return _by_rows(convert, np.empty_like(samples), pixels, photo.pixels, samples)


def _encode(photo: Photo, pixels: np.ndarray, srgb: bool) -> bytes:
    original, extras = photo.original, photo.contents.extra_samples
    if srgb:
        dtype = (
            np.dtype(np.uint16)
            if original.interpretation == "labs"
            else _samples(original.crop(0, 0, 1, 1)).dtype
        )
        samples = from_unit(to_unit(pixels).clip(0, 1), dtype)
        kind = "rgb16" if dtype == np.uint16 else "srgb"
    else:
        samples, kind = _in_own_space(photo, pixels), original.interpretation
    image = pyvips.Image.new_from_array(samples, interpretation=kind)
    # libvips would mark every further channel as alpha.
    for band in range(photo.bands, original.bands):
        if not extras or extras[band - photo.bands]:
            alpha = original[band]
            image = image.bandjoin(
                alpha if alpha.format == image.format else (alpha * 2).cast(image.format)
            )
    gain_map = not photo.turned and (not srgb or photo.space is SRGB)
    gain_map &= bool(original.get_typeof("gainmap-data"))
    # Further segments would move the gain map from where the file's index says that it is.
    segments = () if gain_map else photo.contents.segments
    image = with_metadata(image, original, not srgb, gain_map)
    options = {"profile": "srgb"} if srgb else {}
    if len(photo.contents.pages) > 1:
        options["page_height"] = original.get_page_height()
    content: bytes = image.write_to_buffer(_encoding(photo), **options)
    return with_segments(content, segments) if segments else content


def _encoding(photo: Photo) -> str:
    """A suffix, with the options of libvips."""
    lossless = photo.contents.lossless
    match photo.format:
        case "jpeg":
            return f".jpg[Q={_QUALITY},subsample_mode=off]"
        case "tiff":
            premultiplied = 1 in (photo.contents.extra_samples or ())
            return f".tif[compression=deflate,premultiply={premultiplied}]"
        case "webp":
            return ".webp[lossless,exact]" if lossless else f".webp[Q={_QUALITY},smart_subsample]"
        case "heif":
            quality = "lossless" if lossless else f"Q={_QUALITY}"
            bits = min(photo.original.get("bits-per-sample"), 12)
            return f".avif[{quality},bitdepth={bits},effort=1]"  # the default is 15 times slower
    return ".png"
