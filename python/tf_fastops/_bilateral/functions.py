"""Bilateral slice, slice-apply and splat."""

from typing import Any

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls

_slice_grid = replaceable(calls.slice_grid)
_splat = replaceable(calls.splat)


def _check_positions(name: str, array: np.ndarray) -> None:
    """NumPy integers would adopt the float dtype as they are, and so read the edge of the grid."""
    if array.dtype.kind not in "iu":
        return
    if array.dtype.name in ("uint8", "uint16") or ((array < 0) | (array > 1)).any():
        raise TypeError(
            f"{name} has dtype {array.dtype}; it must hold floats in [0, 1], "
            "so divide it by its full range"
        )


def check_where(guide: TensorLike, coords: TensorLike) -> None:
    if isinstance(guide, np.ndarray):
        _check_positions("guide", guide)
    if isinstance(coords, np.ndarray):
        _check_positions("coords", coords)


def grid_sizes(shape: Any) -> list[Size]:
    match shape:
        case (height, width, depth) if type(height) is type(width) is type(depth) is int:
            if 0 <= height | width | depth <= _convert.INT64_MAX:  # the usual case, in one step
                return [height, width, depth]
    if _convert.is_tensor(shape) and shape.shape.is_compatible_with([3]):
        shape = tf.unstack(_convert.tensor_of("grid_shape", shape), 3)
    if _convert.is_tensor(shape) or not hasattr(shape, "__len__") or len(shape) != 3:
        raise ValueError(f"grid_shape is {shape!r}; it must be (GH, GW, D)")
    return [_convert.size("a size in grid_shape", size) for size in shape]


def index_of(value: TensorLike) -> tf.Tensor | None:
    return None if value is None else _convert.indices("grid_index", value)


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
    """
    check_where(guide, coords)
    grid, guide, coords = _convert.data(FLOATS, grid=grid, guide=guide, coords=coords)
    return _slice_grid(
        grid,
        guide,
        None,
        coords,
        index_of(grid_index),
        align_corners=bool(align_corners),
        validate=bool(validate),
        name=name,
    )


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
    """
    check_where(guide, coords)
    input, grid, guide, coords = _convert.data(
        FLOATS, input=input, grid=grid, guide=guide, coords=coords
    )
    return _slice_grid(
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
    """
    check_where(guide, coords)
    values, guide, coords = _convert.data(FLOATS, values=values, guide=guide, coords=coords)
    sizes = grid_sizes(grid_shape)
    return _splat(values, guide, sizes, coords, align_corners=bool(align_corners), name=name)
