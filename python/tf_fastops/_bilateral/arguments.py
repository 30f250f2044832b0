"""Checks of the arguments that the ops cannot see as they were given."""

import numbers
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import Size, TensorLike

MOST_GRID_ELEMENTS = 2**28  # kMaxGridElements of the kernels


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
            if 0 <= height | width | depth < 512:  # the usual case, in one step
                return [height, width, depth]
    if _convert.is_tensor(shape) and shape.shape.is_compatible_with([3]):
        shape = tf.unstack(_convert.tensor_of("grid_shape", shape), 3)
    if _convert.is_tensor(shape) or not hasattr(shape, "__len__") or len(shape) != 3:
        raise ValueError(f"grid_shape is {shape!r}; it must be (GH, GW, D)")
    return [_convert.size("a size in grid_shape", size) for size in shape]


def index_of(value: TensorLike) -> tf.Tensor | None:
    return None if value is None else _convert.indices("grid_index", value)


def finite_number(name: str, value: Any, may_be_zero: bool = False) -> float:
    number = tf.get_static_value(value) if _convert.is_tensor(value) else value
    number = number.item() if getattr(number, "shape", None) == () else number
    is_real = isinstance(number, numbers.Real) and not isinstance(number, bool)
    if not is_real:
        raise TypeError(f"{name} is {value!r}; it must be a number that is known when tracing")
    if not abs(number) <= sys.float_info.max:
        said = "too large" if isinstance(number, numbers.Rational) else number
        raise ValueError(f"{name} is {said}; it must be a finite float")
    if float(number) <= 0 and not (may_be_zero and number == 0):
        raise ValueError(f"{name} is {number}; it must be {'0 or ' * may_be_zero}above 0")
    return float(number)
