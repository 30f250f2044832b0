"""The dot product of the two ends of each edge."""

from typing import Any, ClassVar

import tensorflow as tf

from .._convert import TensorLike, length, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive, is_portable
from .._scatter.gather import Gather, read_in_place
from . import gather_scatter
from .edges import Ends, call_on_edges, ends_of, floats, portable_ends, resolve_ends


class EdgeDot(Primitive, op="FastopsEdgeDotV2"):
    """With a `score_scale`, the dots are scores: times that number, and -inf for padding."""

    known: ClassVar = {
        "edge_dot": Known(
            lambda left: edge_dot(left, [[1, 2], [3, 4]], [0, 0], [0, 1]),
            [[5, 6]],
            [17, 39],
            [4, 6],
        )
    }

    @staticmethod
    def native(
        left: tf.Tensor,
        right: tf.Tensor,
        ends: Ends,
        per_head: bool,
        dtype: tf.DType,
        score_scale: str = "",
        name: str | None = None,
    ) -> tf.Tensor:
        def call(edges: tuple[Any, ...], validate: bool, receipts: int) -> Any:
            return ops.fastops_edge_dot_v2(
                left, right, *edges, dtype, validate, receipts, per_head, score_scale, name
            )

        def counts() -> tuple[Any, Any]:
            return length("left", left, 0), length("right", right, 0)

        return call_on_edges(call, ends, counts, left)[0]

    @staticmethod
    def portable(
        left: tf.Tensor,
        right: tf.Tensor,
        ends: Ends,
        per_head: bool,
        dtype: tf.DType,
        score_scale: str = "",
    ) -> tf.Tensor:
        counts = length("left", left, 0), length("right", right, 0)
        source, target, exists = portable_ends(ends, *counts)
        products = Gather.portable(widen(left), source) * Gather.portable(widen(right), target)
        dots = tf.reduce_sum(products, -1)
        if score_scale:
            exists = tf.expand_dims(exists, -1) if per_head else exists
            dots = dots * tf.constant(float(score_scale), dots.dtype) + log_of(exists, dots.dtype)
        return tf.cast(dots, dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        left, right, (source, target) = node.inputs["left"], node.inputs["right"], ends_of(node)
        if scale := node.attribute("score_scale"):
            grad *= tf.constant(float(scale), grad.dtype)
        send = gather_scatter.send_back
        return {
            "left": send(right, grad, (target, source), left) if node.needs("left") else None,
            "right": send(left, grad, (source, target), right) if node.needs("right") else None,
        }


def log_of(exists: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """0, or -inf. As a constant, LiteRT's converter would make that finite."""
    return tf.math.log(tf.cast(exists, dtype))


def dots_of_any_rank(
    left: tf.Tensor, right: tf.Tensor, ends: Ends, heads: tf.Tensor, dtype: tf.DType
) -> tf.Tensor:
    """`heads` is the shape of an edge's dots: [] or [H]."""

    def with_heads(nodes: tf.Tensor) -> tf.Tensor:
        shape, rank = tf.shape(nodes), 1 + tf.size(heads)
        return tf.reshape(
            nodes, [shape[0], tf.reduce_prod(shape[1:rank]), tf.reduce_prod(shape[rank:])]
        )

    dots = EdgeDot.native(with_heads(left), with_heads(right), ends, True, dtype)
    return tf.reshape(dots, tf.concat([tf.shape(dots)[:1], heads], 0))


@as_written
def edge_dot(
    left: TensorLike,
    right: TensorLike,
    source: TensorLike,
    target: TensorLike,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute `⟨left[source], right[target]⟩` over the last axis, for each edge.

    `left` is [N, F] or [N, H, F], and `right` the same but for its nodes. The result is [E] or
    [E, H], with 0 for padding. The other arguments are as for `gather_scatter`.

    Example:
        >>> nodes = [[1.0, 2.0], [3.0, 4.0]]
        >>> fo.edge_dot(nodes, nodes, [0, 1], [1, 1]).numpy().tolist()
        [11.0, 25.0]
    """
    read_in_place(left)
    read_in_place(right)
    left, right = floats({"left": left, "right": right})
    ends, rank = resolve_ends(source, target, validate), left.shape.rank
    if rank is None and not is_portable():
        return dots_of_any_rank(left, right, ends, tf.shape(left)[1:-1], left.dtype)
    if rank not in (2, 3, None):
        raise ValueError(f"left has shape {left.shape}; it must be [N, F] or [N, H, F]")
    return EdgeDot.call(left, right, ends, per_head=rank == 3, dtype=left.dtype, name=name)
