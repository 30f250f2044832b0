import math
from typing import ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive


class TotalVariation(Primitive, op="FastopsTotalVariation"):
    native = staticmethod(ops.fastops_total_variation)
    known: ClassVar = {
        "total_variation": Known(
            lambda grids: total_variation(grids), [[[[[0], [1], [4]]]]], [5], [-1, -2, 3]
        )
    }

    @staticmethod
    def portable(grids: tf.Tensor) -> tf.Tensor:
        shape = sizes(grids)
        nodes = tf.reshape(widen(grids), [*shape[:4], math.prod(shape[4:])])
        total = tf.zeros([], nodes.dtype)
        for axis in (1, 2, 3):
            lead = (slice(None),) * axis
            steps = nodes[(*lead, slice(1, None))] - nodes[(*lead, slice(-1))]
            count = tf.maximum(tf.cast(tf.size(steps), nodes.dtype), 1)
            total += tf.reduce_sum(tf.square(steps)) / count
        return tf.cast(total, grids.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        return {"grids": TotalVariationGrad.native(node.inputs["grids"], tf.reshape(grad, [1]))}


class TotalVariationGrad(Primitive, op="FastopsTotalVariationGrad"):
    native = staticmethod(ops.fastops_total_variation_grad)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        """The op is `backprop` times a symmetric linear map of the grids."""
        grids, backprop = map(widen, node.inputs.values())
        slopes = TotalVariationGrad.native(widen(grad), tf.ones([1], grids.dtype))
        return {
            "grids": tf.cast(slopes * backprop, grad.dtype),
            "backprop": tf.cast(tf.reduce_sum(slopes * grids)[None], grad.dtype),
        }


@as_written
def total_variation(grids: TensorLike, *, name: str | None = None) -> tf.Tensor:
    """The sum, over a grid's three axes, of the mean squared step between neighbouring nodes.

    Args:
        grids: [N, GH, GW, D, C] or [N, GH, GW, D, rows, columns]. An axis with no steps adds 0.
        name: A name for the op.

    Returns:
        A scalar.

    Example:
        >>> float(fo.total_variation(tf.reshape([0.0, 1.0, 4.0], [1, 1, 1, 3, 1])))
        5.0
    """
    return TotalVariation.call(_convert.data(FLOATS, grids=grids)[0], name=name)
