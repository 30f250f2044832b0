"""What the ops by one index share."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._convert import Size
from .._node import Node
from .index import Index, index_of
from .sharing import keep_receipt, shared, width_of


def call_sharing(
    call: Callable[[Index, int], Any],
    index: Index,
    count: Callable[[], Size],
    data: tf.Tensor,
    axis: int,
    reduces: bool = True,
) -> Any:
    """`call(index, how many receipts to ask for)` runs an op, whose last output is the receipt."""
    if tf.executing_eagerly():
        return call(index, 0)
    segments = count()
    index, asks = shared(index, segments, "index", width_of(data, axis), reduces)
    outputs = call(index, int(asks))
    keep_receipt(index, segments, outputs[-1])
    return outputs


def over_batch(
    node: Node, stacked: set[str], data: set[str], call: Callable[[Index, int], tf.Tensor]
) -> list[tf.Tensor] | None:
    """A `vectorized_map` rule: a batch of data is one more axis that a vector index is broadcast
    along. `call(index, axis)` gives the only output that the node may have, beside a receipt."""
    index, axis = index_of(node)._replace(receipt=None), node.attribute("axis")
    receipt = node.output("new_receipt")
    has_side_outputs = len(node.outputs) > 1 + (receipt is not None)
    if stacked - {"receipt"} != data or index.values.shape.rank != 1 or has_side_outputs:
        return None
    output = call(index, axis if axis < 0 else axis + 1)
    if receipt is None:
        return [output]
    count = 2**31 - 1 if receipt.shape[0] is None else receipt.shape[0]  # the first excuses nothing
    return [output, tf.zeros([tf.shape(output)[0], count, 0], receipt.dtype)]
