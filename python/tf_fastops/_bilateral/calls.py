"""The native ops, with None for an input that is left out. No `input` means a plain slice."""

import functools
from typing import Any

import tensorflow as tf

from .._convert import Size, host_sizes, optional
from .._gradients import Named
from .._native import ops

# Eager sizes are ints, and making their tensors is much of a small call.
_eager_sizes = functools.lru_cache(host_sizes)


def slice_grid(
    grid: tf.Tensor,
    guide: tf.Tensor,
    input: tf.Tensor | None,
    coords: tf.Tensor | None,
    grid_index: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    op = ops.fastops_bilateral_slice if input is None else ops.fastops_bilateral_slice_apply
    return op(grid, guide, *optional(input), optional(coords), optional(grid_index), **options)


def slice_gradients(
    grid: tf.Tensor,
    guide: tf.Tensor,
    input: tf.Tensor | None,
    coords: tf.Tensor | None,
    grid_index: tf.Tensor | None,
    backprop: tf.Tensor,
    **options: Any,
) -> Named:
    op = (
        ops.fastops_bilateral_slice_grad
        if input is None
        else ops.fastops_bilateral_slice_apply_grad
    )
    *grads, coords_grad = op(
        grid, guide, *optional(input), backprop, optional(coords), optional(grid_index), **options
    )
    names = [*["grid", "guide", "input"][: len(grads)], "coords"]
    return dict(zip(names, grads + list(coords_grad), strict=False))


def splat(
    values: tf.Tensor,
    guide: tf.Tensor,
    grid_shape: list[Size],
    coords: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    sizes = (_eager_sizes if tf.executing_eagerly() else host_sizes)(*grid_shape)
    return ops.fastops_bilateral_splat(values, guide, *sizes, optional(coords), **options)


def apply_grid(
    image: tf.Tensor,
    grid: tf.Tensor,
    coords: tf.Tensor | None,
    grid_index: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    return ops.fastops_apply_grid(image, grid, optional(coords), optional(grid_index), **options)


def apply_hdrnet(
    image: tf.Tensor,
    grid: tf.Tensor,
    dense: list[tf.Tensor],
    knots: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    """`dense` is the kernel and the bias of the guide's first layer, and then of its last."""
    return ops.fastops_apply_hdrnet(image, grid, *dense, optional(knots), **options)


def look_up(image: tf.Tensor, table: tf.Tensor, **options: Any) -> tf.Tensor:
    return ops.fastops_apply_lut(image, table, **options)


def filter_image(image: tf.Tensor, guide: tf.Tensor | None, **options: Any) -> tf.Tensor:
    return ops.fastops_filter(image, optional(guide), **options)


def variation(grids: tf.Tensor, **options: Any) -> tf.Tensor:
    return ops.fastops_total_variation(grids, **options)
