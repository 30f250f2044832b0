from typing import ClassVar

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike
from .._internals import as_written
from .._primitive import Known, Primitive
from . import slicing
from .arguments import check_where, index_of
from .corners import portable_slice


class BilateralSliceApply(Primitive, op="FastopsBilateralSliceApply"):
    native = staticmethod(slicing.any_slice)
    portable = staticmethod(portable_slice)
    gradient = staticmethod(slicing.gradient_of_slice)
    vectorized = staticmethod(slicing.vectorized_slice)
    known: ClassVar = {
        "bilateral_slice_apply": Known(
            lambda x: bilateral_slice_apply(np.arange(12.0).reshape(1, 1, 1, 1, 12), [[[0]]], x),
            [[[[1, 2, 3]]]],
            [11, 39, 67],
            [12, 15, 18],
        )
    }


class BilateralSliceApplyGrad(Primitive, op="FastopsBilateralSliceApplyGrad"):
    gradient = staticmethod(slicing.gradient_of_slice_gradients)


@as_written
def bilateral_slice_apply(
    grid: TensorLike,
    guide: TensorLike,
    input: TensorLike,
    has_offset: bool = True,
    *,
    align_corners: bool = False,
    coords: TensorLike = None,
    grid_index: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Multiply each pixel by the matrix that `bilateral_slice` gives it, without storing those.

    Args:
        grid: [B, GH, GW, D, Cout·(Cin + has_offset)], row-major with the offset last in each row,
            or [B, GH, GW, D, Cout, Cin + has_offset].
        guide: [B, H, W] or [B, H, W, 1], in [0, 1].
        input: [B, H, W, Cin].
        has_offset: Whether each row ends in a term that is added.
        align_corners, coords, grid_index, validate, name: As for `bilateral_slice`.

    Returns:
        [B, H, W, Cout].

    Example:
        >>> doubling = 2 * tf.eye(3, 4, batch_shape=[1, 16, 16, 8])
        >>> fo.bilateral_slice_apply(doubling, [[[0.5]]], [[[[1, 2, 3]]]]).numpy().tolist()
        [[[[2.0, 4.0, 6.0]]]]
    """
    check_where(guide, coords)
    input, grid, guide, coords = _convert.data(
        FLOATS, input=input, grid=grid, guide=guide, coords=coords
    )
    return BilateralSliceApply.call(
        grid,
        guide,
        input,
        coords,
        index_of(grid_index),
        has_offset=bool(has_offset),
        align_corners=bool(align_corners),
        validate=bool(validate),
        name=name,
    )
