"""Layers that slice bilateral grids and colour tables."""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from .._bilateral.apply_bilateral_grid import apply_bilateral_grid
from .._bilateral.apply_lut import apply_lut, is_tetrahedral
from .._bilateral.arguments import MOST_GRID_ELEMENTS, finite_number
from .._bilateral.bilateral_slice import bilateral_slice
from .._bilateral.bilateral_slice_apply import bilateral_slice_apply
from .._bilateral.total_variation import total_variation
from .._convert import tensor_of, widen
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._images import EditsImages
from ._settings import refuse_keras_2

__all__ = ["LUT", "BilateralGrid", "BilateralSlice", "BilateralSliceApply"]

_MOST_BANK_ELEMENTS = 2**36


@register
class BilateralSlice(Layer):
    """`fo.bilateral_slice` of `[grid, guide]`, at `coords=` if that is given.

    Example:
        >>> fo.layers.BilateralSlice()([tf.ones([1, 4, 4, 8, 5]), tf.zeros([1, 30, 40])]).shape
        TensorShape([1, 30, 40, 5])
    """

    _arguments = ("align_corners",)

    def __init__(self, align_corners: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.align_corners = bool(align_corners)

    def call(self, inputs: Any, coords: Any = None) -> tf.Tensor:
        grid, guide = self._unpack(inputs, "grid", "guide")
        return bilateral_slice(grid, guide, align_corners=self.align_corners, coords=coords)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_grid, of_guide = _masks.each(mask, 2)
        _masks.warn_of_unused(self, "the grid", of_grid)
        return of_guide

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._unpack(input_shape, "grid", "guide")
        return self._traced_shape(list(map(self._symbolic, shapes)))


@register
class BilateralSliceApply(Layer):
    """`fo.bilateral_slice_apply` of `[grid, guide, image]`, at `coords=` if that is given.

    Example:
        >>> grid, image = tf.ones([1, 4, 4, 8, 12]), tf.ones([1, 30, 40, 3])
        >>> fo.layers.BilateralSliceApply()([grid, image[..., 1], image]).shape
        TensorShape([1, 30, 40, 3])
    """

    _arguments = ("has_offset", "align_corners")

    def __init__(self, has_offset: bool = True, align_corners: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_offset = bool(has_offset)
        self.align_corners = bool(align_corners)

    def call(self, inputs: Any, coords: Any = None) -> tf.Tensor:
        grid, guide, image = self._unpack(inputs, "grid", "guide", "image")
        return bilateral_slice_apply(
            grid, guide, image, self.has_offset, align_corners=self.align_corners, coords=coords
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_grid, of_guide, of_image = _masks.each(mask, 3)
        _masks.warn_of_unused(self, "the grid", of_grid)
        return _masks.both(of_guide, of_image)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = self._unpack(input_shape, "grid", "guide", "image")
        return self._traced_shape(list(map(self._symbolic, shapes)))


@register
class BilateralGrid(EditsImages, Layer):
    """A learned colour correction for each view, called on `[image, grid_index]`.

    `image` is RGB [B, H, W, 3], of floats in [0, 1], uint8 or uint16, and `grid_index` [B] or
    [B, 1]. `coords=`, [B, H, W, 2], gives each pixel's (x, y) in its view. With those, `image` may
    be rays [B, 3], and `coords` is then [B, 2].

    The weight `grids`, [num_grids, GH, GW, D, 12], starts as the identity. The guide is BT.601
    luma, and corners are aligned. In training, integers come back as floats on the same scale.

    Args:
        num_grids: The number of views.
        grid_shape: (GH, GW, D).
        tv_weight: The layer's loss is this times `fo.total_variation` of its grids.
        centered: Keep the mean of the grids at the identity, so that a scene that is learned with
            them cannot drift in colour.
        validate: As for `fo.bilateral_slice`.

    Example:
        >>> views = fo.layers.BilateralGrid(num_grids=20, tv_weight=10)
        >>> views([tf.ones([1, 30, 40, 3]), tf.constant([7])]).shape
        TensorShape([1, 30, 40, 3])
    """

    _arguments = ("num_grids", "grid_shape", "tv_weight", "centered", "validate")

    def __init__(
        self,
        num_grids: int,
        grid_shape: tuple[int, int, int] = (16, 16, 8),
        tv_weight: float = 0.0,
        *,
        centered: bool = False,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not hasattr(grid_shape, "__len__") or len(grid_shape) != 3:
            raise ValueError(f"grid_shape is {grid_shape!r}; it must be (GH, GW, D)")
        self.num_grids = at_least(1, "num_grids", num_grids)
        self.grid_shape = tuple(at_least(1, "a size in grid_shape", size) for size in grid_shape)
        _check_fits("grid_shape", elements := 12 * math.prod(self.grid_shape))
        _check_fits("num_grids", self.num_grids * elements, _MOST_BANK_ELEMENTS)
        self.tv_weight = finite_number("tv_weight", tv_weight, may_be_zero=True)
        self.centered = bool(centered)
        self.validate = bool(validate)

    def build(self, input_shape: Any) -> None:
        self.grids = self.add_weight(
            name="grids",
            shape=(self.num_grids, *self.grid_shape, 12),
            initializer=_identities,
            regularizer=self._total_variation if self.tv_weight else None,
            constraint=_centered if self.centered else None,
            autocast=False,
        )

    def call(self, inputs: Any, coords: Any = None, training: bool = False) -> tf.Tensor:
        refuse_keras_2(self)
        image, grid_index = self._unpack(inputs, "image", "grid_index")
        image = tensor_of("image", image)
        # Not the constraint alone: an optimizer should see no gain in moving all grids alike.
        grids = _centered(self.grids.value) if self.centered else self.grids.value

        def edit(image: tf.Tensor) -> tf.Tensor:
            where = {"coords": coords, "grid_index": grid_index, "validate": self.validate}
            return apply_bilateral_grid(grids, image, align_corners=True, **where)

        if image.shape.rank == 2:
            if coords is None or tuple(coords.shape[1:]) != (2,):
                raise ValueError(f"image has shape {image.shape}; such rays need coords of [B, 2]")
            coords = coords[:, None, None]
            return self._edited(lambda x: edit(x[:, None, None])[:, 0, 0], image, training)
        return self._edited(edit, image, training)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return _masks.both(*_masks.each(mask, 2))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        image, _ = self._unpack(input_shape, "image", "grid_index")
        return (*image[:-1], 3)

    def _total_variation(self, variable: Any) -> tf.Tensor:
        return self.tv_weight * total_variation(widen(tf.convert_to_tensor(variable)))


@register
class LUT(EditsImages, Layer):
    """A learned colour look-up table: `fo.apply_lut` of an RGB image [B, H, W, 3].

    The weight `table`, [size, size, size, 3], starts as the identity. In training, integers come
    back as floats on the same scale.

    Example:
        >>> fo.layers.LUT(17)(np.uint8([[[[10, 20, 30]]]])).numpy().tolist()
        [[[[10, 20, 30]]]]
    """

    _arguments = ("size", "interpolation")

    def __init__(self, size: int = 33, *, interpolation: str = "trilinear", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = at_least(2, "size", size)
        _check_fits("size", 3 * self.size**3)
        is_tetrahedral(interpolation)
        self.interpolation = interpolation
        self.supports_masking = True

    def build(self, input_shape: Any) -> None:
        identity = np.moveaxis(np.indices([self.size] * 3), 0, -1) / (self.size - 1)
        self.table = self.add_weight(
            name="table",
            shape=identity.shape,
            initializer=lambda shape, dtype: tf.cast(identity, dtype),
            autocast=False,
        )

    def call(self, image: tf.Tensor, training: bool = False) -> tf.Tensor:
        refuse_keras_2(self)
        edit = functools.partial(apply_lut, self.table.value, interpolation=self.interpolation)
        return self._edited(edit, image, training)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def _check_fits(name: str, elements: int, most: int = MOST_GRID_ELEMENTS) -> None:
    if elements > most:
        raise ValueError(f"{name} is too large: it asks for more than {most} elements")


def _identities(shape: tuple[int, ...], dtype: str) -> tf.Tensor:
    return tf.broadcast_to(tf.reshape(tf.eye(3, 4, dtype=dtype), [12]), shape)


def _centered(grids: Any) -> tf.Tensor:
    grids = tf.convert_to_tensor(grids)
    return grids - (tf.reduce_mean(grids, 0) - _identities((12,), grids.dtype))
