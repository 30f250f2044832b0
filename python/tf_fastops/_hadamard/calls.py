"""The native op, and the library's base matrices. `base` is text, as the op's attribute."""

import ctypes
import math

import numpy as np
import tensorflow as tf

from .._convert import optional
from .._native import ask, ops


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


def base_matrix(n: int, base: str) -> np.ndarray:
    """H_K for size n."""
    signs = np.frombuffer(ask("hadamard_base", ctypes.c_int64(n), base.encode()).encode(), np.uint8)
    return np.where(signs == ord("+"), 1, -1).astype(np.int8).reshape(math.isqrt(signs.size), -1)
