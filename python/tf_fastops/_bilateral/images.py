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


def luma_weights(image: tf.Tensor) -> tf.Tensor:
    """Those of BT.601 for three channels, and 1 for one."""
    channels = _convert.length("image", image, 3)
    start = (3 - channels) // 2 * 3
    return tf.constant([*BT601_LUMA, 1], image.dtype)[start : start + channels]


def luma(image: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(image * luma_weights(image), -1)


def to_unit(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    floats = tf.cast(image, dtype)
    return floats * (1 / image.dtype.max) if image.dtype.is_integer else floats


def from_unit(floats: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Integers are rounded to nearest and saturated. A NaN becomes 0."""
    if not dtype.is_integer:
        return tf.cast(floats, dtype)
    inside = tf.where(floats > 0, tf.minimum(floats, 1), tf.zeros([], floats.dtype))
    return tf.cast(tf.round(inside * float(dtype.max)), dtype)
