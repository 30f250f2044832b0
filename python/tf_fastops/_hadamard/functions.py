"""The fast Hadamard transform, its matrices and its signs."""

import hashlib
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls
from .arguments import base_as_text, run_size, with_signs

_transform = replaceable(calls.transform)


@as_written
def hadamard_transform(
    x: TensorLike,
    scale: TensorLike = 1.0,
    *,
    normalize: bool = False,
    axis: int = -1,
    transpose: bool = False,
    block_size: int | None = None,
    signs: TensorLike = None,
    base: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """Compute `scale · H (signs ⊙ x)` along `axis`, where H is `hadamard_matrix(n, base)`.

    Args:
        x: A float tensor whose `axis` has length n = K·2^k. Nothing is padded or cut off.
        scale: A number. A scalar tensor or variable has a gradient, and takes a pass of its own.
        normalize: Also divide by √n, which makes the transform orthonormal.
        axis: The axis to transform.
        transpose: Compute `scale · signs ⊙ (Hᵀ x)`: with `normalize` and ±1 signs, the inverse.
        block_size: Transform each run of this length alone. It is then n.
        signs: A vector as long as the axis.
        base: Your own K by K Hadamard matrix, in place of the built-in one.
        name: A name for the op.

    Returns:
        A tensor like `x`.
    """
    x, signs = with_signs(x, signs)
    dtype, scaled_after = None, _convert.is_tensor(scale)
    if scaled_after:  # in float32: 16-bit data is rounded once, and cannot overflow on the way
        dtype, x = x.dtype, _convert.widen(x)
        signs = None if signs is None else _convert.widen(signs)
    y = _transform(
        x,
        signs,
        scale="1" if scaled_after else repr(_real_number(scale)),
        normalize=bool(normalize),
        axis=_convert.attribute("axis", axis),
        transpose=bool(transpose),
        block_size=run_size("block_size", block_size),
        base=base_as_text(base),
        name=name,
    )
    return tf.cast(y * tf.cast(_real_scalar(scale), y.dtype), dtype) if scaled_after else y


@as_written
def hadamard_matrix(n: int, base: TensorLike = None, *, name: str | None = None) -> np.ndarray:
    """Return the n by n matrix of ±1 (int8) that `hadamard_transform` applies.

    It is `kron(H_K, H_2^k)`, with Sylvester's matrix on the right. It is the same in every release.
    """
    matrix = calls.base_matrix(_convert.size("n", _convert.integer("n", n)), base_as_text(base))
    order, size = len(matrix), int(n) // len(matrix)
    result = np.empty((order, size, order, size), np.int8)  # first, so that a huge n fails at once
    result[:, 0, :, 0] = matrix
    for bit in range(size.bit_length() - 1):
        low, high = slice(0, 1 << bit), slice(1 << bit, 2 << bit)
        result[:, low, :, high] = result[:, high, :, low] = result[:, low, :, low]
        result[:, high, :, high] = -result[:, low, :, low]
    return result.reshape(order * size, -1)


@as_written
def random_signs(n: int, seed: int, *, name: str | None = None) -> np.ndarray:
    """Return n values of ±1 (float32) that depend only on the seed, in every release."""
    n, seed = _convert.attribute("n", n), _convert.integer("seed", seed)
    if n < 0:
        raise ValueError(f"n is {n}; it must be at least 0")
    stream = hashlib.shake_128(f"tf-fastops signs {seed}".encode()).digest((n + 7) // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=n)
    return 1 - 2 * bits.astype(np.float32)


def _real_number(scale: Any) -> float:
    if type(scale) is float:  # the usual case, which NumPy would slow
        return scale
    number = _convert.array_of("scale", scale)
    if number.ndim or number.dtype.kind not in "iufV":
        raise TypeError(f"scale is {scale!r}; it must be a real number")
    return float(number)


def _real_scalar(scale: TensorLike) -> tf.Tensor:
    tensor = _convert.tensor_of("scale", scale)
    if tensor.shape.rank or not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        raise TypeError(f"scale is {scale!r}; it must be a real number")
    return tf.ensure_shape(tensor, []) if tensor.shape.rank is None else tensor
