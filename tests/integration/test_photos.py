"""Photographs as cameras and editors save them. Other libraries write and check the files."""

import struct
import zlib

import numpy as np
import pytest

pyvips = pytest.importorskip("pyvips")
Image = pytest.importorskip("PIL.Image")
tifffile = pytest.importorskip("tifffile")

import skimage.color  # noqa: E402
import skimage.data  # noqa: E402
from PIL import ExifTags, JpegImagePlugin  # noqa: E402

from tf_fastops_cli import photos  # noqa: E402

SCENE = skimage.data.astronaut()[100:420:8, :448:8]  # 56×40
DEEP = SCENE * np.uint16(256) + 3
ALPHA = np.broadcast_to(np.linspace(0, 255, 56).astype(np.uint8), (40, 56))

# The columns are red, green and blue in XYZ, adapted to D50. Then the gamma.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
P3 = [[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]], 2.2
ADOBE = [[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]], 563 / 256
PROPHOTO = [[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]], 1.8
LINEAR = SRGB, 1


def profile(primaries, gamma):
    """The smallest ICC profile: a header, three primaries and three curves."""

    def xyz(values):
        return struct.pack(">3i", *(round(value * 65536) for value in values))

    tags = {}
    for letter, primary in zip("rgb", np.transpose(primaries), strict=True):
        tags[f"{letter}XYZ"] = b"XYZ \0\0\0\0" + xyz(primary)
        tags[f"{letter}TRC"] = struct.pack(">4s4xIH6x", b"curv", 1, round(gamma * 256))
    start = 132 + 12 * len(tags)
    table = [struct.pack(">4sII", n.encode(), start + 20 * i, 20) for i, n in enumerate(tags)]
    header = struct.pack(">I4xB3x12s12x4s28x", start + 20 * len(tags), 2, b"mntrRGB XYZ ", b"acsp")
    header += xyz([0.9642, 1, 0.8249]) + struct.pack(">48xI", len(tags))
    return b"".join([header, *table, *tags.values()])


def scene_in(primaries, gamma, dtype):
    unit = SCENE / 255
    linear = np.where(unit < 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)
    coded = np.clip(linear @ np.linalg.solve(primaries, SRGB).T, 0, 1) ** (1 / gamma)
    return (coded if dtype == "float32" else np.rint(coded * np.iinfo(dtype).max)).astype(dtype)


def colour_error(pixels):
    """The mean ΔE from the scene."""
    lab = skimage.color.rgb2lab
    return np.linalg.norm(lab(photos.to_unit(pixels).clip(0, 1)) - lab(SCENE), axis=-1).mean()


def copy_of(path, edit=lambda pixels: pixels, **options):
    photo = photos.read(path)
    photos.write(photo, edit(photo.pixels), copy := path.with_stem("copy"), **options)
    return copy


@pytest.mark.parametrize(
    ("space", "dtype", "suffix"),
    [
        (P3, "uint8", "jpg"),
        (P3, "uint8", "webp"),
        (P3, "uint8", "avif"),
        (ADOBE, "uint8", "png"),
        (PROPHOTO, "uint16", "tif"),
        (LINEAR, "float32", "tif"),
    ],
)
def test_a_profile_gives_the_colours_of_srgb(space, dtype, suffix, tmp_path):
    path, coded = tmp_path / f"a.{suffix}", scene_in(*space, dtype)
    if suffix == "tif":
        tifffile.imwrite(path, coded, photometric="rgb", iccprofile=profile(*space))
    else:
        best = {"quality": 100, "subsampling": "4:4:4", "lossless": True}
        Image.fromarray(coded).save(path, icc_profile=profile(*space), **best)
    pixels = photos.read(path).pixels
    assert colour_error(pixels) < 1.5 < 3 < colour_error(coded)
    if suffix in ("png", "tif"):  # so the old profile is not left on the new pixels
        converted = photos.read(copy_of(path, srgb=True)).pixels
        assert converted.dtype == dtype and colour_error(converted) < 1


