"""Gradients of the definitions that only stored graphs use: those of today's ops, run again."""

from typing import Any

import tensorflow as tf

from .._convert import size
from .._node import Named, Node, pull_back
from .._primitive import Primitive
from .._scatter.stored import stored_index
from .edge_dot import EdgeDot
from .edges import Ends
from .gather_scatter import GatherScatter
from .gather_scatter_grad import GatherScatterGrad, second_gradients


def _ends(node: Node, validate: bool = False, is_shared: bool = False) -> Ends:
    source, target = (stored_index(node, end, validate, is_shared) for end in ("source", "target"))
    return source, target


def _of_messages(node: Node, ends: Ends, grad: tf.Tensor, **options: Any) -> Named:
    count = size("num_segments", node.inputs["num_segments"])

    def forward(values: tf.Tensor, weights: Any, bias: Any) -> tf.Tensor:
        return GatherScatter.native(
            values, weights, bias, ends, count, reduce=node.attribute("reduce"), **options
        )

    return pull_back(forward, node, "values weights bias", grad)


class StoredGatherScatter(Primitive, op="FastopsGatherScatter"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        return _of_messages(node, _ends(node, node.attribute("validate")), grad)


class StoredPassMessages(Primitive, op="FastopsPassMessages"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        validate = node.attribute("validate") or node.attribute("source_validate")
        ends = _ends(node, validate, node.attribute("shared") or node.attribute("source_shared"))
        if (winners := node.inputs["winners"]) is None:
            return _of_messages(node, ends, grad)

        # The op is itself the gradient of a min or a max, so its edges run the other way.
        def forward(backprop: tf.Tensor, weights: Any) -> tf.Tensor:
            operands = tf.zeros_like(grad), weights, None, ends[::-1], winners, backprop
            return GatherScatterGrad.native(*operands, set(), reduce="max", relu=False)["values"]

        return pull_back(forward, node, "values weights", grad)


class StoredEdgeMessages(Primitive, op="FastopsEdgeMessages"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        return _of_messages(node, _ends(node), grad, relu=node.attribute("relu"))


class StoredEdgeMessagesGrad(Primitive, op="FastopsEdgeMessagesGrad"):
    @staticmethod
    def gradient(node: Node, *grads: tf.Tensor | None) -> Named:
        is_extreme = node.attribute("reduce") in ("min", "max")
        kept = node.inputs["winning_edges" if is_extreme else "count"]
        return second_gradients(node, _ends(node), kept, grads)


class StoredEdgeDot(Primitive, op="FastopsEdgeDot"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        options = _ends(node), node.attribute("per_head"), grad.dtype
        return pull_back(lambda a, b: EdgeDot.native(a, b, *options), node, "left right", grad)
