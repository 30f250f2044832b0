"""Hands a photograph's metadata on to its edit, less what is no longer true."""

import io
import re
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import pyvips
from PIL.JpegImagePlugin import JpegImageFile

PROFILE, EXIF_SPACE = "icc-profile-data", "exif-ifd4-InteroperabilityIndex"

# The fields that stay true of an edited picture, by the start of their names.
_KEPT = ("exif-", "xmp-", "iptc-", "photoshop-", "png-comment-", "image-description", "resolution-")
_OF_FRAMES = ("delay", "loop")
_EXIF_OF_SRGB = {"exif-ifd2-ColorSpace": "1", EXIF_SPACE: "R98"}
_PREVIEW, _XMP = "jpeg-thumbnail-data", "xmp-data"
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))[2-8]""")
# Properties that point to a video, a gain map or a preview.
_XMP_POINTERS = "MotionPhoto|MicroVideo|Container:|hdrgm:|HDRGainMap:|xmp:Thumbnails"
_XMP_OF_SPACE = "|photoshop:ICCProfile|photoshop:ColorMode|exif:ColorSpace"
# One of Photoshop's resources, with no name, and then its length.
_PHOTOSHOP_PREVIEW = re.compile(rb"8BIM\x04[\x09\x0c]\0\0(.{4})", re.DOTALL)


def _without_properties(xmp: bytes, names: str) -> bytes:
    if not re.search(names.encode(), xmp):
        return xmp
    try:
        document = minidom.parseString(xmp.rstrip(b"\0"))
    except ExpatError as error:
        raise ValueError(f"its XMP is damaged: {error}") from None
    for element in list(document.getElementsByTagName("*")):
        if re.search(names, element.tagName) and element.parentNode:
            element.parentNode.removeChild(element)
        for name in [name for name in element.attributes.keys() if re.search(names, name)]:  # noqa: SIM118
            element.removeAttribute(name)
    return "".join(node.toxml() for node in document.childNodes).encode()


def _without_preview(resources: bytes) -> bytes:
    while found := _PHOTOSHOP_PREVIEW.search(resources):
        length = int.from_bytes(found[1])
        resources = resources[: found.start()] + resources[found.end() + length + length % 2 :]
    return resources


def with_metadata(
    edit: pyvips.Image, original: pyvips.Image, same_space: bool, gain_map: bool
) -> pyvips.Image:
    """`edit` is upright, and in the space of `original` or else in sRGB."""
    image = edit.copy(xres=original.xres, yres=original.yres)
    kept = (*_KEPT, *_OF_FRAMES, *[PROFILE] * same_space, *["gainmap-"] * gain_map)
    for name in original.get_fields():
        if name.startswith(kept):
            image.set_type(original.get_typeof(name), name, original.get(name))
    for name in () if same_space else _EXIF_OF_SRGB.keys() & image.get_fields():
        image.set(name, _EXIF_OF_SRGB[name])
    for name in {"iptc-data", "photoshop-data"}.intersection(image.get_fields()):
        image.set(name, _without_preview(image.get(name)))
    if original.get_typeof(_PREVIEW):  # else the EXIF block would go on holding the old one
        preview = edit.thumbnail_image(160, no_rotate=True).write_to_buffer(".jpg", keep="none")
        image.set_type(pyvips.GValue.blob_type, _PREVIEW, preview)
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    if original.get_typeof(_XMP):
        xmp = _XMP_ORIENTATION.sub(rb"\g<1>1", original.get(_XMP))
        untrue = _XMP_POINTERS + _XMP_OF_SPACE * (not same_space) + "|HasExtendedXMP" * gain_map
        image.set(_XMP, _without_properties(xmp, untrue))
    return image


def with_segments(jpeg: bytes, segments: tuple[tuple[int, bytes], ...]) -> bytes:
    """Each is a marker and its payload, and follows the segments that libvips wrote."""
    end = 2 + sum(4 + len(payload) for _, payload in JpegImageFile(io.BytesIO(jpeg)).applist)
    framed = (marker.to_bytes(2) + (len(data) + 2).to_bytes(2) + data for marker, data in segments)
    return b"".join([jpeg[:end], *framed, jpeg[end:]])