@pytest.mark.parametrize(
    "space", [P3, ADOBE, PROPHOTO, LINEAR], ids=["P3", "Adobe", "ProPhoto", "linear"]
)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_every_colour_of_a_wide_space_comes_back(space, dtype, tmp_path):
    unit = np.random.default_rng(0).random((40, 50, 3)).round(1) ** 2
    stored = (3 * unit if dtype == "float32" else unit * np.iinfo(dtype).max).astype(dtype)
    tifffile.imwrite(
        path := tmp_path / "a.tif", stored, photometric="rgb", iccprofile=profile(*space)
    )
    with tifffile.TiffFile(copy_of(path, lambda x: x * np.float32(1 + 2e-7))) as copy:
        np.testing.assert_array_equal(copy.asarray(), stored, strict=True)
        assert copy.pages[0].iccprofile == profile(*space)

    def one_stop_darker(srgb):
        size = np.abs(srgb)
        light = np.where(size < 0.04045, size / 12.92, ((size + 0.055) / 1.055) ** 2.4) / 2
        return np.copysign(
            np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055), srgb
        )

    # libvips takes every curve for straight below 1/32.
    darker = photos.to_unit(tifffile.imread(copy_of(path, one_stop_darker)))
    np.testing.assert_allclose(
        darker, photos.to_unit(stored) * 0.5 ** (1 / space[1]), 3e-3, 2 / 255
    )


def save_with_codes(pixels, path, primaries, curve):
    """With H.273's codes for the colour space, and no profile."""
    Image.fromarray(pixels).save(path, quality=100, subsampling="4:4:4")
    content = path.read_bytes()
    if path.suffix == ".avif":
        at = content.index(b"nclx") + 4
        path.write_bytes(content[:at] + struct.pack(">2H", primaries, curve) + content[at + 4 :])
    else:
        chunk = b"cICP" + bytes([primaries, curve, 0, 1])
        chunk = struct.pack(">I8sI", 4, chunk, zlib.crc32(chunk))
        path.write_bytes(content[:33] + chunk + content[33:])


@pytest.mark.parametrize("suffix", ["avif", "png"])
def test_a_colour_space_that_is_named_by_codes(suffix, tmp_path):
    linear = scene_in(P3[0], 1, "float32")
    coded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    coded, path = np.uint8(np.rint(255 * coded)), tmp_path / f"a.{suffix}"
    save_with_codes(coded, path, 12, 13)  # Display P3
    pixels, copy = (photos.read(file).pixels for file in (path, copy_of(path)))
    assert colour_error(pixels) < 1 < 2.5 < colour_error(coded)
    np.testing.assert_allclose(copy.mean((0, 1)), pixels.mean((0, 1)), atol=0.5)  # noise cancels
    save_with_codes(coded, path, 9, 16)  # HDR
    with pytest.raises(ValueError, match="neither sRGB nor Display P3"):
        photos.read(path)


def test_adobe_rgb_as_a_camera_marks_it(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    coded = Image.fromarray(scene_in(*ADOBE, "uint8"))
    coded.save(path := tmp_path / "_DSC.JPG", exif=exif, quality=100, subsampling="4:4:4")
    assert colour_error(photos.read(path).pixels) < 1
    np.testing.assert_allclose(
        np.mean(Image.open(copy_of(path)), (0, 1)), np.mean(coded, (0, 1)), atol=0.5
    )
    assert b"R03" in copy_of(path).read_bytes()
    with Image.open(copy_of(path, srgb=True)) as copy:
        assert copy.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ColorSpace] == 1
        assert b"R03" not in copy.info["exif"]


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("keep", ["icc", "none"])
def test_cmyk(suffix, keep, tmp_path):
    scene = pyvips.Image.new_from_array(SCENE, interpretation="srgb")
    inks = scene.icc_transform("cmyk", black_point_compensation=True)
    inks.write_to_file(path := tmp_path / f"a.{suffix}", Q=100, keep=keep)
    assert colour_error(photos.read(path).pixels) < 3  # inks lack some colours
    with pytest.raises(ValueError, match=rf"a\.{suffix} is in CMYK.*--srgb"):
        copy_of(path)
    assert Image.open(copy_of(path, srgb=True)).mode == "RGB"


