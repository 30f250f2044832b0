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


class BilateralSlice(Primitive, op="FastopsBilateralSlice"):
    native = staticmethod(slicing.any_slice)
    portable = staticmethod(portable_slice)
    gradient = staticmethod(slicing.gradient_of_slice)
    vectorized = staticmethod(slicing.vectorized_slice)
    known: ClassVar = {
        "bilateral_slice": Known(
            lambda guide: bilateral_slice(np.arange(8.0).reshape(1, 1, 1, 8, 1), guide),
            [[[0, 0.25, 0.5, 1]]],
            [0, 1.5, 3.5, 7],
            [0, 8, 8, 0],
        )
    }


class BilateralSliceGrad(Primitive, op="FastopsBilateralSliceGrad"):
    gradient = staticmethod(slicing.gradient_of_slice_gradients)


@as_written
def bilateral_slice(
    grid: TensorLike,
    guide: TensorLike,
    *,
    align_corners: bool = False,
    coords: TensorLike = None,
    grid_index: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Interpolate a bilateral grid trilinearly at each pixel.

    Pixel (y, x) reads at `(y+.5)·GH/H - .5`, `(x+.5)·GW/W - .5`, `guide·D - .5`, clamped into the
    grid.

    Args:
        grid: [B, GH, GW, D, C], or [B, GH, GW, D, Cout, columns].
        guide: [B, H, W] or [B, H, W, 1], in [0, 1].
        align_corners: Read at `y·(GH-1)/(H-1)`, `x·(GW-1)/(W-1)`, `guide·(D-1)` instead.
        coords: [B, H, W, 2]: (x, y) in [0, 1], mapped as the guide is, in place of pixel positions.
        grid_index: [B] or [B, 1]: each item's grid in a bank [N, GH, GW, D, ...].
        validate: Raise if `grid_index` is outside the bank. If False, that item is NaN, and the
            host never waits for the GPU.
        name: A name for the op.

    Returns:
        [B, H, W, C], or [B, H, W, Cout, columns].

    Example:
        >>> grid = tf.reshape([0.0, 10.0], [1, 1, 1, 2, 1])
        >>> fo.bilateral_slice(grid, [[[0.0, 0.5, 1.0]]])[0, 0, :, 0].numpy().tolist()
        [0.0, 5.0, 10.0]
    """
    check_where(guide, coords)
    grid, guide, coords = _convert.data(FLOATS, grid=grid, guide=guide, coords=coords)
    return BilateralSlice.call(
        grid,
        guide,
        None,
        coords,
        index_of(grid_index),
        align_corners=bool(align_corners),
        validate=bool(validate),
        name=name,
    )
