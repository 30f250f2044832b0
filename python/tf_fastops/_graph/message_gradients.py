"""Gradients of message passing. None of them builds a tensor of messages."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .._convert import length, size, widen
from .._gradients import Named, attributes, gradient_of, in_forward_pass, needed
from .._native import ops
from .._scatter import calls
from .._scatter.along import BOTH_GROUPINGS, Along, checks_again, index_of, per_element, words
from .._scatter.index import Index
from .calls import edge_inputs


class _Edges(NamedTuple):
    source: Index
    target: Index
    validate: bool = False

    def send_back(
        self,
        grad: tf.Tensor,
        like: tf.Tensor,
        weights: tf.Tensor | None,
        winners: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """The sum over the reversed edges, with as many rows as `like`."""
        count = length("values", like, 0)
        return calls.messages_op(
            grad, self.target, self.source, count, weights, winners, validate=self.validate
        )[0]


def _by_head(tensor: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[N, ...] as [N, heads, F], with one head for weights of rank 1. Ranks may be unknown."""
    shape, heads = tf.shape(tensor), tf.reduce_prod(tf.shape(weights)[1:])
    return tf.reshape(tensor, [shape[0], heads, tf.reduce_prod(shape[tf.rank(weights) :])])


def _dots(edges: _Edges, values: tf.Tensor, grad: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The gradient of a sum in its weights."""
    ends = edge_inputs(Index(edges.source.values), Index(edges.target.values))
    if weights.shape.rank is not None:
        return ops.fastops_edge_dot(values, grad, *ends, per_head=weights.shape.rank == 2)
    values, grad = _by_head(values, weights), _by_head(grad, weights)
    return tf.reshape(ops.fastops_edge_dot(values, grad, *ends, per_head=True), tf.shape(weights))


class _Winners:
    """The one edge behind each output of a min or a max. Nothing here is as long as the edges."""

    def __init__(self, pairs: tf.Tensor, source: Index) -> None:
        edges = tf.cast(words(pairs), tf.int64)
        self._edges = tf.where(tf.equal(edges, np.int64(2**32 - 1)), np.int64(-1), edges)
        self._source = tf.cast(source.values, tf.int64)

    def values(self, values: tf.Tensor) -> tf.Tensor:
        """What each output's edge reads."""
        flat = Index(tf.reshape(self._edges, [-1]))
        nodes = tf.reshape(calls.gather(self._source, flat, axis=0, validate=False), self._shape())
        nodes = tf.where(self._edges < 0, self._edges, nodes)
        return calls.gather(widen(values), Index(nodes), axis=0, validate=False)

    def weights(self, weights: tf.Tensor) -> tf.Tensor:
        factors = self._by_weight(weights).gather(tf.reshape(widen(weights), [-1]))
        return tf.reshape(factors, self._shape())

    def add_to_weights(self, terms: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        sums = self._by_weight(weights).reduce(tf.reshape(terms, [-1]))
        return tf.cast(tf.reshape(sums, tf.shape(weights)), weights.dtype)

    def _shape(self) -> tf.Tensor:
        return tf.shape(self._edges)

    def _by_weight(self, weights: tf.Tensor) -> Along:
        positions = self._edges
        if weights.shape.rank != 1:
            by_head = _by_head(self._edges, weights)
            heads = tf.shape(by_head, tf.int64)[1]
            positions = by_head * heads + tf.range(heads)[:, None]
        return Along(Index(tf.reshape(positions, [-1])), tf.size(weights), 0)


def _of_messages(
    op: tf.Operation,
    inputs: Named,
    grad: tf.Tensor,
    edges: _Edges,
    side_outputs: Callable[[], tuple[tf.Tensor, tf.Tensor]],
) -> Named:
    """`side_outputs` gives the winning edges and the counts, as pairs of uint16."""
    reduce, dtype = attributes(op, "reduce")["reduce"], grad.dtype
    values, weights = inputs["values"], inputs["weights"]
    of_weights = weights is not None and needed(op, 4)
    if reduce in ("min", "max"):
        winners = side_outputs()[0]
        gradients = {"values": edges.send_back(grad, values, weights, winners)}
        if of_weights:
            won = _Winners(winners, edges.source)
            gradients["weights"] = won.add_to_weights(widen(grad) * won.values(values), weights)
        return gradients

    if reduce == "mean":
        grad = per_element(grad, side_outputs()[1])
        weights = None if weights is None else widen(weights)
    gradients = {"values": edges.send_back(grad, values, weights)}
    if of_weights:
        gradients["weights"] = _dots(edges, tf.cast(values, grad.dtype), grad, weights)
    return {name: tf.cast(gradient, dtype) for name, gradient in gradients.items()}


def _of_winning_messages(inputs: Named, grad: tf.Tensor, edges: _Edges) -> Named:
    """The op is itself the gradient of a min or a max, so its edges run the other way."""
    values, weights = inputs["values"], inputs["weights"]
    won = _Winners(inputs["winners"], edges.target)
    chosen = won.values(grad)
    if weights is None:
        return {"values": tf.cast(chosen, grad.dtype)}
    return {
        "values": tf.cast(chosen * won.weights(weights), grad.dtype),
        "weights": won.add_to_weights(chosen * widen(values), weights),
    }


@gradient_of(
    "FastopsPassMessages", f"values source target num_segments weights? winners? {BOTH_GROUPINGS}"
)
def _pass_messages(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    edges = _Edges(
        index_of(inputs, "source", op.get_attr("source_shared"), "source_"),
        index_of(inputs, "target", op.get_attr("shared")),
        checks_again(op) or checks_again(op, "source_validate"),
    )
    if inputs["winners"] is not None:
        return _of_winning_messages(inputs, grad, edges)

    def side_outputs() -> tuple[tf.Tensor, tf.Tensor]:
        """An op that no tape watched has left them out."""
        outputs = op.outputs
        if not op.get_attr("with_side_outputs"):
            count = size("num_segments", inputs["num_segments"])
            options: Named = attributes(op, "reduce") | {"validate": edges.validate}
            ends = edges.source, edges.target
            outputs = calls.messages_op(
                inputs["values"], *ends, count, inputs["weights"], **options
            )
        return outputs[1], outputs[2]

    return _of_messages(op, inputs, grad, edges, side_outputs)


@gradient_of("FastopsGatherScatter", f"values source target num_segments weights? {BOTH_GROUPINGS}")
def _gather_scatter(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    source, target = index_of(inputs, "source", False, "source_"), index_of(inputs, "target", False)

    def side_outputs() -> tuple[tf.Tensor, tf.Tensor]:
        quarters = in_forward_pass(lambda arg: tf.bitcast(arg, tf.uint16), op.outputs[1])
        return quarters[..., :2], op.outputs[2]  # the low half, since the CPU is little-endian

    return _of_messages(op, inputs, grad, _Edges(source, target, checks_again(op)), side_outputs)


@gradient_of("FastopsEdgeDot", f"left right source target {BOTH_GROUPINGS}")
def _edge_dot(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    left, right = inputs["left"], inputs["right"]
    source, target = index_of(inputs, "source", False, "source_"), index_of(inputs, "target", False)
    return {
        "left": _Edges(source, target).send_back(right, left, grad),
        "right": _Edges(target, source).send_back(left, right, grad),
    }
