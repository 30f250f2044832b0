"""Exact scaling by powers of two, which keeps float32 in range: LiteRT has no float64."""

import math

import numpy as np
import tensorflow as tf


def _largest_exponent(dtype: tf.DType) -> int:
    """Up to this, both a power of two and its reciprocal are normal numbers."""
    return -int(np.finfo(dtype.as_numpy_dtype).minexp)


def exponent(x: tf.Tensor) -> tf.Tensor:
    """That of the nearest power of two, as int32. It is 0 for 0, an infinity and NaN."""
    size, most = tf.stop_gradient(tf.abs(x)), _largest_exponent(x.dtype)
    size = tf.where((size > 0) & (size <= x.dtype.max), size, tf.ones_like(size))
    nearest = tf.cast(tf.round(tf.math.log(size) / math.log(2)), tf.int32)
    return tf.clip_by_value(nearest, -most, most)


def power_of_two(exponents: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """From a table, since `pow` need not be exact. Exponents are clipped to the normal range."""
    most = _largest_exponent(dtype)
    powers = np.ldexp(1.0, np.arange(-most, most + 1)).astype(dtype.as_numpy_dtype)
    return tf.gather(powers, tf.clip_by_value(exponents, -most, most) + most)


def split(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A factor near 1 and an exponent, which `join` makes x again."""
    exponents = exponent(x)
    return x * power_of_two(-exponents, x.dtype), exponents


def join(x: tf.Tensor, exponents: tf.Tensor) -> tf.Tensor:
    """`x * 2**exponents`, even if that power is out of range."""
    x, own = split(x)
    half = (exponents + own) // 2
    return x * power_of_two(half, x.dtype) * power_of_two(exponents + own - half, x.dtype)
