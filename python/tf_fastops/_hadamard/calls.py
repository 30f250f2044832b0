"""The native ops, and the library's base matrices. `base` is text, as the op's attribute."""

import ctypes
import math
from typing import Any

import numpy as np
import tensorflow as tf

from .._convert import optional
from .._native import ask, ops

# The dtypes of each format's codes and scales.
FORMATS = {
    "int8": (tf.int8, tf.float32),
    "int4": (tf.uint8, tf.float32),
    "mxfp4": (tf.uint8, tf.uint8),
}
# The options that make `transform` their rotation.
ROTATION: dict[str, Any] = {"scale": "1", "normalize": True, "axis": -1, "base": ""}


def transform(
    x: tf.Tensor,
    signs: tf.Tensor | None,
    *,
    scale: str,
    normalize: bool,
    axis: int,
    transpose: bool,
    block_size: int,
    base: str,
    name: str | None = None,
) -> tf.Tensor:
    # By position: the generated function is slow to match keywords.
    return ops.fastops_hadamard(
        x, optional(signs), scale, normalize, axis, transpose, block_size, base, name
    )


def quantize(
    x: tf.Tensor,
    signs: tf.Tensor | None,
    *,
    format: str,
    block_size: int,
    group_size: int,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    codes, scales = ops.fastops_hadamard_quantize(
        x, optional(signs), format, block_size, group_size, *FORMATS[format], name
    )
    return codes, scales


def dequantize(
    codes: tf.Tensor,
    scales: tf.Tensor,
    signs: tf.Tensor | None,
    *,
    format: str,
    block_size: int,
    dtype: tf.DType,
    name: str | None = None,
) -> tf.Tensor:
    return ops.fastops_hadamard_dequantize(
        codes, scales, optional(signs), format, block_size, dtype, name
    )


def fake_quantize(
    x: tf.Tensor,
    signs: tf.Tensor | None,
    *,
    format: str,
    block_size: int,
    group_size: int,
    name: str | None = None,
) -> tf.Tensor:
    return ops.fastops_hadamard_fake_quantize(
        x, optional(signs), format, block_size, group_size, name
    )


def default_block(length: int) -> int:
    """What a `block_size` of 0 means to the ops that quantise."""
    return math.gcd(length, 32768)


def base_matrix(n: int, base: str) -> np.ndarray:
    """H_K for size n."""
    signs = np.frombuffer(ask("hadamard_base", ctypes.c_int64(n), base.encode()).encode(), np.uint8)
    return np.where(signs == ord("+"), 1, -1).astype(np.int8).reshape(math.isqrt(signs.size), -1)
