"""The number of segments, where the caller may have left it out."""

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import Size, TensorLike
from .calls import Index


def segment_count(index: Index, num_segments: TensorLike) -> Size:
    if num_segments is not None:
        return _convert.size("num_segments", num_segments)
    if index.offsets is not None:
        return _convert.length("offsets", index.offsets, 0) - 1
    if not tf.executing_eagerly() and (known := tf.get_static_value(index.values)) is not None:
        return _convert.size("the largest index + 1", int(np.max(known, initial=-1)) + 1)
    largest = tf.cast(tf.reduce_max(index.values), tf.int64)
    return tf.clip_by_value(largest, -1, tf.int64.max - 1) + 1
