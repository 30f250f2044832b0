"""A file comes back whole, or is refused by name."""

import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from integration.test_photos import ALPHA, DEEP, SCENE, copy_of, photos, pyvips, tifffile

PICTURE = Image.fromarray(SCENE)
MOTION = (
    b'<x:xmpmeta xmlns:x="x"><a xmlns:Camera="c" xmlns:Container="d" Camera:MotionPhoto="1" '
    b'title="mine"><Container:Directory/></a></x:xmpmeta>'
)


def by_pillow(format, picture=PICTURE, after=b"", **options):
    def save(path):
        picture.save(path, format, **options)
        path.write_bytes(path.read_bytes() + after)

    return save


def png_with(name, content):
    (chunks := PngImagePlugin.PngInfo()).add(name, content)
    return by_pillow("PNG", pnginfo=chunks)


def exif_with(tags):
    (exif := Image.Exif()).update(tags)
    return exif


def segment(marker, payload):
    return struct.pack(">BBH", 255, marker, len(payload) + 2) + payload


def tiff_of(*pages):
    def save(path):
        with tifffile.TiffWriter(path) as file:
            for pixels, options in pages:
                file.write(pixels, **{"photometric": "rgb", "metadata": None} | options)

    return save


def with_channels(*kinds):
    pixels = np.dstack([SCENE, ALPHA, ~ALPHA][: 1 + len(kinds)])
    return tiff_of((pixels, {"extrasamples": kinds, "planarconfig": "contig"}))


MISREAD = {
    "gAMA": png_with(b"gAMA", struct.pack(">I", 100_000)),
    "cHRM": png_with(
        b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
    ),
    "H.273's 1/8": png_with(b"cICP", bytes([1, 8, 0, 1])),
    "YCbCr": tiff_of((SCENE, {"photometric": "ycbcr", "subsampling": (1, 1)})),
    "pages differ": tiff_of((SCENE[::4, ::4], {}), (SCENE, {})),
}
INCOMPLETE = {
    "tag Rating": by_pillow("JPEG", exif=exif_with({ExifTags.Base.Rating: 4})),
    "segment APP11": by_pillow("JPEG", extra=segment(0xEB, b"JP")),
    "video": by_pillow("JPEG", after=b"ftypmp42", xmp=MOTION),
    "data after": by_pillow("JPEG", after=b"SEFT"),
    "gain map or second picture": by_pillow(
        "MPO", save_all=True, append_images=[Image.fromarray(~SCENE)]
    ),
    "further frames": by_pillow("PNG", save_all=True, append_images=[Image.fromarray(~SCENE)]),
    "text Author": png_with(b"tEXt", "Author\0José".encode("latin-1")),
    "chunk miNe": png_with(b"miNe", b"x"),
    "tag Copyright": by_pillow("TIFF", tiffinfo={ExifTags.Base.Copyright: "me"}),
    "tag GPS": by_pillow("TIFF", exif=exif_with({ExifTags.IFD.GPSInfo: {1: "N"}}).tobytes()),
    "extra channels": with_channels("unspecified"),
    "greyscale": by_pillow("AVIF", PICTURE.convert("L"), subsampling="4:0:0"),
}


@pytest.mark.parametrize("cause", MISREAD)
def test_what_would_be_misread_is_refused(cause, tmp_path):
    MISREAD[cause](path := tmp_path / "mine")
    with pytest.raises(ValueError, match=f"mine is not a readable .*{cause}"):
        photos.read(path)


@pytest.mark.parametrize("part", INCOMPLETE)
def test_what_would_be_lost_is_named(part, tmp_path):
    INCOMPLETE[part](path := tmp_path / "mine")
    with pytest.raises(ValueError, match=f"mine would lose its .*{part}"):
        copy_of(path)
    assert list(tmp_path.iterdir()) == [path]
    copy = photos.read(copy_of(path, allow_loss=True))
    assert (
        copy.original.bands == 3
        and np.abs(copy.pixels / 255 - photos.read(path).pixels / 255).mean() < 0.02
    )


def test_a_comment_and_extended_xmp_are_kept(tmp_path):
    more = b"http://ns.adobe.com/xmp/extension/\0mine"
    PICTURE.save(path := tmp_path / "a.jpg", comment="mine", extra=segment(0xE1, more))
    with Image.open(copy_of(path)) as copy:
        assert {("COM", b"mine"), ("APP1", more)} < set(copy.applist)
        assert np.abs(np.asarray(copy, int) - Image.open(path)).mean() < 3


def test_xmp_claims_no_video_that_is_gone(tmp_path):
    INCOMPLETE["video"](path := tmp_path / "a.jpg")
    xmp = Image.open(copy_of(path, allow_loss=True)).info["xmp"]
    assert b"mine" in xmp and b"MotionPhoto" not in xmp and b"Directory" not in xmp


