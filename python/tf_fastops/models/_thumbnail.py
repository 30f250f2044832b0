"""Resizes by area, from ops that XLA, LiteRT and ONNX all have: `ResizeArea` is not one."""

import tensorflow as tf

from .._bilateral.images import to_unit
from .._convert import Size, length

SIDE = 256
# A longer side is sampled at this many evenly spaced pixels first, so the cost has a bound.
_MOST_SAMPLES = 4 * SIDE


def _sampled(image: tf.Tensor, axis: int) -> tf.Tensor:
    size = length("image", image, axis)
    if isinstance(size, int) and size <= _MOST_SAMPLES:
        return image
    count = tf.minimum(size, _MOST_SAMPLES)
    centres = tf.cast(tf.range(count), tf.float32) + 0.5
    step = tf.cast(size, tf.float32) / tf.cast(count, tf.float32)
    return tf.gather(image, tf.cast(centres * step, tf.int32), axis=axis)


def _shares(size: Size, dtype: tf.DType) -> tf.Tensor:
    """[SIDE, size]: how much of each cell of the thumbnail each pixel covers."""
    edges = tf.cast(tf.range(size + 1), dtype) * (SIDE / tf.cast(size, dtype))
    covered = tf.clip_by_value(edges - tf.range(SIDE, dtype=dtype)[:, None], 0, 1)
    return covered[:, 1:] - covered[:, :-1]


def thumbnail_of(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """[B, SIDE, SIDE, 3] as floats, from [B, H, W, 3]."""
    x = to_unit(_sampled(_sampled(image, 1), 2), dtype)
    for _ in range(2):  # shrink the rows, then make the columns the rows
        rows, columns = length("image", x, 1), length("image", x, 2)
        shrunk = _shares(rows, dtype)[None] @ tf.reshape(x, [-1, rows, columns * 3])
        x = tf.transpose(tf.reshape(shrunk, [-1, SIDE, columns, 3]), [0, 2, 1, 3])
    return x
