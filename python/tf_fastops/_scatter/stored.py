"""Gradients of the definitions that only stored graphs use: those of today's ops, run again."""

from typing import Any

import tensorflow as tf

from .._convert import size
from .._node import Named, Node, pull_back
from .._primitive import Primitive
from .gather import Gather
from .index import Index
from .scatter import Scatter
from .scatter_softmax import ScatterSoftmax


def stored_index(node: Node, name: str, validate: bool, is_shared: bool) -> Index:
    """A shared grouping may be for another number of segments, so it is left out."""
    prefix = "source_" if name == "source" else ""
    order, keys, offsets = (node.inputs[prefix + part] for part in ("order", "keys", "offsets"))
    grouping = None
    if keys is not None and offsets is not None and not is_shared:
        grouping = (keys[:0] if order is None else order, keys, offsets)
    return Index(node.inputs[name], validate and not tf.executing_eagerly(), grouping)


def _index(node: Node) -> Index:
    return stored_index(node, "index", node.attribute("validate"), node.attribute("shared"))


class StoredScatter(Primitive, op="FastopsScatter"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        segments = _index(node), size("num_segments", node.inputs["num_segments"])
        options = node.attributes("reduce", "axis", "unbiased")
        return pull_back(
            lambda *data: Scatter.native(*data, *segments, **options), node, "src initial", grad
        )


class StoredScatterSoftmax(Primitive, op="FastopsScatterSoftmax"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        count = size("num_segments", node.inputs["num_segments"])
        options = node.attributes("axis", "log")
        return pull_back(
            lambda src: ScatterSoftmax.native(src, _index(node), count, **options),
            node,
            "src",
            grad,
        )


class StoredGather(Primitive, op="FastopsGather"):
    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        arg, axis = node.inputs["arg"], node.attribute("axis")
        # The low half, since the CPU is little-endian.
        winners = None if arg is None else tf.bitcast(arg, tf.uint16)[..., :2]
        return pull_back(
            lambda values: Gather.native(values, _index(node), winners, axis=axis),
            *(node, "values", grad),
        )
