"""The Hadamard transform as butterflies and one product with H_K, and rotated quantisation."""

import math

import numpy as np
import tensorflow as tf

from .._convert import widen
from .._forms import FormsOfCalls
from .._hadamard import calls
from .._hadamard.calls import base_matrix, default_block
from .._portable_parts import sizes
from . import formats


def _sylvester(runs: tf.Tensor, size: int) -> tf.Tensor:
    """Each stage transforms the top bit of the position and makes it the bottom one."""
    for _ in range(size.bit_length() - 1):
        low, high = tf.split(tf.reshape(runs, [-1, size]), 2, axis=1)
        runs = tf.stack([low + high, low - high], 2)
    return runs


def _mix_runs(runs: tf.Tensor, matrix: np.ndarray, size: int) -> tf.Tensor:
    """`matrix` times each group of runs. A GPU's matmul would round them to TensorFloat-32."""
    order = len(matrix)
    columns = matrix.T[..., None].astype(runs.dtype.as_numpy_dtype)
    parts = tf.split(tf.reshape(runs, [-1, order, size]), order, axis=1)
    total = parts[0] * tf.constant(columns[0])
    for part, column in zip(parts[1:], columns[1:], strict=True):
        total += part * tf.constant(column)
    return total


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
) -> tf.Tensor:
    n = block_size or x.shape[axis]
    if n is None:
        raise ValueError(
            f"x has shape {x.shape}; inside fo.portable(), axis {axis} needs a known length, "
            "or a block_size"
        )
    matrix = base_matrix(n, base)
    order, size = len(matrix), n // len(matrix)
    swap = list(range(x.shape.rank))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    moved = swap != sorted(swap)

    y = tf.transpose(widen(x), swap) if moved else widen(x)
    shape = sizes(y)
    if signs is not None and not transpose:
        y *= widen(signs)
    y = _sylvester(y, size)
    if order > 1:
        y = _mix_runs(y, matrix.T if transpose else matrix, size)
    y = tf.reshape(y, shape) * (float(scale) / (math.sqrt(n) if normalize else 1))
    if signs is not None and transpose:
        y *= widen(signs)
    return tf.cast(tf.transpose(y, swap) if moved else y, x.dtype)


def _known_length(x: tf.Tensor, instead: str) -> int:
    length: int | None = x.shape[-1]
    if length is None:
        raise ValueError(
            f"inside fo.portable(), the last axis of {x.shape} needs a known length, or a {instead}"
        )
    return length


def _rotate(x: tf.Tensor, signs: tf.Tensor | None, block_size: int, back: bool) -> tf.Tensor:
    block_size = block_size or default_block(_known_length(x, "block_size"))
    return transform(widen(x), signs, transpose=back, block_size=block_size, **calls.ROTATION)


def _encode(
    x: tf.Tensor, signs: tf.Tensor | None, format: str, block_size: int, group_size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Codes as [..., groups, group_size] and scales as [..., groups, 1], both in float32."""
    y = tf.stop_gradient(_rotate(x, signs, block_size, back=False))
    if not group_size and format == "mxfp4":
        group_size = math.gcd(_known_length(x, "group_size"), 32)
    group_size = group_size or block_size or default_block(x.shape[-1])
    *leading, length = sizes(x)
    return formats.encode(tf.reshape(y, [*leading, length // group_size, group_size]), format)


def quantize(
    x: tf.Tensor, signs: tf.Tensor | None, *, format: str, block_size: int, group_size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    codes, scales = _encode(x, signs, format, block_size, group_size)
    scales = tf.cast(tf.squeeze(scales, -1), calls.FORMATS[format][1])
    return formats.pack(tf.reshape(codes, sizes(x)), format), scales


def dequantize(
    codes: tf.Tensor,
    scales: tf.Tensor,
    signs: tf.Tensor | None,
    *,
    format: str,
    block_size: int,
    dtype: tf.DType,
) -> tf.Tensor:
    codes = formats.unpack(codes, format)
    shape, groups = sizes(codes), sizes(scales)
    group_size = shape[-1] // (groups[-1] if tf.is_tensor(groups[-1]) else groups[-1] or 1)
    steps = tf.expand_dims(tf.cast(scales, tf.float32), -1)
    y = formats.decode(tf.reshape(codes, [*groups, group_size]), steps, format)
    return tf.cast(_rotate(tf.reshape(y, shape), signs, block_size, back=True), dtype)


def fake_quantize(
    x: tf.Tensor, signs: tf.Tensor | None, *, format: str, block_size: int, group_size: int
) -> tf.Tensor:
    y = formats.decode(*_encode(x, signs, format, block_size, group_size), format)
    rounded = _rotate(tf.reshape(y, sizes(x)), signs, block_size, back=True)
    exact = widen(x) if signs is None else widen(x) * tf.square(widen(signs))
    return tf.cast(tf.stop_gradient(rounded) + (exact - tf.stop_gradient(exact)), x.dtype)


FORMS: FormsOfCalls = {
    calls.transform: transform,
    calls.quantize: quantize,
    calls.dequantize: dequantize,
    calls.fake_quantize: fake_quantize,
}
