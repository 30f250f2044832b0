"""The signs of the ops that quantise: ±1, and by default a fixed random pattern."""

import functools

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._internals import last_size
from .arguments import FLOATS_BY_ID, are_kept, signs_as
from .matrices import random_signs

# Users store bytes that were made with the fixed signs, so these never change.
_PERIOD, _SEED = 32768, 0


def unit_signs(
    signs: TensorLike, dtype: tf.DType, rows: tf.Tensor, per_element: int = 1
) -> tf.Tensor | None:
    """The argument as a tensor. A row is `per_element` times as long as the last axis of `rows`."""
    if signs is None:
        return None
    if isinstance(signs, str):
        if signs != "fixed":
            raise ValueError(f"signs is {signs!r}; it must be 'fixed', None or a vector of ±1")
        return _fixed(dtype, rows, per_element)
    if are_kept(signs):
        _check_bytes(signs.tobytes(), signs.dtype)
    else:
        (signs,) = _convert.data(_convert.FLOATS + _convert.INTEGERS, signs=signs)
        if (known := tf.get_static_value(signs)) is not None:
            _check(known)
    return signs_as(dtype, signs)


def _check(signs: np.ndarray) -> None:
    if not (right := np.abs(signs) == 1).all():
        raise ValueError(
            f"signs has the value {signs[~right][0]}; each must be 1 or -1, or the rotation is not "
            "undone. Apply any other factor to the data"
        )


@functools.lru_cache(maxsize=32)
def _check_bytes(entries: bytes, dtype: np.dtype) -> None:
    _check(np.frombuffer(entries, dtype))


def _fixed(dtype: tf.DType, rows: tf.Tensor, per_element: int) -> tf.Tensor | None:
    if (length := last_size(rows)) is None:
        if rows.shape.rank == 0:
            return None  # the op refuses a scalar
        positions = tf.range(tf.shape(rows, tf.int64)[-1] * per_element) % _PERIOD
        return tf.gather(_pattern(_PERIOD, id(dtype)), positions)
    length *= per_element
    if tf.executing_eagerly() and length <= 4 * _PERIOD:
        return _kept_pattern(length, id(dtype))
    return _pattern(length, id(dtype))


def _pattern(length: int, dtype_id: int) -> tf.Tensor:
    dtype = FLOATS_BY_ID[dtype_id].as_numpy_dtype
    period = tf.constant(random_signs(min(length, _PERIOD), _SEED).astype(dtype))
    return period if length <= _PERIOD else tf.tile(period, [-(-length // _PERIOD)])[:length]


@functools.lru_cache(maxsize=32)
def _kept_pattern(length: int, dtype_id: int) -> tf.Tensor:
    with tf.device("/CPU:0"):
        return _pattern(length, dtype_id)
