import functools
import math
from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike, host_sizes, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import int32, sizes
from .._primitive import Known, Primitive
from .arguments import check_where, grid_sizes
from .corners import corners_of
from .slicing import any_slice, options_of, slice_gradients

# Eager sizes are ints, and making their tensors is much of a small call.
_eager_sizes = functools.lru_cache(host_sizes)


class BilateralSplat(Primitive, op="FastopsBilateralSplat"):
    known: ClassVar = {
        "bilateral_splat": Known(
            lambda x: bilateral_splat(x, [[[0, 0.5]]], (1, 1, 2)), [[[[1], [4]]]], [3, 2], [1, 1]
        )
    }

    @staticmethod
    def native(
        values: tf.Tensor, guide: tf.Tensor, nodes: list[Size], coords: Any, **options: Any
    ) -> tf.Tensor:
        shape = (_eager_sizes if tf.executing_eagerly() else host_sizes)(*nodes)
        return ops.fastops_bilateral_splat(values, guide, *shape, optional(coords), **options)

    @staticmethod
    def portable(
        values: tf.Tensor, guide: tf.Tensor, nodes: list[Size], coords: Any, align_corners: bool
    ) -> tf.Tensor:
        batch, height, width, channels = sizes(values)
        nodes = [int32(size) for size in nodes]
        pixels = tf.reshape(widen(values), [batch * height * width, channels])
        grid = sum(
            tf.math.unsorted_segment_sum(pixels * weight, node, batch * math.prod(nodes))
            for node, weight in corners_of(tf.range(batch), nodes, guide, coords, align_corners)
        )
        return tf.cast(tf.reshape(grid, [batch, *nodes, channels]), values.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        at = {name: node.inputs[name] for name in ("guide", "coords")} | options_of(node)
        gradients = {"values": any_slice(grad, **at)}
        if node.needs("guide") or node.needs("coords"):
            gradients |= slice_gradients(node.inputs["values"], grad, **at)
        return gradients


@as_written
def bilateral_splat(
    values: TensorLike,
    guide: TensorLike,
    grid_shape: Any,
    *,
    align_corners: bool = False,
    coords: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """Add each pixel to the eight nodes around it: the adjoint of `bilateral_slice` in its grid.

    Args:
        values: [B, H, W, C].
        guide: [B, H, W] or [B, H, W, 1], in [0, 1].
        grid_shape: (GH, GW, D).
        align_corners, coords, name: As for `bilateral_slice`.

    Returns:
        [B, GH, GW, D, C].

    Example:
        >>> grid = fo.bilateral_splat([[[[1.0], [4.0]]]], [[[0.0, 0.5]]], (1, 1, 2))
        >>> grid.numpy().ravel().tolist()
        [3.0, 2.0]
    """
    check_where(guide, coords)
    values, guide, coords = _convert.data(FLOATS, values=values, guide=guide, coords=coords)
    nodes = grid_sizes(grid_shape)
    return BilateralSplat.call(
        values, guide, nodes, coords, align_corners=bool(align_corners), name=name
    )
