"""Images of any type as floats, and back. An integer type's full range means [0, 1]."""

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike

IMAGE_TYPES = (*FLOATS, tf.uint8, tf.uint16)


def image_of(name: str, value: TensorLike) -> tf.Tensor:
    return _convert.data(IMAGE_TYPES, **{name: value})[0]


def computed_type(*tensors: tf.Tensor) -> tf.DType:
    return tf.float64 if any(tensor.dtype == tf.float64 for tensor in tensors) else tf.float32


def to_unit(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    floats = tf.cast(image, dtype)
    return floats * (1 / image.dtype.max) if image.dtype.is_integer else floats


def from_unit(floats: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Integers are rounded to nearest and saturated. A NaN becomes 0."""
    if not dtype.is_integer:
        return tf.cast(floats, dtype)
    inside = tf.where(floats > 0, tf.minimum(floats, 1), tf.zeros([], floats.dtype))
    return tf.cast(tf.round(inside * float(dtype.max)), dtype)
