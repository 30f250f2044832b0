"""Gradients of the scatter ops. They are built from those ops, so they have gradients too."""

from typing import Any, NamedTuple

import tensorflow as tf

from .._convert import Size, length, widen
from .._gradients import Named, attributes, gradient_of, in_forward_pass
from . import calls
from .calls import Index

GROUPING = "order? keys? offsets?"


class Along(NamedTuple):
    """The segments of a forward op, which has checked them."""

    rows: Index
    segments: Size
    axis: int

    def reduce(self, src: tf.Tensor, reduce: str = "sum", **options: Any) -> tf.Tensor:
        return calls.reduce_segments(
            src, self.rows, self.segments, reduce=reduce, axis=self.axis, validate=False, **options
        )[0]

    def gather(self, values: tf.Tensor, arg: tf.Tensor | None = None) -> tf.Tensor:
        return calls.gather(values, self.rows, arg, axis=self.axis, validate=False)

    def is_member(self, per_segment: tf.Tensor, arg: tf.Tensor | None = None) -> tf.Tensor:
        return self.gather(tf.ones_like(per_segment), arg) > 0


def _words(pairs: tf.Tensor) -> tf.Tensor:
    """Ops return their counts and groupings as pairs of uint16."""
    # XLA cannot bitcast to a wider type if the shape is dynamic.
    return in_forward_pass(lambda halves: tf.bitcast(halves, tf.uint32), pairs)


def _grouped(op: tf.Operation, inputs: Named) -> Index:
    """The index with the grouping that the op was given, or else the one that it made."""
    if inputs["keys"] is not None:
        return Index(inputs["index"], inputs["order"], inputs["keys"])
    return Index(inputs["index"], _words(op.outputs[-2]), _words(op.outputs[-1]))


def per_element(grad: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    wide = widen(grad)
    return tf.cast(wide / tf.maximum(tf.cast(_words(count), wide.dtype), 1), grad.dtype)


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
        gradients["initial"] = outer * rest * product_of_zeros(zeros, zero_sum)
        outer *= tf.cast(initial, tf.float64)
    other_zeros = product_of_zeros(
        along.gather(zeros) - tf.cast(is_zero, x.dtype), along.gather(zero_sum) - zero
    )
    gradients["src"] = along.gather(outer * rest) / nonzero * other_zeros
    return {name: tf.cast(value, src.dtype) for name, value in gradients.items()}


def _deviation(op: tf.Operation, along: Along, src: tf.Tensor, grad: tf.Tensor) -> tf.Tensor:
    x, unbiased = widen(src), op.get_attr("unbiased")
    std = op.outputs[0] if x is src else along.reduce(x, "std", unbiased=unbiased)
    degrees = tf.cast(_words(op.outputs[2]), x.dtype) - int(unbiased)
    factor = along.gather(tf.math.divide_no_nan(widen(grad), std * degrees))
    centred = x - along.gather(along.reduce(x, "mean"))
    return tf.cast(tf.math.multiply_no_nan(centred, factor), src.dtype)


@gradient_of("FastopsScatter", f"src index num_segments initial? {GROUPING}")
def _scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    reduce, axis = attributes(op, "reduce", "axis").values()
    along = Along(_grouped(op, inputs), inputs["num_segments"], axis)
    src, initial = inputs["src"], inputs["initial"]
    arg, count = op.outputs[1:3]
    if reduce == "sum":
        return {"src": along.gather(grad), "initial": grad}
    if reduce == "mean":
        return {"src": along.gather(per_element(grad, count))}
    if reduce == "prod":
        return _product(along, src, initial, grad)
    if reduce == "std":
        return {"src": _deviation(op, along, src, grad)}
    if reduce == "logsumexp":
        weights = calls.softmax(widen(src), along.rows, along.segments, axis=axis, validate=False)
        return {"src": tf.cast(along.gather(widen(grad)) * weights, src.dtype)}
    to_initial = None if initial is None else tf.where(arg < 0, grad, 0)
    return {"src": along.gather(grad, arg), "initial": to_initial}


@gradient_of("FastopsScatterSoftmax", f"src index num_segments {GROUPING}")
def _softmax(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    along = Along(_grouped(op, inputs), inputs["num_segments"], op.get_attr("axis"))
    output, outer = widen(op.outputs[0]), widen(grad)
    if op.get_attr("log"):
        sums = along.reduce(outer)
        result = tf.where(along.is_member(sums), outer - tf.exp(output) * along.gather(sums), 0)
    else:
        result = tf.math.multiply_no_nan(outer - along.gather(along.reduce(output * outer)), output)
    return {"src": tf.cast(result, grad.dtype)}


@gradient_of("FastopsGather", f"values index arg? {GROUPING}")
def _gather(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    values, axis = inputs["values"], op.get_attr("axis")
    index = Index(inputs["index"], inputs["order"], inputs["keys"])
    along = Along(index, length("values", values, axis), axis)
    if inputs["arg"] is not None:
        grad = tf.where(along.is_member(values, inputs["arg"]), grad, 0)
    return {"values": along.reduce(grad)}


tf.no_gradient("FastopsSegments")
tf.no_gradient("FastopsExpandOffsets")
