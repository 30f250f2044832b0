"""Gradients of the scatter ops. They are built from those ops, so they have gradients too."""

from typing import Any, NamedTuple

import tensorflow as tf

from .._convert import Size, length, widen
from .._gradients import Named, attributes, gradient_of, needed
from .._native import ops
from . import calls
from .calls import Index

_GROUPING = "order? keys? offsets?"


class _Along(NamedTuple):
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
    return tf.bitcast(pairs, tf.uint32)


def _grouped(op: tf.Operation, inputs: Named) -> Index:
    """The index with the grouping that the op was given, or else the one that it made."""
    if inputs["keys"] is not None:
        return Index(inputs["index"], inputs["order"], inputs["keys"])
    return Index(inputs["index"], _words(op.outputs[-2]), _words(op.outputs[-1]))


def _per_element(grad: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    wide = widen(grad)
    return tf.cast(wide / tf.maximum(tf.cast(_words(count), wide.dtype), 1), grad.dtype)


def _product(along: _Along, src: tf.Tensor, initial: tf.Tensor | None, grad: tf.Tensor) -> Named:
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


def _deviation(op: tf.Operation, along: _Along, src: tf.Tensor, grad: tf.Tensor) -> tf.Tensor:
    x, unbiased = widen(src), op.get_attr("unbiased")
    std = op.outputs[0] if x is src else along.reduce(x, "std", unbiased=unbiased)
    degrees = tf.cast(_words(op.outputs[2]), x.dtype) - int(unbiased)
    factor = along.gather(tf.math.divide_no_nan(widen(grad), std * degrees))
    centred = x - along.gather(along.reduce(x, "mean"))
    return tf.cast(tf.math.multiply_no_nan(centred, factor), src.dtype)


@gradient_of("FastopsScatter", f"src index num_segments initial? {_GROUPING}")
def _scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    reduce, axis = attributes(op, "reduce", "axis").values()
    along = _Along(_grouped(op, inputs), inputs["num_segments"], axis)
    src, initial = inputs["src"], inputs["initial"]
    arg, count = op.outputs[1:3]
    if reduce == "sum":
        return {"src": along.gather(grad), "initial": grad}
    if reduce == "mean":
        return {"src": along.gather(_per_element(grad, count))}
    if reduce == "prod":
        return _product(along, src, initial, grad)
    if reduce == "std":
        return {"src": _deviation(op, along, src, grad)}
    if reduce == "logsumexp":
        weights = calls.softmax(widen(src), along.rows, along.segments, axis=axis, validate=False)
        return {"src": tf.cast(along.gather(widen(grad)) * weights, src.dtype)}
    to_initial = None if initial is None else tf.where(arg < 0, grad, 0)
    return {"src": along.gather(grad, arg), "initial": to_initial}


@gradient_of("FastopsScatterSoftmax", f"src index num_segments {_GROUPING}")
def _softmax(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    along = _Along(_grouped(op, inputs), inputs["num_segments"], op.get_attr("axis"))
    output, outer = widen(op.outputs[0]), widen(grad)
    if op.get_attr("log"):
        sums = along.reduce(outer)
        result = tf.where(along.is_member(sums), outer - tf.exp(output) * along.gather(sums), 0)
    else:
        result = tf.math.multiply_no_nan(outer - along.gather(along.reduce(output * outer)), output)
    return {"src": tf.cast(result, grad.dtype)}


@gradient_of("FastopsGather", f"values index arg? {_GROUPING}")
def _gather(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    values, axis = inputs["values"], op.get_attr("axis")
    index = Index(inputs["index"], inputs["order"], inputs["keys"])
    along = _Along(index, length("values", values, axis), axis)
    if inputs["arg"] is not None:
        grad = tf.where(along.is_member(values, inputs["arg"]), grad, 0)
    return {"values": along.reduce(grad)}


def _send(
    values: tf.Tensor, source: Index, target: Index, like: tf.Tensor, weights: tf.Tensor | None
) -> tf.Tensor:
    count = length("values", like, 0)
    return calls.pass_messages(values, source, target, count, weights, validate=False)


def _by_head(tensor: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[N, ...] as [N, heads, F], with one head for weights of rank 1. Ranks may be unknown."""
    shape, heads = tf.shape(tensor), tf.reduce_prod(tf.shape(weights)[1:])
    return tf.reshape(tensor, [shape[0], heads, tf.reduce_prod(shape[tf.rank(weights) :])])


def _weights_gradient(inputs: Named, grad: tf.Tensor) -> tf.Tensor:
    values, weights, ends = (
        inputs["values"],
        inputs["weights"],
        (inputs["source"], inputs["target"]),
    )
    if weights.shape.rank is not None:
        return ops.fastops_edge_dot(values, grad, *ends, per_head=weights.shape.rank == 2)
    values, grad = _by_head(values, weights), _by_head(grad, weights)
    return tf.reshape(ops.fastops_edge_dot(values, grad, *ends, per_head=True), tf.shape(weights))


def _winning_edges(inputs: Named, arg: tf.Tensor, grad: tf.Tensor) -> Named:
    """Min and max: each output comes from one edge, so nothing here is as long as the edges."""
    values, weights = inputs["values"], inputs["weights"]
    shape, flat = tf.shape(arg), Index(tf.reshape(arg, [-1]))
    nodes = calls.gather(tf.cast(inputs["source"], tf.int64), flat, validate=False)
    nodes = tf.where(arg < 0, arg, tf.reshape(nodes, shape))
    along = _Along(Index(nodes), length("values", values, 0), 0)
    if weights is None:
        return {"values": along.reduce(grad)}

    if weights.shape.rank != 1:
        by_head = _by_head(arg, weights)
        heads = tf.shape(by_head, tf.int64)[1]
        flat = Index(tf.reshape(by_head * heads + tf.range(heads)[:, None], [-1]))
    edges = _Along(flat, tf.size(weights), 0)
    factors = tf.reshape(edges.gather(tf.reshape(widen(weights), [-1])), shape)
    products = tf.reshape(widen(grad) * widen(along.gather(values)), [-1])
    return {
        "values": tf.cast(along.reduce(widen(grad) * factors), grad.dtype),
        "weights": tf.cast(tf.reshape(edges.reduce(products), tf.shape(weights)), grad.dtype),
    }


@gradient_of(
    "FastopsGatherScatter",
    f"values source target num_segments weights? {_GROUPING}"
    " source_order? source_keys? source_offsets?",
)
def _gather_scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    reduce = attributes(op, "reduce")["reduce"]
    if reduce in ("min", "max"):
        return _winning_edges(inputs, op.outputs[1], grad)
    if reduce == "mean":
        grad = _per_element(grad, op.outputs[2])
    values, weights = inputs["values"], inputs["weights"]
    source = Index(inputs["source"], inputs["source_order"], inputs["source_keys"])
    target = Index(inputs["target"], inputs["order"], inputs["keys"])
    gradients = {"values": _send(grad, target, source, values, weights)}
    if weights is not None and needed(op, 4):
        gradients["weights"] = _weights_gradient(inputs, grad)
    return gradients


@gradient_of("FastopsEdgeDot", "left right source target")
def _edge_dot(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    left, right = inputs["left"], inputs["right"]
    source, target = Index(inputs["source"]), Index(inputs["target"])
    return {
        "left": _send(right, target, source, left, grad),
        "right": _send(left, source, target, right, grad),
    }


tf.no_gradient("FastopsSegments")
tf.no_gradient("FastopsExpandOffsets")
