"""The Hadamard transform as butterflies, and one product with H_K."""

import math

import numpy as np
import tensorflow as tf

from .._convert import widen
from .._forms import FormsOfCalls
from .._hadamard import calls
from .._hadamard.calls import base_matrix
from .shared import sizes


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


FORMS: FormsOfCalls = {calls.transform: transform}
