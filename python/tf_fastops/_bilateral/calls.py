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
