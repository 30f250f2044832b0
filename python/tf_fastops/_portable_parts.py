"""What the portable forms share. They compute positions in int32, as LiteRT's kernels need."""

import re

import tensorflow as tf

from ._convert import Size, length

UNFOLDABLE = "fastops_unfoldable"


def sizes(tensor: tf.Tensor) -> list[Size]:
    return [length("a tensor", tensor, axis) for axis in range(tensor.shape.rank)]


def int32(size: Size) -> Size:
    return tf.cast(size, tf.int32) if tf.is_tensor(size) else size


def unfoldable(tensor: tf.Tensor) -> tf.Tensor:
    """The same, but no constant: a converter would store what is computed from one, however large.

    No converter folds a random number, and this one is always cut to 0.
    """
    if tf.executing_eagerly():
        return tensor
    drawn = tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=1, seed2=1, name=UNFOLDABLE)
    return tf.gather(tensor[None], tf.cast(drawn, tf.int32))[0]


def require(holds: tf.Tensor, complaint: str, value: tf.Tensor) -> tf.Tensor:
    """`value`, once `holds` is true everywhere. Only XLA drops the check."""
    faults = tf.reduce_sum(tf.cast(tf.logical_not(holds), tf.int32))
    with tf.control_dependencies([tf.debugging.Assert(tf.equal(faults, 0), [complaint])]):
        # LiteRT and ONNX have no Assert, but both refuse a look-up that is out of range.
        # ONNX Runtime's message names the node.
        zero = tf.gather(tf.zeros([1], tf.int32), faults, name=re.sub(r"\W+", "_", complaint))
    return value + tf.cast(zero, value.dtype)


def checked_keys(name: str, index: tf.Tensor, count: Size, validate: bool) -> tf.Tensor:
    """An index as int32, with all padding sent to one more segment, numbered `count`."""
    if index.dtype == tf.uint32:
        index = tf.cast(index, tf.int32)  # the padding of a Segments becomes -1
    limit = tf.cast(count, index.dtype)
    if validate:
        complaint = f"{name} has an entry that is too large; it must be below the segment count"
        index = require(index < limit, complaint, index)
    return tf.cast(tf.where((index >= 0) & (index < limit), index, limit), tf.int32)