def test_lab_is_under_d50(tmp_path):
    linear = scene_in(*LINEAR, "float32")
    lab = skimage.color.xyz2lab(linear @ SRGB.T, "D50")
    stored = np.rint(lab * [655.35, 256, 256]).astype(int).astype(np.uint16)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, photometric="cielab")
    assert colour_error(photos.read(path).pixels) < 0.2
    assert np.abs(np.int16(tifffile.imread(copy_of(path)).view(np.uint16) - stored)).max() <= 1
    negative = photos.read(copy_of(path, lambda x: 1 - x)).pixels
    assert colour_error(1 - negative) < 0.2
    assert colour_error(photos.read(copy_of(path, srgb=True)).pixels) < 0.2


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "avif"])
def test_exif_is_kept_and_the_picture_is_upright(suffix, tmp_path):
    exif, tags = Image.Exif(), ExifTags.Base
    exif.update({tags.Orientation: 6, tags.Model: "Box 1"})
    exif[ExifTags.IFD.Exif] = {tags.DateTimeOriginal: "2020:01:02 03:04:05"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48.0, 51.0, 29.5)}
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.rot90(SCENE)).save(path, exif=exif, quality=100)
    with Image.open(copy_of(path)) as copy:
        assert np.abs(np.asarray(copy, int) - SCENE).mean() < 7
        kept = copy.getexif()
        assert kept.get(tags.Orientation, 1) == 1 and kept[tags.Model] == "Box 1"
        assert kept.get_ifd(ExifTags.IFD.Exif)[tags.DateTimeOriginal] == "2020:01:02 03:04:05"
        assert kept.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (48, 51, 29.5)


def test_xmp_is_kept_but_not_the_old_preview(tmp_path):
    image = pyvips.Image.new_from_array(SCENE, interpretation="srgb").copy()
    fields = {"xmp-data": b"<x:xmpmeta/>", "jpeg-thumbnail-data": image.write_to_buffer(".jpg")}
    for name, content in fields.items():
        image.set_type(pyvips.GValue.blob_type, name, content)
    image.write_to_file(path := tmp_path / "a.jpg")
    assert fields["jpeg-thumbnail-data"] in path.read_bytes()
    copy = copy_of(path).read_bytes()
    assert [content in copy for content in fields.values()] == [True, False]


@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="%d"/>', b"<tiff:Orientation>%d</"])
def test_xmp_does_not_turn_the_picture_again(xmp, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(SCENE).save(path := tmp_path / "a.jpg", exif=exif, xmp=xmp % 6)
    assert Image.open(copy_of(path)).info["xmp"] == xmp % 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_resolution_is_kept(suffix, tmp_path):
    Image.fromarray(SCENE).save(path := tmp_path / f"a.{suffix}", dpi=(240, 240))
    np.testing.assert_allclose(np.float32(Image.open(copy_of(path)).info["dpi"]), 240, 1e-3)


def test_chroma_loses_no_resolution(tmp_path):
    Image.fromarray(SCENE).save(path := tmp_path / "a.jpg", subsampling="4:4:4")
    assert JpegImagePlugin.get_sampling(Image.open(copy_of(path))) == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_a_lossless_file_with_alpha_stays_so_under_any_name(format, tmp_path):
    path, stored = tmp_path / "a.jpg", np.dstack([SCENE, ALPHA])
    Image.fromarray(stored).save(path, format, lossless=True, exact=True)
    np.testing.assert_array_equal(photos.read(path).pixels, SCENE)
    with Image.open(copy_of(path)) as copy:
        assert copy.format == format
        np.testing.assert_array_equal(copy, stored)


def test_another_format_under_a_photographs_name_is_refused(tmp_path):
    Image.fromarray(SCENE).save(path := tmp_path / "a.jpg", "GIF")
    with pytest.raises(ValueError, match="its format is gif"):
        photos.read(path)


def test_a_palette_does_not_limit_the_result(tmp_path):
    Image.fromarray(SCENE).quantize(4).save(path := tmp_path / "a.png")
    photos.write(photos.read(path), SCENE, path)
    np.testing.assert_array_equal(Image.open(path), SCENE)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiled_tiff_in_every_orientation(orientation, tmp_path):
    stored = [SCENE, SCENE[:, ::-1], SCENE[::-1, ::-1], SCENE[::-1]][(orientation - 1) % 4]
    stored = stored.swapaxes(0, 1) if orientation > 4 else stored
    tag = (ExifTags.Base.Orientation, "H", 1, orientation)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, tile=(16, 16), extratags=[tag])
    for file in (path, copy_of(path)):
        np.testing.assert_array_equal(photos.read(file).pixels, SCENE)


