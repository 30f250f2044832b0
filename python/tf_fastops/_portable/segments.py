"""The fields of a `Segments`, the same as the native ops give."""

import tensorflow as tf

from .._convert import Size
from .._forms import FormsOfCalls
from .._portable_parts import checked_keys, int32, require
from .._scatter import calls


def _at_most(values: tf.Tensor, largest: Size) -> tf.Tensor:
    """How many of `values` are at most 0, 1, ... `largest`."""
    return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(values), values, largest + 1))


def group(index: tf.Tensor, count: Size, *, sorted: bool, validate: bool) -> tuple[tf.Tensor, ...]:
    count = int32(count)
    keys = checked_keys("index", index, count, validate)
    indices = tf.cast(tf.where(keys < count, keys, -1), tf.uint32)
    if sorted:
        in_front = tf.reduce_any(index[:1] < 0)
        keys = tf.where((index < 0) & in_front, -1, keys)
        if validate:
            keys = require(keys[1:] >= keys[:-1], "index is not sorted; use from_index", keys)
        order, ascending = tf.zeros([0], tf.int32), indices
    else:
        order = tf.argsort(keys, stable=True)
        ascending = tf.cast(tf.gather(keys, order), tf.uint32)
    offsets = _at_most(keys + 1, count + 1)[:-1]
    return indices, tf.cast(order, tf.uint32), ascending, tf.cast(offsets, tf.int64)


def expand_offsets(
    offsets: tf.Tensor, length: Size, *, cover: bool, validate: bool
) -> tuple[tf.Tensor, ...]:
    offsets, length = tf.cast(offsets, tf.int64), int32(length)
    if validate:
        rules = [tf.equal(offsets[:1], 0), offsets[1:] >= offsets[:-1]]
        if cover:
            rules.append(tf.equal(offsets[-1:], tf.cast(length, tf.int64)))
        complaint = "offsets must rise from 0 to the length of the data"
        offsets = require(tf.concat(rules, 0), complaint, offsets)
    if not cover:
        return offsets, tf.zeros([0], tf.uint32)
    starts = tf.clip_by_value(tf.cast(offsets, tf.int32), 0, length)
    return offsets, tf.cast(_at_most(starts, length)[:-1] - 1, tf.uint32)


FORMS: FormsOfCalls = {calls.group: group, calls.expand_offsets: expand_offsets}
