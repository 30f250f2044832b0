"""Which grid each item of a batch reads, and `vectorized_map` as one longer batch."""

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from .._node import Node


def bank_index(grids: tf.Tensor, image: tf.Tensor) -> tf.Tensor | None:
    """A `grid_index` that gives each image its own grid or the only one; None if none is needed."""
    if grids.shape[:1].is_fully_defined() and grids.shape[:1] == image.shape[:1]:
        return None
    batch, count = tf.shape(image)[0], tf.shape(grids)[0]
    # Not a product: LiteRT's converter folds one with 0 into a constant of the wrong shape.
    last = tf.where(tf.equal(count, 1), 0, batch)
    return tf.cast(tf.minimum(tf.range(batch), last), tf.int64)


def as_one_batch(
    op: Callable[..., Any], node: Node, stacked: set[str], shared: Collection[str] = ()
) -> list[tf.Tensor] | None:
    """`op(**inputs)`, with the stack joined to the batch axis, which the `shared` inputs lack."""
    if not stacked.isdisjoint(shared):
        return None
    inputs = dict(node.inputs)
    count = tf.shape(inputs[min(stacked)])[0]
    for name in (name for name in node.present if name not in shared):
        shape = tf.shape(inputs[name])[int(name in stacked) :]
        whole = tf.broadcast_to(inputs[name], tf.concat([[count], shape], 0))
        inputs[name] = tf.reshape(whole, tf.concat([[count * shape[0]], shape[1:]], 0))
    output = op(**inputs)
    return [tf.reshape(output, tf.concat([[count, shape[0]], tf.shape(output)[1:]], 0))]
