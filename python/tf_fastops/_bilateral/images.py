"""Images of any type as floats, and back. An integer type's full range means [0, 1]."""

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike

IMAGE_TYPES = (*FLOATS, tf.uint8, tf.uint16)
BT601_LUMA = (0.299, 0.587, 0.114)


def image_of(name: str, value: TensorLike) -> tf.Tensor:
    return _convert.data(IMAGE_TYPES, **{name: value})[0]


def unit_type(image: tf.Tensor) -> tf.DType:
    """The type in which an image is computed."""
    return tf.float64 if image.dtype is tf.float64 else tf.float32


def floats_for(image: tf.Tensor, name: str, value: TensorLike) -> tf.Tensor:
    """A grid, a table or weights, of any float type, in that in which `image` is computed."""
    dtype = unit_type(image)
    if isinstance(value, tf.Tensor) and value.dtype is dtype:
        return value
    # Beside a NumPy value, a list keeps its precision.
    precision = np.float64() if isinstance(value, list | tuple) else None
    return tf.cast(_convert.data(FLOATS, **{name: value}, precision=precision)[0], dtype)


def luma(image: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(image * tf.constant(BT601_LUMA, image.dtype), -1)


def is_finite(image: tf.Tensor) -> tf.Tensor:
    """[B, H, W, 1]: whether all of a pixel's channels are. LiteRT lacks the op of this name."""
    return tf.reduce_all(tf.abs(image) < tf.constant(np.inf, image.dtype), -1, keepdims=True)


def kept(where: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    return tf.where(where, image, tf.zeros([], image.dtype))


def to_unit(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    floats = tf.cast(image, dtype)
    return floats * (1 / image.dtype.max) if image.dtype.is_integer else floats


def from_unit(floats: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Integers are rounded to nearest and saturated. A NaN becomes 0."""
    if not dtype.is_integer:
        return tf.cast(floats, dtype)
    inside = tf.where(floats > 0, tf.minimum(floats, 1), tf.zeros([], floats.dtype))
    return tf.cast(tf.round(inside * float(dtype.max)), dtype)
