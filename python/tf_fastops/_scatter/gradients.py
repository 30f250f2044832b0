"""Gradients of the scatter ops. They are built from those ops, so they have gradients too."""

from typing import Any

import tensorflow as tf

from .._convert import length, size, widen
from .._gradients import Named, attributes, gradient_of
from . import calls
from .along import GROUPING, Along, checks_again, index_of, per_element, words

_times = tf.math.multiply_no_nan  # 0 wherever its second factor is, whatever the first


def _along(op: tf.Operation, inputs: Named) -> Along:
    axis = op.get_attr("axis")
    if "num_segments" in inputs:
        segments = size("num_segments", inputs["num_segments"])
    else:
        segments = length("values", inputs["values"], axis)
    return Along(index_of(inputs, "index", op.get_attr("shared")), segments, axis, checks_again(op))


def _side_outputs(op: tf.Operation, along: Along, inputs: Named) -> tuple[tf.Tensor, tf.Tensor]:
    """The arg and the count. An op that no tape watched has left them out."""
    if op.get_attr("with_side_outputs"):
        return op.outputs[1], op.outputs[2]
    options: Named = attributes(op, "reduce", "axis") | {"validate": along.validate}
    again = calls.scatter_op(
        inputs["src"], along.rows, along.segments, inputs["initial"], **options
    )
    return again.arg, again.count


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


def _deviation(op: tf.Operation, along: Along, inputs: Named, grad: tf.Tensor) -> tf.Tensor:
    src, unbiased = inputs["src"], op.get_attr("unbiased")
    x = widen(src)
    std = op.outputs[0] if x is src else along.reduce(x, "std", unbiased=unbiased)
    degrees = tf.cast(words(_side_outputs(op, along, inputs)[1]), x.dtype) - int(unbiased)
    # Twice, since the rounding of a large mean can be much of a small deviation.
    centred = x - along.gather(along.reduce(x, "mean"))
    centred -= along.gather(along.reduce(centred, "mean"))
    # Gathered apart: on a GPU, XLA cannot broadcast the degrees here in the gradient of a `cond`.
    factor = tf.math.divide_no_nan(along.gather(widen(grad)), along.gather(degrees))
    return tf.cast(_times(tf.math.divide_no_nan(centred, along.gather(std)), factor), src.dtype)


@gradient_of("FastopsScatter", f"src index num_segments initial? {GROUPING}")
def _scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    reduce, along = attributes(op, "reduce")["reduce"], _along(op, inputs)
    src, initial = inputs["src"], inputs["initial"]
    if reduce == "sum":
        return {"src": along.gather(grad), "initial": grad}
    if reduce == "mean":
        shares = per_element(grad, _side_outputs(op, along, inputs)[1])
        return {"src": along.gather(tf.cast(shares, grad.dtype))}
    if reduce == "prod":
        return _product(along, src, initial, grad)
    if reduce == "std":
        return {"src": _deviation(op, along, inputs, grad)}
    if reduce == "logsumexp":
        weights = calls.softmax(
            widen(src), along.rows, along.segments, axis=along.axis, validate=along.validate
        )
        return {"src": tf.cast(_times(weights, along.gather(widen(grad))), src.dtype)}
    arg = _side_outputs(op, along, inputs)[0]
    to_initial = None if initial is None else tf.where(arg < 0, grad, 0)
    return {"src": along.gather(grad, arg), "initial": to_initial}


@gradient_of("FastopsScatterSoftmax", f"src index num_segments {GROUPING}")
def _softmax(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    """A segment whose softmax is NaN gets 0 if the loss does not use it, and so does padding."""
    along, output, outer = _along(op, inputs), widen(op.outputs[0]), widen(grad)
    if op.get_attr("log"):
        sums = along.reduce(outer)
        result = outer - _times(tf.exp(output), along.gather(sums))
        result = tf.where(along.is_member(sums), result, 0)
    else:
        terms = _times(output, outer)
        result = terms - _times(output, along.gather(along.reduce(terms)))
        result = tf.where(tf.equal(output, 0), tf.zeros([], result.dtype), result)
    return {"src": tf.cast(result, grad.dtype)}


@gradient_of("FastopsGather", f"values index arg? {GROUPING}")
def _gather(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    along = _along(op, inputs)
    if inputs["arg"] is not None:
        grad = tf.where(along.is_member(inputs["values"], inputs["arg"]), grad, 0)
    return {"values": along.reduce(grad)}


tf.no_gradient("FastopsSegments")
tf.no_gradient("FastopsExpandOffsets")
