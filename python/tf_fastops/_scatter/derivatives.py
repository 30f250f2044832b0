"""The gradients of the reductions. They are built from the ops, so they have gradients too."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._convert import Size, widen
from .._node import Named, Node, in_forward_pass
from . import gather, scatter, scatter_softmax
from .index import Index

_times = tf.math.multiply_no_nan  # 0 wherever its second factor is, whatever the first


class Along(NamedTuple):
    """The ops, along the index of a forward op."""

    rows: Index
    segments: Size
    axis: int

    def reduce(self, src: tf.Tensor, reduce: str = "sum", **options: Any) -> tf.Tensor:
        options |= {"reduce": reduce, "axis": self.axis}
        return scatter.Scatter.native(src, None, self.rows, self.segments, **options)

    def gather(self, values: tf.Tensor, **kept: tf.Tensor) -> tf.Tensor:
        return gather.Gather.native(values, self.rows, axis=self.axis, **kept)

    def is_member(self, per_segment: tf.Tensor) -> tf.Tensor:
        return self.gather(tf.ones_like(per_segment)) > 0


def words(pairs: tf.Tensor) -> tf.Tensor:
    """Ops return the 32-bit words that they keep as pairs of uint16."""
    # XLA cannot bitcast to a wider type if the shape is dynamic.
    return in_forward_pass(lambda halves: tf.bitcast(halves, tf.uint32), pairs)


def _product(along: Along, src: tf.Tensor, initial: tf.Tensor | None, grad: tf.Tensor) -> Named:
    """The product of the others, with zeros kept apart so that nothing is divided by them."""
    # In float64, since a product may leave the range while the products of the others do not.
    x, outer = tf.cast(src, tf.float64), tf.cast(grad, tf.float64)
    is_zero = tf.equal(x, 0)
    nonzero = tf.where(is_zero | ~along.is_member(grad), tf.ones_like(x), x)
    zero = tf.where(is_zero, x, 0)  # worth 0, but second derivatives flow through it
    rest, zeros = along.reduce(nonzero, "prod"), along.reduce(tf.cast(is_zero, x.dtype))
    zero_sum = along.reduce(zero)

    def product_of_zeros(count: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.equal(count, 1), total, tf.cast(tf.equal(count, 0), x.dtype))

    gradients = {}
    if initial is not None:
        gradients["initial"] = _times(_times(rest, outer), product_of_zeros(zeros, zero_sum))
        outer *= tf.cast(initial, tf.float64)
    other_zeros = product_of_zeros(
        along.gather(zeros) - tf.cast(is_zero, x.dtype), along.gather(zero_sum) - zero
    )
    gradients["src"] = _times(along.gather(_times(rest, outer)) / nonzero, other_zeros)
    return {name: tf.cast(value, src.dtype) for name, value in gradients.items()}


def _deviation(along: Along, node: Node, counts: tf.Tensor, grad: tf.Tensor) -> tf.Tensor:
    src, unbiased = node.inputs["src"], node.attribute("unbiased")
    x = widen(src)
    std = node.outputs[0] if x is src else along.reduce(x, "std", unbiased=unbiased)
    degrees = tf.cast(words(counts), x.dtype) - int(unbiased)
    # Twice, since the rounding of a large mean can be much of a small deviation.
    centred = x - along.gather(along.reduce(x, "mean"))
    centred -= along.gather(along.reduce(centred, "mean"))
    # Gathered apart: on a GPU, XLA cannot broadcast the degrees here in the gradient of a `cond`.
    factor = tf.math.divide_no_nan(along.gather(widen(grad)), along.gather(degrees))
    return tf.cast(_times(tf.math.divide_no_nan(centred, along.gather(std)), factor), src.dtype)


def of_reduction(along: Along, node: Node, kept: Any, grad: tf.Tensor) -> Named:
    reduce, src, initial = node.attribute("reduce"), node.inputs["src"], node.inputs["initial"]
    if reduce == "sum":
        return {"src": along.gather(grad), "initial": grad}
    if reduce == "mean":
        return {"src": along.gather(grad, counts=kept)}
    if reduce == "prod":
        return _product(along, src, initial, grad)
    if reduce == "std":
        return {"src": _deviation(along, node, kept, grad)}
    if reduce == "logsumexp":
        weights = scatter_softmax.ScatterSoftmax.native(widen(src), *along)
        return {"src": tf.cast(_times(weights, along.gather(widen(grad))), src.dtype)}
    gradients = {"src": along.gather(grad, winners=kept)}
    if initial is not None:
        no_row_won = tf.equal(tf.cast(words(kept), tf.int64), np.int64(2**32 - 1))
        gradients["initial"] = tf.where(no_row_won, grad, 0)
    return gradients
