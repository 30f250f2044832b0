"""Before and after pairs, made from scikit-image's photographs."""

import functools
import zlib

import numpy as np
import scipy.ndimage
import skimage.data
import tensorflow as tf

from ..photos import LUMA, to_unit
from .pairs import Pairs

_TRAINING_PHOTOS = ("astronaut", "coffee", "hubble_deep_field", "immunohistochemistry", "retina")
_HELD_OUT_PHOTOS = ("chelsea", "rocket", "stereo_motorcycle")
_CROPS_PER_PHOTO = 80


def _retouched(photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pair whose edit lifts dark regions, then adds saturation and contrast."""
    luma = (photo @ LUMA)[..., None]
    small = tf.image.resize(luma, (64, 64), "area").numpy()
    blurred = scipy.ndimage.gaussian_filter(small, (4, 4, 0), mode="mirror")
    surround = tf.image.resize(blurred, photo.shape[:2]).numpy()
    lifted = np.clip((luma + 1.3 * (photo - luma)) * np.sqrt(0.5 / (surround + 0.08)), 0, 1)
    return photo, 0.5 * lifted + 0.5 * lifted**2 * (3 - 2 * lifted)


@functools.cache
def _bundled(name: str) -> np.ndarray:
    pixels = getattr(skimage.data, name)()
    return to_unit(pixels[0] if isinstance(pixels, tuple) else pixels)


def _random_pair(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A crop with other colours and exposure: five photographs alone show too few of them."""
    photo, rng = _bundled(name), np.random.default_rng([seed, zlib.crc32(name.encode())])
    height, width = (int(size * rng.uniform(0.3, 1)) for size in photo.shape[:2])
    top, left = rng.integers(len(photo) - height + 1), rng.integers(photo.shape[1] - width + 1)
    crop = photo[top : top + height, left : left + width, rng.permutation(3)]
    grey = crop.mean(-1, keepdims=True)
    crop = (grey + rng.uniform(0.3, 1) * (crop - grey)) ** rng.uniform(0.6, 1.6)
    return _retouched(np.minimum(crop * rng.uniform(0.5, 1.2), 1))


def _whole_pair(name: str) -> tuple[np.ndarray, np.ndarray]:
    return _retouched(_bundled(name))


def from_scikit_image() -> tuple[Pairs, Pairs]:
    """Pairs to train on, and pairs of other photographs that are held out."""
    training: Pairs = {
        f"{name} {seed}": functools.partial(_random_pair, name, seed)
        for name in _TRAINING_PHOTOS
        for seed in range(_CROPS_PER_PHOTO)
    }
    return training, {name: functools.partial(_whole_pair, name) for name in _HELD_OUT_PHOTOS}
