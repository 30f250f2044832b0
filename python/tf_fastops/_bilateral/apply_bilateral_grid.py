from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive
from .arguments import check_where, index_of
from .batches import bank_index
from .corners import portable_slice
from .images import BT601_LUMA, floats_for, from_unit, image_of, luma, to_unit
from .slicing import options_of, second_gradients

# It multiplies a colour by its position along the grid's depth.
RAMP = np.reshape([np.zeros((3, 4)), np.eye(3, 4)], (1, 1, 1, 2, 12))


def _as_slice(image: tf.Tensor, grid: tf.Tensor, coords: Any, grid_index: Any) -> Named:
    at = {"grid": grid, "guide": luma(image), "input": image, "coords": coords}
    return at | {"grid_index": bank_index(grid, image) if grid_index is None else grid_index}


class ApplyBilateralGrid(Primitive, op="FastopsApplyGrid"):
    known: ClassVar = {
        "apply_bilateral_grid": Known(
            lambda rgb: apply_bilateral_grid(RAMP, rgb, align_corners=True),
            [[[[0.5, 0.5, 0.5]]]],
            [0.25, 0.25, 0.25],
            [0.5 + 1.5 * weight for weight in BT601_LUMA],
        )
    }

    @staticmethod
    def native(image: Any, grid: Any, coords: Any, index: Any, **options: Any) -> tf.Tensor:
        return ops.fastops_apply_grid(image, grid, optional(coords), optional(index), **options)

    @staticmethod
    def portable(image: Any, grid: Any, coords: Any, index: Any, **options: Any) -> tf.Tensor:
        at = _as_slice(to_unit(image, grid.dtype), grid, coords, index)
        return from_unit(portable_slice(**at, **options), image.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        image, grid, coords, index = node.inputs.values()
        to_image, to_grid, to_coords = ops.fastops_apply_grid_grad(
            widen(image), grid, widen(grad), optional(coords), optional(index), **options_of(node)
        )
        gradients = {"image": tf.cast(to_image, image.dtype), "grid": to_grid}
        return gradients | ({"coords": to_coords[0]} if to_coords else {})


class ApplyBilateralGridGrad(Primitive, op="FastopsApplyGridGrad"):
    @staticmethod
    def gradient(node: Node, *grads: tf.Tensor) -> Named:
        """That of slice-apply, where a step of the image also moves the guide."""
        image, grid, backprop, coords, index = node.inputs.values()
        steps = dict(zip(["input", "grid", "coords"], grads, strict=False))
        steps["guide"] = luma(steps["input"])
        options = options_of(node) | {"derivative": 0, "has_offset": True}
        to = second_gradients(_as_slice(image, grid, coords, index), backprop, steps, options)
        weights = tf.constant(BT601_LUMA, image.dtype)
        return to | {"image": to["input"] + tf.expand_dims(to["guide"], -1) * weights}


@as_written
def apply_bilateral_grid(
    grid: TensorLike,
    image: TensorLike,
    *,
    align_corners: bool = False,
    coords: TensorLike = None,
    grid_index: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """`bilateral_slice_apply` of an RGB image, with its BT.601 luma as the guide.

    Args:
        grid: [B, GH, GW, D, 12] or [B, GH, GW, D, 3, 4], of any float type. With a batch of 1, it
            serves every image.
        image: [B, H, W, 3], of floats in [0, 1], uint8 or uint16.
        align_corners, coords, grid_index, validate, name: As for `bilateral_slice`.

    Returns:
        [B, H, W, 3], of the image's type. Integers are rounded and saturated.

    Example:
        >>> doubling = 2 * tf.eye(3, 4, batch_shape=[1, 16, 16, 8])
        >>> fo.apply_bilateral_grid(doubling, np.uint8([[[[10, 20, 200]]]])).numpy().tolist()
        [[[[20, 40, 255]]]]
    """
    image = image_of("image", image)
    if coords is not None:
        check_where(None, coords)
        coords = floats_for(image, "coords", coords)
    return ApplyBilateralGrid.call(
        image,
        floats_for(image, "grid", grid),
        coords,
        index_of(grid_index),
        align_corners=bool(align_corners),
        validate=bool(validate),
        name=name,
    )
