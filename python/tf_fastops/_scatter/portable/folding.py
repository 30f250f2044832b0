"""Folds long segments in steps, since a running sum of many floats drifts."""

from typing import NamedTuple

import tensorflow as tf

from ..._convert import Size

_FAN_IN = 64  # about this many values are folded in a row
_MOST_STEPS = 3  # before the last: enough for 64**4 elements
# A prime whose square fits in int32, and its golden section.
_MODULUS, _STRIDE = 46337, 28637


class Step(NamedTuple):
    """The arguments of an unsorted segment op."""

    keys: tf.Tensor
    segments: Size


def plan(keys: tf.Tensor, length: Size, count: Size, longest: Size) -> list[Step]:
    """Steps that together fold `length` elements into `count` segments of at most `longest`."""
    steps = []
    for done in range(_MOST_STEPS):
        if isinstance(longest, int) and longest <= 2 * _FAN_IN ** (done + 1):
            break
        buckets = count + length // _FAN_IN
        step, keys = _into_buckets(keys, length, count, buckets)
        steps.append(step)
        length = buckets
    return [*steps, Step(keys, count)]


def _into_buckets(
    keys: tf.Tensor, length: Size, count: Size, buckets: Size
) -> tuple[Step, tf.Tensor]:
    """Gives each segment a run of buckets. Also returns the segment of each bucket.

    Buckets that are left over stay empty, and go to the last segment.
    """
    shares = tf.math.unsorted_segment_sum(tf.ones_like(keys), keys, count) // _FAN_IN + 1
    ends = tf.cumsum(shares)
    # Positions are scrambled, or a periodic index could fill one bucket alone.
    scrambled = tf.range(length) % _MODULUS * _STRIDE % _MODULUS
    chosen = tf.gather(ends - 1, keys) - scrambled % tf.gather(shares, keys)
    passed = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, buckets + 1))
    return Step(chosen, buckets), tf.minimum(passed[:-1], count - 1)
