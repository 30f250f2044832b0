"""The number of segments, where the caller may have left it out."""

import math

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import Size, TensorLike
from .index import Index
from .recompiling import warn_if_counted_under_xla

# Up to this many entries, NumPy finds the largest sooner than an op can be started.
_FEW = 4096


def segment_count(index: Index, num_segments: TensorLike) -> Size:
    if type(num_segments) is int and 0 <= num_segments <= _convert.INT64_MAX:
        return num_segments
    if num_segments is not None:
        return _convert.size("num_segments", num_segments)
    if index.grouping is not None:
        return _convert.length("offsets", index.grouping[2], 0) - 1
    if (known := _known_entries(index.values)) is not None:
        return _convert.size("the largest index + 1", int(known.max(initial=-1)) + 1)
    warn_if_counted_under_xla(index.values)
    largest = tf.cast(tf.reduce_max(index.values), tf.int64)
    # TensorFlow's NumPy behaviour would take a Python number for an int32.
    return tf.clip_by_value(largest, np.int64(-1), np.int64(_convert.INT64_MAX - 1)) + 1


def _known_entries(index: tf.Tensor) -> np.ndarray | None:
    """Entries that include the largest, if that can be known now."""
    if not tf.executing_eagerly():
        return tf.get_static_value(index)
    return (index if math.prod(index.shape.as_list()) <= _FEW else tf.reduce_max(index)).numpy()
