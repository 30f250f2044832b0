"""Colour spaces, to sRGB and back. Nothing is clipped: a colour outside sRGB leaves [0, 1]."""

import dataclasses
import functools
import io

import numpy as np
import pyvips
from PIL import ImageCms

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # BT.601
_D50 = np.array([0.9642, 1, 0.8249])
_NODES = np.arange(0, 65536, 51) / 65535  # of a curve; each level of 8 or 16 bits is near one


def to_unit(pixels: np.ndarray) -> np.ndarray:
    """As float32, in which white is 1."""
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    return pixels.astype(np.float32) / np.float32(white)


def from_unit(floats: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return floats.astype(dtype)
    levels = np.iinfo(dtype)
    scaled = floats * (np.float64 if levels.bits > 16 else np.float32)(levels.max)
    return np.clip(np.rint(scaled), levels.min, levels.max).astype(dtype)


def _encoded(light: np.ndarray) -> np.ndarray:
    size = np.abs(light)
    curved = np.copysign(1.055 * size ** (1 / 2.4) - 0.055, light)
    return np.where(size <= 0.0031308, 12.92 * light, curved)


def _decoded(srgb: np.ndarray) -> np.ndarray:
    size = np.abs(srgb)
    return np.where(
        size <= 0.04045, srgb / 12.92, np.copysign(((size + 0.055) / 1.055) ** 2.4, srgb)
    )


def _colorants(profile: ImageCms.core.CmsProfile) -> np.ndarray:
    """Rows of red, green and blue, in XYZ."""
    return np.array([getattr(profile, f"{name}_colorant")[0] for name in ("red", "green", "blue")])


_XYZ_TO_SRGB = np.linalg.inv(_colorants(ImageCms.createProfile("sRGB")))


def as_rgb(samples: np.ndarray) -> np.ndarray:
    return np.broadcast_to(samples, (*samples.shape[:-1], 3))


class Space:
    """sRGB, or its grey. Samples are [..., 3] or [..., 1], of any type, as a file has them."""

    def to_srgb(self, samples: np.ndarray) -> np.ndarray:
        return as_rgb(to_unit(samples))

    def from_srgb(self, srgb: np.ndarray, like: np.ndarray) -> np.ndarray:
        return from_unit((srgb @ LUMA)[..., None] if like.shape[-1] == 1 else srgb, like.dtype)


SRGB = Space()


@dataclasses.dataclass(frozen=True)
class MatrixSpace(Space):
    """A curve from samples to light, and a matrix from that light to sRGB's."""

    light: np.ndarray  # at each of _NODES
    matrix: np.ndarray

    @functools.cached_property
    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        """It rises everywhere, and for floats goes on as a power above white and below black."""
        light = np.maximum.accumulate(self.light - self.light[0]) + 1e-6 * _NODES
        above, middle = np.geomspace(1, 1e6, 2000)[1:], len(_NODES) * 3 // 4
        power = np.log(light[middle] / light[-1]) / np.log(_NODES[middle])
        samples, light = np.r_[_NODES, above], np.r_[light / light[-1], above**power]
        return np.r_[-samples[:0:-1], samples], np.r_[-light[:0:-1], light]

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The light of each 16-bit level, and the level at even steps of the light's root."""
        steps = np.linspace(0, 1, 65536), np.linspace(0, 1, 2**18) ** 2
        return np.interp(steps[0], *self._curve).astype("f4"), np.interp(
            steps[1], *self._curve[::-1]
        ).astype("f4")

    def to_srgb(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype in (np.uint8, np.uint16):  # a search would take five times as long
            light = self._tables[0][:: 65535 // np.iinfo(samples.dtype).max].take(samples)
        else:
            light = np.interp(to_unit(samples), *self._curve).astype(np.float32)
        return _encoded(as_rgb(light) @ np.float32(self.matrix))

    def from_srgb(self, srgb: np.ndarray, like: np.ndarray) -> np.ndarray:
        grey = like.shape[-1] == 1
        light = _decoded((srgb @ LUMA)[..., None] if grey else srgb)
        light = light if grey else light @ np.float32(np.linalg.inv(self.matrix))
        if like.dtype not in (np.uint8, np.uint16):
            return from_unit(np.interp(light, *self._curve[::-1]), like.dtype)
        levels = self._tables[1]
        at = np.sqrt(light.clip(0, 1)) * (len(levels) - 1) + 0.5
        return from_unit(levels.take(at.astype(np.intp), mode="clip"), like.dtype)


ADOBE_RGB = MatrixSpace(
    _NODES ** (563 / 256), np.array([[1.39836, 0, 0], [-0.39836, 1, -0.04293], [0, 0, 1.04293]])
)


def _cubed(f: np.ndarray) -> np.ndarray:
    return np.where(f > 6 / 29, f**3, (f - 4 / 29) * (108 / 841))


class Lab(Space):
    """As a TIFF has it, under D50. L of 100 is 1, as are a and b of 128."""

    _TO_ROOTS = np.array([[100 / 116] * 3, [128 / 500, 0, 0], [0, 0, -128 / 200]])
    _TO_LIGHT = _D50[:, None] * _XYZ_TO_SRGB

    def to_srgb(self, samples: np.ndarray) -> np.ndarray:
        return _encoded(_cubed(to_unit(samples) @ self._TO_ROOTS + 4 / 29) @ self._TO_LIGHT)

    def from_srgb(self, srgb: np.ndarray, like: np.ndarray) -> np.ndarray:
        xyz = _decoded(srgb) @ np.linalg.inv(self._TO_LIGHT)
        roots = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz) - 4 / 29, xyz * (841 / 108))
        return from_unit(roots @ np.linalg.inv(self._TO_ROOTS), like.dtype)


def converted(image: pyvips.Image, depth: int) -> np.ndarray:
    """To sRGB, clipped, by any profile. Without the compensation, a print's black would be grey."""
    options = {"embedded": True, "black_point_compensation": True, "depth": depth}
    return image.icc_transform("srgb", **options).numpy().reshape(image.height, image.width, 3)


@functools.lru_cache(16)
def space_of(profile: bytes, bands: int) -> Space | None:
    """None unless one curve and a matrix do what the ICC profile does.

    libvips's own conversions either clip, or lose a hundred levels of 16 bits on the way back.
    """

    def tagged(samples: np.ndarray) -> pyvips.Image:
        kind = "rgb16" if bands == 3 else "grey16"
        image = pyvips.Image.new_from_array(
            from_unit(samples, np.dtype("u2"))[None], interpretation=kind
        )
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
        return image

    parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    if parsed.xcolor_space.strip() != ("RGB" if bands == 3 else "GRAY"):
        raise ValueError(
            f"it has {bands} channels of colour, but a profile for {parsed.xcolor_space.strip()}"
        )
    probes = np.random.default_rng(0).random((500, bands)) ** 1.5
    wanted = to_unit(converted(tagged(probes), 16)[0])
    if np.abs(SRGB.to_srgb(probes) - wanted).max() < 0.75 / 255:
        return SRGB
    if bands == 3 and not parsed.is_matrix_shaper:
        return None
    lab = tagged(_NODES[:, None].repeat(bands, 1)).icc_import(embedded=True).numpy().reshape(-1, 3)
    matrix = _colorants(parsed) @ _XYZ_TO_SRGB if bands == 3 else np.eye(3)
    space = MatrixSpace(_cubed((lab[:, 0].astype(np.float64) + 16) / 116), matrix)
    return space if np.abs(space.to_srgb(probes).clip(0, 1) - wanted).mean() < 1 / 255 else None
