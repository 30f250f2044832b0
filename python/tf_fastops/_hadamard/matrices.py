"""The transform's matrices and signs. Users store weights rotated by them, so they never change."""

import ctypes
import hashlib
import math

import numpy as np

from .. import _convert
from .._convert import TensorLike
from .._internals import as_written
from .._native import ask
from .arguments import base_as_text


def base_matrix(n: int, base: str = "") -> np.ndarray:
    """H_K for size n. `base` is text, as the op's attribute."""
    signs = np.frombuffer(ask("hadamard_base", ctypes.c_int64(n), base.encode()).encode(), np.uint8)
    return np.where(signs == ord("+"), 1, -1).astype(np.int8).reshape(math.isqrt(signs.size), -1)


@as_written
def hadamard_matrix(n: int, base: TensorLike = None) -> np.ndarray:
    """Return the n by n matrix of ±1 (int8) that `hadamard_transform` applies.

    It is `kron(H_K, H_2^k)`, with Sylvester's matrix on the right. It is the same in every release.

    Example:
        >>> fo.hadamard_matrix(2).tolist()
        [[1, 1], [1, -1]]
    """
    n = _convert.size("n", _convert.integer("n", n))
    matrix = base_matrix(n, base_as_text(base))
    _convert.check_memory("n", n, n * n)
    order, size = len(matrix), n // len(matrix)
    result = np.empty((order, size, order, size), np.int8)
    result[:, 0, :, 0] = matrix
    for bit in range(size.bit_length() - 1):
        low, high = slice(0, 1 << bit), slice(1 << bit, 2 << bit)
        result[:, low, :, high] = result[:, high, :, low] = result[:, low, :, low]
        result[:, high, :, high] = -result[:, low, :, low]
    return result.reshape(n, n)


@as_written
def random_signs(n: int, seed: int) -> np.ndarray:
    """Return n values of ±1 (float32) that depend only on the seed, in every release.

    Example:
        >>> fo.random_signs(4, seed=0).tolist()
        [-1.0, 1.0, 1.0, -1.0]
    """
    n, seed = _convert.integer("n", n), _convert.integer("seed", seed)
    if n < 0:
        raise ValueError(f"n is {n}; it must be at least 0")
    _convert.check_memory("n", n, 6 * n)
    stream = hashlib.shake_128(f"tf-fastops signs {seed}".encode()).digest((n + 7) // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=n)
    return np.where(bits, np.float32(-1), np.float32(1))
