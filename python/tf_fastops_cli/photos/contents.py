"""What a file holds, as Pillow and tifffile see it. libvips does not say what it passes over."""

import dataclasses
import io
import logging
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

Image.MAX_IMAGE_PIXELS = None  # it decodes none here
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

# The unedited picture over again: in smaller copies, or in Photoshop's layers.
_PREVIEW_TAGS = {330, 513, 514, 37724}
# All of these say how the pixels are stored, or by what and when.
_STORAGE_TAGS = {*range(254, 269), *range(273, 285), *range(286, 298), 305, 306, *range(317, 326)}
_STORAGE_TAGS |= {*range(332, 348), *range(512, 533), 34675, 40965, 59932, 59933}
_STORAGE_CHUNKS = re.compile(
    "IHDR|PLTE|IDAT|IEND|tRNS|gAMA|cHRM|sRGB|iCCP|cICP|sBIT|bKGD|hIST|sPLT|tIME|pHYs|iDOT|vpAg|caNv"
)
_STORAGE_SEGMENTS = re.compile(rb"JFIF|JFXX|ICC_PROFILE|MPF|Adobe|Ducky")
# What these hold is listed piece by piece.
_CONTAINER_TAGS = {700, 34665, 34853}
_CONTAINER_CHUNKS = re.compile("eXIf|tEXt|zTXt|iTXt|acTL|fcTL|fdAT")
_CONTAINER_SEGMENTS = re.compile(rb"Exif|Photoshop 3|http://ns.adobe.com/xap/")
_IPTC = 0x0404  # among Photoshop's resources
_MP_ENTRIES = 0xB002  # in the index of a JPEG's pictures
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/"
_SEGMENT_NAMES = {
    _EXTENDED_XMP: "extended XMP",
    b"urn:iso:std:iso:ts:21496": "gain map",
}
_SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
# H.273's codes for the primaries, the curve and the matrix. No library here reports an AVIF's.
_AVIF_CODES = re.compile(rb"mdat|colrnclx\0(.)\0(.)\0(.)", re.DOTALL)


@dataclasses.dataclass
class Contents:
    # What an edit must keep, by the name that a message gives it.
    parts: dict[str, Any] = dataclasses.field(default_factory=dict)
    pages: range = range(1)  # those that are not previews
    extra_samples: tuple[int, ...] | None = None  # a TIFF's: 0 is no alpha, and 1 premultiplied
    display_p3: bool = False  # by a code, in place of a profile
    lossless: bool = False
    segments: tuple[tuple[int, bytes], ...] = ()  # a JPEG's comments and extended XMP

    def missing_from(self, edit: "Contents") -> list[str]:
        return [name for name, value in self.parts.items() if edit.parts.get(name) != value]


def contents_of(content: bytes, format: str) -> Contents:
    """Raises ValueError for a file that libvips would misread."""
    try:
        if format == "tiff":
            return _of_tiff(content)
        with Image.open(io.BytesIO(content)) as image:
            parts = _of_exif(image.info["exif"]) if image.info.get("exif") else {}
            parts |= {"XMP": True} if image.info.get("xmp") else {}
            parts |= {"ICC profile": icc} if (icc := image.info.get("icc_profile")) else {}
            if b"xmp:Rating" in image.info.get("xmp", b""):
                parts.pop("tag Rating", None), parts.pop("tag RatingPercent", None)
            if format != "jpeg" and (frames := getattr(image, "n_frames", 1)) > 1:
                parts["further frames"] = frames
            inspect = {"jpeg": _of_jpeg, "png": _of_png, "heif": _of_avif, "webp": _of_webp}[format]
            return inspect(image, content, parts)
    except (OSError, SyntaxError, IndexError, KeyError, struct.error, RuntimeError) as error:
        raise ValueError(f"its structure is damaged or unusual: {error}") from None


def _of_tags(tags: Mapping[int, Any], names: Any) -> dict[str, Any]:
    def is_blank(value: Any) -> bool:
        value = value.encode(errors="replace") if isinstance(value, str) else value
        return not value.strip(b"\0 ") if isinstance(value, bytes) else np.array_equal(value, 0)

    return {
        f"tag {names.get(code, code)}": True for code, value in tags.items() if not is_blank(value)
    }


def _of_exif(block: bytes) -> dict[str, Any]:
    (exif := Image.Exif()).load(block)
    tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    tags = {
        code: tags[code] for code in tags.keys() - _STORAGE_TAGS - _CONTAINER_TAGS - _PREVIEW_TAGS
    }
    return _of_tags(tags, ExifTags.TAGS) | _of_tags(
        exif.get_ifd(ExifTags.IFD.GPSInfo), ExifTags.GPSTAGS
    )


def _is_display_p3(primaries: int, curve: int, curves_like_srgb: tuple[int, ...]) -> bool:
    if primaries not in (1, 2, 5, 6, 12) or curve not in curves_like_srgb:
        raise ValueError(f"it is neither sRGB nor Display P3, but H.273's {primaries}/{curve}")
    return primaries == 12