GREY, UNIT = DEEP[..., [0, 0, 0]], SCENE / np.float32(255)
WITH_ALPHA = {"extrasamples": ["unassalpha"]}
TIFFS = {
    "16 bits": (DEEP, {}, DEEP),
    "planar": (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, DEEP),
    "white is zero": (~DEEP[..., 0], {"photometric": "miniswhite"}, GREY),
    "grey and alpha": (DEEP[..., :2], {"photometric": "minisblack", **WITH_ALPHA}, GREY),
    "floats": (UNIT, {"photometric": "rgb"}, UNIT),
    "floats above 1": (5 * UNIT - 1, {"photometric": "rgb"}, 5 * UNIT - 1),
    "floats and alpha": (UNIT[..., [0, 1, 2, 0]], {"photometric": "rgb", **WITH_ALPHA}, UNIT),
    "grey floats": (UNIT[..., 0], {}, UNIT[..., [0, 0, 0]]),
    "32-bit integers": (SCENE * np.uint32(0x01010101), {"photometric": "rgb"}, UNIT),
    "one pixel": (SCENE[:1, :1], {}, SCENE[:1, :1]),
    "one row": (SCENE[:1], {}, SCENE[:1]),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_tiffs_keep_every_bit(kind, tmp_path):
    stored, options, expected = TIFFS[kind]
    tifffile.imwrite(path := tmp_path / "a.tif", stored, **options)
    np.testing.assert_allclose(photos.read(path).pixels, expected, 1e-6, strict=True)
    copy = tifffile.imread(copy_of(path))
    stored = {"planar": DEEP, "white is zero": DEEP[..., 0]}.get(kind, stored)
    np.testing.assert_array_equal(copy, stored, strict=True)


def test_deep_png_and_avif(tmp_path):
    Image.fromarray(DEEP[..., 0]).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(photos.read(copy_of(path)).pixels, GREY)
    deep = pyvips.Image.new_from_array(DEEP, interpretation="rgb16")
    deep.write_to_file(path := tmp_path / "a.avif", bitdepth=10, Q=100)
    copy = photos.read(copy_of(path))
    assert copy.original.get("bits-per-sample") == 10 and colour_error(copy.pixels) < 2


@pytest.mark.parametrize("name", ["a.png[1].png", "ünï cödé.png", "\udcff.png", "is a png.jpg"])
def test_odd_names(name, tmp_path):
    Image.fromarray(SCENE).save(path := tmp_path / name, "PNG")
    photos.write(photo := photos.read(path), photo.pixels, path)
    np.testing.assert_array_equal(photo.pixels, SCENE)
    assert Image.open(path).size == (56, 40)


@pytest.mark.parametrize("suffix", photos.SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_file_that_is_cut_off_is_refused(suffix, share, tmp_path):
    Image.fromarray(SCENE).save(path := tmp_path / f"cut{suffix}", quality=95)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"cut{suffix} is not a readable"):
        photos.read(path)
