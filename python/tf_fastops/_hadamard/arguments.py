"""Conversions that the family's functions share. A small eager call is mostly these."""

import functools

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._internals import EagerTensor

FLOATS_BY_ID = {id(dtype): dtype for dtype in _convert.FLOATS}  # a dtype's hash and `==` are slow
_MOST_SIGNS_KEPT = 1 << 15


def are_kept(signs: TensorLike) -> bool:
    return (
        type(signs) is np.ndarray
        and signs.ndim == 1
        and len(signs) <= _MOST_SIGNS_KEPT
        and signs.dtype.char in "bilefd"
        and tf.executing_eagerly()
    )


@functools.lru_cache(maxsize=32)
def _kept_signs(entries: bytes, stored: np.dtype, dtype_id: int) -> tf.Tensor:
    """A new tensor takes as long as a small op, and the same signs come again and again."""
    with tf.device("/CPU:0"):
        return tf.constant(
            np.frombuffer(entries, stored).astype(FLOATS_BY_ID[dtype_id].as_numpy_dtype)
        )


def with_signs(x: TensorLike, signs: TensorLike) -> list[tf.Tensor]:
    """Both as tensors of one float dtype. The signs may stay None."""
    if type(x) is EagerTensor and id(dtype := x.dtype) in FLOATS_BY_ID:
        if signs is None or (type(signs) is EagerTensor and signs.dtype is dtype):
            return [x, signs]
        if are_kept(signs):
            return [x, _kept_signs(signs.tobytes(), signs.dtype, id(dtype))]
    return _convert.data(_convert.FLOATS, x=x, signs=signs)


def signs_as(dtype: tf.DType, signs: TensorLike) -> tf.Tensor | None:
    if signs is None or (isinstance(signs, tf.Tensor) and signs.dtype is dtype):
        return signs
    if are_kept(signs):
        return _kept_signs(signs.tobytes(), signs.dtype, id(dtype))
    (tensor,) = _convert.data(_convert.FLOATS + _convert.INTEGERS, signs=signs)
    return tensor if tensor.dtype is dtype else tf.cast(tensor, dtype)


def float_rows(x: TensorLike) -> tf.Tensor:
    if type(x) is EagerTensor and id(x.dtype) in FLOATS_BY_ID:
        return x
    return _convert.data(_convert.FLOATS, x=x)[0]


def at_most_32_bits(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.float32) if x.dtype is tf.float64 else x


def run_size(name: str, size: int | None) -> int:
    """The op's attribute, for which 0 asks for the default."""
    if size is None:
        return 0
    if (number := _convert.attribute(name, size)) < 1:
        raise ValueError(f"{name} is {size}; it must be at least 1")
    return number


def base_as_text(base: TensorLike) -> str:
    if base is None:
        return ""
    if type(base) is not np.ndarray:
        known = tf.get_static_value(base) if _convert.is_tensor(base) else base
        if known is None:
            raise TypeError(f"base is {base!r}; it must be a Python or NumPy value")
        base = _convert.array_of("base", known)
    if base.ndim != 2 or not 0 < len(base) == base.shape[1]:
        raise ValueError(f"base has shape {base.shape}; it must be a square matrix")
    if base.dtype.hasobject:
        return _signs_as_text(base)
    return _bytes_as_text(base.tobytes(), base.dtype)


@functools.lru_cache(maxsize=8)
def _bytes_as_text(entries: bytes, dtype: np.dtype) -> str:
    return _signs_as_text(np.frombuffer(entries, dtype))


def _signs_as_text(entries: np.ndarray) -> str:
    if not ((entries == 1) | (entries == -1)).all():
        raise ValueError("base is not a Hadamard matrix: every entry must be 1 or -1")
    return np.where(entries == 1, b"+", b"-").tobytes().decode()
