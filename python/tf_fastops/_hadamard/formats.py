"""The formats of rotated quantisation, without the bit operations that LiteRT and ONNX lack.

Between packing and unpacking, codes and scales are float32. An mxfp4 code is then 0 to 15, and its
scale the biased exponent.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from .._portable_parts import sizes

# Those of each format's codes and scales.
DTYPES = {
    "int8": (tf.int8, tf.float32),
    "int4": (tf.uint8, tf.float32),
    "mxfp4": (tf.uint8, tf.uint8),
}
_FLOAT32 = np.finfo(np.float32)
_LARGEST_CODES = {"int8": 127.0, "int4": 7.0}
_E2M1 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel().astype(np.float32)
_STEPS = np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32)  # by exponent
_NAN_EXPONENT = 255.0


def checked(format: Any, name: str = "format") -> str:
    if not isinstance(format, str) or format not in DTYPES:
        raise ValueError(f"{name} is {format!r}; it must be 'int8', 'int4' or 'mxfp4'")
    return format


def _look_up(table: np.ndarray, numbers: tf.Tensor) -> tf.Tensor:
    return tf.gather(table, tf.cast(numbers, tf.int32))


def _exponents(largest: tf.Tensor) -> tf.Tensor:
    """⌊log₂ largest⌋ - 2 with its bias. The logarithm only finds the nearest power of two."""
    largest = tf.clip_by_value(largest, 2.0**-125, _FLOAT32.max)
    nearest = tf.minimum(tf.round(tf.math.log(largest) / np.float32(np.log(2))) + 127, 254)
    return nearest - tf.cast(largest < _look_up(_STEPS, nearest), tf.float32) - 2


def encode(
    groups: tf.Tensor, format: str, signed_zeros: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    """The codes, and a scale for the whole of the last axis."""
    finite = tf.reduce_all(tf.abs(groups) <= _FLOAT32.max, -1, keepdims=True)
    groups = tf.where(finite, groups, 0.0)
    largest = tf.reduce_max(tf.abs(groups), -1, keepdims=True)
    if format == "mxfp4":
        exponents = _exponents(largest)
        a = tf.abs(groups) * _look_up(_STEPS, 254 - exponents)
        places = tf.minimum(tf.round(2 * a), tf.minimum(tf.round(a) + 2, tf.round(a / 2) + 4))
        negative = (groups < 0) | (1 / groups < 0) if signed_zeros else groups < 0
        codes = tf.minimum(places, 7) + 8 * tf.cast(negative, tf.float32)
        return codes, tf.where(finite, exponents, _NAN_EXPONENT)
    # Not a constant divisor, which an optimiser would replace by its rounded reciprocal.
    scales = largest / tf.where(finite, _LARGEST_CODES[format], np.nan)
    scales = tf.where(scales < _FLOAT32.tiny, 0.0, scales)
    return tf.where(scales > 0, tf.round(groups / scales), 0.0), scales


def decode(codes: tf.Tensor, scales: tf.Tensor, format: str) -> tf.Tensor:
    if format == "mxfp4":
        # The least step is denormal, which a CPU takes for 0: the values take half of it.
        values = _look_up(_E2M1, codes)
        return tf.where(scales > 0, values, values / 2) * _look_up(_STEPS, tf.maximum(scales, 1))
    return codes * scales


def within_range(y: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """As `within_float16` of the kernels."""
    if dtype != tf.float16:
        return y
    largest = float(dtype.max)
    return tf.where(tf.abs(y) < 2 * largest, tf.clip_by_value(y, -largest, largest), y)


def pack(codes: tf.Tensor, format: str) -> tf.Tensor:
    if format == "int8":
        return tf.cast(codes, tf.int8)
    *leading, length = sizes(codes)
    pairs = tf.reshape(tf.where(codes < 0, codes + 16, codes), [*leading, length // 2, 2])
    return tf.cast(tf.reduce_sum(pairs * [1.0, 16.0], -1), tf.uint8)


def unpack(packed: tf.Tensor, format: str) -> tf.Tensor:
    numbers = tf.cast(packed, tf.float32)
    if format == "int8":
        return numbers
    *leading, length = sizes(packed)
    high = tf.floor(numbers / 16)
    codes = tf.reshape(tf.stack([numbers - 16 * high, high], -1), [*leading, 2 * length])
    return codes if format == "mxfp4" else tf.where(codes > 7, codes - 16, codes)