def _of_jpeg(image: Any, content: bytes, parts: dict[str, Any]) -> Contents:
    for marker, payload in image.applist:
        usual = _STORAGE_SEGMENTS.match(payload) or _CONTAINER_SEGMENTS.match(payload)
        if any(payload) and not usual:
            names = (name for start, name in _SEGMENT_NAMES.items() if payload.startswith(start))
            parts["comment" if marker == "COM" else next(names, f"segment {marker}")] = True
    if iptc := image.info.get("photoshop", {}).get(_IPTC):
        parts["IPTC"] = iptc
    kinds = [entry["Attribute"]["MPType"] for entry in (image._getmp() or {}).get(_MP_ENTRIES, [])]
    if any("Thumbnail" not in kind for kind in kinds[1:]):
        parts["gain map or second picture"] = True
    xmp = image.info.get("xmp", b"")
    has_video = re.search(rb"""(MotionPhoto|MicroVideo)(=["']|>)1""", xmp)
    if has_video or not content.rstrip(b"\0\xff\r\n ").endswith(b"\xff\xd9"):
        parts["video" if has_video else "data after the picture"] = True
    comments = [(0xFFFE, data) for marker, data in image.applist if marker == "COM"]
    more_xmp = [(0xFFE1, data) for _, data in image.applist if data.startswith(_EXTENDED_XMP)]
    return Contents(parts, segments=(*more_xmp, *comments))


def _of_png(image: Any, content: bytes, parts: dict[str, Any]) -> Contents:
    (file := io.BytesIO(content)).seek(8)
    stream, chunks = PngImagePlugin.PngStream(file), dict[str, bytes]()
    while "IEND" not in chunks:
        name, start, length = stream.read()
        chunks[name.decode()] = content[start : start + min(length, 4)]
        if name in (b"tEXt", b"zTXt", b"iTXt", b"eXIf"):  # some follow the pixels
            stream.call(name, start, length)
        file.seek(start + length + 4)
    others = (n for n in chunks if not (_STORAGE_CHUNKS.match(n) or _CONTAINER_CHUNKS.match(n)))
    parts |= {f"chunk {name}": True for name in others}
    for key, text in stream.im_text.items():
        if key == "XML:com.adobe.xmp":
            parts["XMP"] = True
        elif not key.startswith("date:"):  # ImageMagick's, of the file
            parts[f"text {key}"] = str(text)
    parts |= _of_exif(stream.im_info["exif"]) if "exif" in stream.im_info else {}
    if "cICP" in chunks:
        primaries, curve, _, full_range = chunks["cICP"]
        display_p3 = _is_display_p3(primaries, curve, (13,) if full_range else ())
        return Contents(parts, display_p3=display_p3)
    if not chunks.keys() & {"iCCP", "sRGB"}:
        gamma, primaries = (
            image.info.get("gamma", 0.4545),
            image.info.get("chromaticity", _SRGB_CHROMATICITIES),
        )
        if not np.allclose([gamma, *primaries], [0.4545, *_SRGB_CHROMATICITIES], atol=0.005):
            raise ValueError("its gAMA or cHRM is not sRGB's; save it with an ICC profile")
    return Contents(parts)


def _of_avif(image: Any, content: bytes, parts: dict[str, Any]) -> Contents:
    found = _AVIF_CODES.search(content)
    primaries, curve, matrix = map(ord, found.groups()) if found and found[1] else (1, 13, 6)
    by_code = not image.info.get("icc_profile")
    parts |= {"greyscale": True} if image.mode in ("L", "LA") else {}
    header = content.partition(b"mdat")[0]
    parts |= {"gain map": True} if b"tmap" in header else {}
    parts |= {"depth map": True} if b"auxiliary:depth" in header else {}
    display_p3 = by_code and _is_display_p3(primaries, curve, (1, 2, 4, 6, 13, 14, 15))
    return Contents(parts, display_p3=display_p3, lossless=matrix == 0)  # 0 is plain RGB


def _of_webp(image: Any, content: bytes, parts: dict[str, Any]) -> Contents:
    return Contents(parts, range(image.n_frames), lossless=b"VP8L" in content)  # its chunk's name


def _of_tiff(content: bytes) -> Contents:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        pages = [page.aspage() for page in file.pages if not page.aspage().is_reduced]
        if not pages:
            raise ValueError("its pages are all previews")
        first, last = pages[0], pages[-1]
        kinds = {(p.shape, p.dtype, p.photometric, p.extrasamples, p.iccprofile) for p in pages}
        if len(kinds) > 1 or last.index - first.index >= len(pages):
            raise ValueError("its pages differ in size, depth or colour space")
        kind, compression = first.photometric, first.compression
        if kind == tifffile.PHOTOMETRIC.YCBCR and compression != tifffile.COMPRESSION.JPEG:
            raise ValueError("libvips would take its YCbCr for RGB")
        if kind > tifffile.PHOTOMETRIC.CIELAB or first.imagedepth > 1:
            raise ValueError("it is not a flat picture in grey, RGB, CMYK or CIE Lab")
        parts: dict[str, Any] = {"further pages": len(pages)}
        for number, page in enumerate(pages):
            codes = set(page.tags.keys()) - _STORAGE_TAGS - _PREVIEW_TAGS
            tags = _of_tags({code: page.tags[code].value for code in codes}, tifffile.TIFF.TAGS)
            parts |= {name + f" of page {number + 1}" * (number > 0): True for name in tags}
        parts |= {"ICC profile": first.iccprofile} if first.iccprofile else {}
        extras = tuple(map(int, first.extrasamples))
        parts |= {"extra channels": extras} if 0 in extras else {}
        return Contents(parts, range(first.index, last.index + 1), extras)
