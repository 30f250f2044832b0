"""Layers that slice bilateral grids."""

import math
from typing import Any

import tensorflow as tf

from .._bilateral import bilateral_slice, bilateral_slice_apply
from .._convert import tensor_of, widen
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._settings import refuse_keras_2

__all__ = ["BilateralGrid", "BilateralSlice", "BilateralSliceApply"]

_BT601_LUMA = (0.299, 0.587, 0.114)


@register
class BilateralSlice(Layer):
    """`fo.bilateral_slice` of `[grid, guide]`."""

    _arguments = ("align_corners",)

    def __init__(self, align_corners: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.align_corners = bool(align_corners)

    def call(self, inputs: Any) -> tf.Tensor:
        grid, guide = self._unpack(inputs, "grid", "guide")
        return bilateral_slice(grid, guide, align_corners=self.align_corners)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_grid, of_guide = _masks.each(mask, 2)
        _masks.warn_of_unused(self, "the grid", of_grid)
        return of_guide

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._unpack(input_shape, "grid", "guide")
        return self._traced_shape(list(map(self._symbolic, shapes)))


@register
class BilateralSliceApply(Layer):
    """`fo.bilateral_slice_apply` of `[grid, guide, image]`."""

    _arguments = ("has_offset", "align_corners")

    def __init__(self, has_offset: bool = True, align_corners: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_offset = bool(has_offset)
        self.align_corners = bool(align_corners)

    def call(self, inputs: Any) -> tf.Tensor:
        grid, guide, image = self._unpack(inputs, "grid", "guide", "image")
        return bilateral_slice_apply(
            grid, guide, image, self.has_offset, align_corners=self.align_corners
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_grid, of_guide, of_image = _masks.each(mask, 3)
        _masks.warn_of_unused(self, "the grid", of_grid)
        return _masks.both(of_guide, of_image)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._unpack(input_shape, "grid", "guide", "image")
        return self._traced_shape(list(map(self._symbolic, shapes)))


@register
class BilateralGrid(Layer):
    """A learned colour correction for each view, called on `[image, grid_index]`.

    `image` is RGB [B, H, W, 3] in [0, 1], and `grid_index` [B] or [B, 1]. The weight `grids`,
    [num_grids, GH, GW, D, 12], starts as the identity. The guide is BT.601 luma, and corners are
    aligned.

    Args:
        num_grids: The number of views.
        grid_shape: (GH, GW, D).
        tv_weight: The layer's loss is this times the sum, over the three axes, of the mean
            squared step between neighbouring nodes.
        validate: As for `fo.bilateral_slice`.
    """

    _arguments = ("num_grids", "grid_shape", "tv_weight", "validate")

    def __init__(
        self,
        num_grids: int,
        grid_shape: tuple[int, int, int] = (16, 16, 8),
        tv_weight: float = 0.0,
        *,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not hasattr(grid_shape, "__len__") or len(grid_shape) != 3:
            raise ValueError(f"grid_shape is {grid_shape!r}; it must be (GH, GW, D)")
        if not 0 <= tv_weight < math.inf:
            raise ValueError(f"tv_weight is {tv_weight}; it must be finite and at least 0")
        self.num_grids = at_least(1, "num_grids", num_grids)
        self.grid_shape = tuple(at_least(1, "a size in grid_shape", size) for size in grid_shape)
        self.tv_weight = float(tv_weight)
        self.validate = bool(validate)

    def build(self, input_shape: Any) -> None:
        self.grids = self.add_weight(
            name="grids",
            shape=(self.num_grids, *self.grid_shape, 12),
            initializer=_identities,
            regularizer=self._total_variation if self.tv_weight else None,
        )

    def call(self, inputs: Any) -> tf.Tensor:
        refuse_keras_2(self)
        image, grid_index = self._unpack(inputs, "image", "grid_index")
        image = tensor_of("image", image)
        if not image.shape.is_compatible_with([None, None, None, 3]):
            raise ValueError(f"image has shape {image.shape}; it must be RGB, [B, H, W, 3]")
        if not image.dtype.is_floating:
            raise TypeError(f"image has dtype {image.dtype.name}; it must be floats in [0, 1]")
        luma = tf.cast(tf.reduce_sum(widen(image) * _BT601_LUMA, -1), image.dtype)
        grids = tf.cast(self.grids, image.dtype)
        return bilateral_slice_apply(
            grids, luma, image, align_corners=True, grid_index=grid_index, validate=self.validate
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return _masks.both(*_masks.each(mask, 2))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        image, _ = self._unpack(input_shape, "image", "grid_index")
        return (*image[:-1], 3)

    def _total_variation(self, variable: Any) -> tf.Tensor:
        grids = widen(tf.convert_to_tensor(variable))
        total = tf.zeros([], grids.dtype)
        for axis, nodes in enumerate(self.grid_shape, 1):
            if nodes > 1:
                lead = (slice(None),) * axis
                steps = grids[(*lead, slice(1, None))] - grids[(*lead, slice(-1))]
                total += tf.reduce_mean(tf.square(steps))
        return self.tv_weight * total


def _identities(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
    return tf.broadcast_to(tf.reshape(tf.eye(3, 4, dtype=dtype), [12]), shape)