def test_a_mask_is_not_taken_for_alpha(tmp_path):
    with_channels("unspecified", "unassalpha")(path := tmp_path / "a.tif")
    copy = tifffile.imread(copy_of(path, allow_loss=True))
    np.testing.assert_array_equal(copy, np.dstack([SCENE, ~ALPHA]))


def test_premultiplied_alpha_stays_so(tmp_path):
    stored = np.dstack([np.uint8(SCENE * (ALPHA[..., None] / 255)), ALPHA])
    tifffile.imwrite(path := tmp_path / "a.tif", stored, extrasamples=["assocalpha"])
    with tifffile.TiffFile(copy_of(path)) as copy:
        assert copy.pages[0].extrasamples == (1,)
        assert np.abs(copy.asarray().astype(int) - stored).max() <= 1


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
def test_grey_stays_grey(format, tmp_path):
    PICTURE.convert("L").save(path := tmp_path / "a", format)
    with Image.open(copy_of(path, lambda x: ~x)) as copy:
        assert copy.mode == "L" and np.abs(255.0 - np.asarray(copy) - Image.open(path)).mean() < 2


def test_a_lossless_avif_stays_so(tmp_path):
    image = pyvips.Image.new_from_array(SCENE, interpretation="srgb")
    image.write_to_file(path := tmp_path / "a.avif", lossless=True, effort=0)
    np.testing.assert_array_equal(photos.read(copy_of(path)).pixels, SCENE)


def test_a_gain_map_is_kept(tmp_path):
    light = pyvips.Image.new_from_array(SCENE / np.float32(100), interpretation="scrgb")
    light.uhdrsave(path := tmp_path / "a.jpg")
    before, after = (pyvips.Image.new_from_file(file) for file in (path, copy_of(path)))
    assert after.get("gainmap-max-content-boost") == pytest.approx(
        before.get("gainmap-max-content-boost")
    )
    assert (after.uhdr2scRGB() - before.uhdr2scRGB()).abs().avg() < 0.05


@pytest.mark.parametrize("format", ["TIFF", "WEBP"])
def test_pages_and_frames_are_kept(format, tmp_path):
    options = {
        "save_all": True,
        "append_images": [Image.fromarray(~SCENE)],
        "lossless": True,
        "duration": [50, 70],
    }
    PICTURE.save(path := tmp_path / "a", format, **options)
    with Image.open(copy_of(path)) as copy:
        copy.seek(1)
        np.testing.assert_array_equal(copy.convert("RGB"), ~SCENE)
        assert copy.n_frames == 2 and copy.info.get("duration", 70) == 70


@pytest.mark.parametrize("order", [1, -1])
def test_a_tiffs_preview_is_passed_over(order, tmp_path):
    tiff_of(*[(SCENE[::4, ::4], {"subfiletype": 1}), (DEEP, {})][::order])(
        path := tmp_path / "a.tif"
    )
    with tifffile.TiffFile(copy_of(path)) as copy:
        assert len(copy.pages) == 1
        np.testing.assert_array_equal(copy.asarray(), DEEP)


def test_photoshops_preview_is_dropped_and_its_captions_are_kept(tmp_path):
    resources = [(0x040C, b"old picture"), (0x0404, b"\x1c\x02\x78\0\x05mine!")]
    block = b"".join(
        struct.pack(">4sH2xI", b"8BIM", n, len(r)) + r + bytes(len(r) % 2) for n, r in resources
    )
    PICTURE.save(path := tmp_path / "a.jpg", extra=segment(0xED, b"Photoshop 3.0\0" + block))
    assert Image.open(copy_of(path)).info["photoshop"] == dict(resources[1:])


def test_plain_text_and_the_gamma_of_srgb_are_no_obstacle(tmp_path):
    (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 45455))
    chunks.add_text("Author", "Jo")
    chunks.add_itxt("XML:com.adobe.xmp", "<x/>")
    PICTURE.save(path := tmp_path / "a.png", pnginfo=chunks)
    assert Image.open(copy_of(path)).text == {"Author": "Jo", "XML:com.adobe.xmp": "<x/>"}


@pytest.mark.slow
def test_large_strips_and_tags(tmp_path):
    stored, layers = (
        np.random.default_rng(0).integers(0, 256, (3000, 4000, 3), np.uint16),
        bytes(60_000_000),
    )
    options = {"compression": "zlib", "compressionargs": {"level": 0}, "rowsperstrip": 3000}
    tag = (37724, 7, len(layers), layers, False)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, extratags=[tag], **options)
    np.testing.assert_array_equal(photos.read(path).pixels, stored)
