"""Hands a photograph's metadata on to its edit."""

import re

import pyvips

from .colours import EXIF_SPACE

# The fields that stay true of an edited picture, by the start of their names.
_KEPT = ("exif-", "xmp-", "iptc-", "photoshop-", "png-comment-", "image-description", "resolution-")
_EXIF_OF_SRGB = {"exif-ifd2-ColorSpace": "1", EXIF_SPACE: "R98"}
_PREVIEW, _XMP = "jpeg-thumbnail-data", "xmp-data"
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))[2-8]""")


def with_metadata(edit: pyvips.Image, original: pyvips.Image) -> pyvips.Image:
    """`edit` is upright and in sRGB, and the metadata is made to say so."""
    image = edit.copy(xres=original.xres, yres=original.yres)
    for name in original.get_fields():
        if name.startswith(_KEPT):
            image.set_type(original.get_typeof(name), name, original.get(name))
    for name in _EXIF_OF_SRGB.keys() & image.get_fields():
        image.set(name, _EXIF_OF_SRGB[name])
    if original.get_typeof(_PREVIEW):  # else the EXIF block would go on holding the old one
        preview = image.thumbnail_image(160, no_rotate=True).write_to_buffer(".jpg", keep="none")
        image.set_type(pyvips.GValue.blob_type, _PREVIEW, preview)
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    if original.get_typeof(_XMP):
        image.set(_XMP, _XMP_ORIENTATION.sub(rb"\g<1>1", original.get(_XMP)))
    return image
