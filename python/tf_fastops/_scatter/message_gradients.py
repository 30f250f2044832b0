"""Gradients of message passing. None of them builds a tensor of messages."""

from typing import Any

import tensorflow as tf

from .._convert import length, widen
from .._gradients import Named, attributes, gradient_of, needed
from .._native import ops
from . import calls
from .calls import Index
from .gradients import GROUPING, Along, per_element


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
    along = Along(Index(nodes), length("values", values, 0), 0)
    if weights is None:
        return {"values": along.reduce(grad)}

    if weights.shape.rank != 1:
        by_head = _by_head(arg, weights)
        heads = tf.shape(by_head, tf.int64)[1]
        flat = Index(tf.reshape(by_head * heads + tf.range(heads)[:, None], [-1]))
    edges = Along(flat, tf.size(weights), 0)
    factors = tf.reshape(edges.gather(tf.reshape(widen(weights), [-1])), shape)
    products = tf.reshape(widen(grad) * widen(along.gather(values)), [-1])
    return {
        "values": tf.cast(along.reduce(widen(grad) * factors), grad.dtype),
        "weights": tf.cast(tf.reshape(edges.reduce(products), tf.shape(weights)), grad.dtype),
    }


@gradient_of(
    "FastopsGatherScatter",
    f"values source target num_segments weights? {GROUPING}"
    " source_order? source_keys? source_offsets?",
)
def _gather_scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    reduce = attributes(op, "reduce")["reduce"]
    if reduce in ("min", "max"):
        return _winning_edges(inputs, op.outputs[1], grad)
    if reduce == "mean":
        grad = per_element(grad, op.outputs[2])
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
