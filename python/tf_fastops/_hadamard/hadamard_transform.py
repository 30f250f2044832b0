"""The fast Hadamard transform. Its gradient is the same op, transposed."""

import math
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from .arguments import base_as_text, run_size, with_signs
from .matrices import base_matrix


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

    Example:
        >>> fo.hadamard_transform([1.0, 2.0, 3.0, 4.0]).numpy().tolist()
        [10.0, -2.0, -4.0, 0.0]
    """
    x, signs = with_signs(x, signs)
    dtype, scaled_after = None, _convert.is_tensor(scale)
    if scaled_after:  # in float32: 16-bit data is rounded once, and cannot overflow on the way
        dtype, x = x.dtype, widen(x)
        signs = None if signs is None else widen(signs)
    y = HadamardTransform.call(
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


class HadamardTransform(Primitive, op="FastopsHadamard"):
    known: ClassVar = {
        "hadamard_transform": Known(hadamard_transform, [1, 2, 3, 4], [10, -2, -4, 0], [4, 0, 0, 0])
    }

    @staticmethod
    def native(
        x: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        transpose: bool,
        block_size: int,
        scale: str = "1",
        normalize: bool = True,
        axis: int = -1,
        base: str = "",
        name: str | None = None,
    ) -> tf.Tensor:
        # By position: the generated function is slow to match keywords.
        return ops.fastops_hadamard(
            x, optional(signs), scale, normalize, axis, transpose, block_size, base, name
        )

    @staticmethod
    def portable(
        x: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        transpose: bool,
        block_size: int,
        scale: str = "1",
        normalize: bool = True,
        axis: int = -1,
        base: str = "",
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

    @classmethod
    def gradient(cls, node: Node, grad: tf.Tensor) -> Named:
        x, signs = node.inputs["x"], node.inputs["signs"]
        options = node.attributes("scale", "normalize", "axis", "block_size", "base")
        transposed = node.attribute("transpose")
        gradients = {"x": cls.native(grad, signs, transpose=not transposed, **options)}
        if node.needs("signs"):
            signed, other = map(widen, (grad, x) if transposed else (x, grad))
            products = signed * cls.native(other, None, transpose=True, **options)
            gradients["signs"] = sum_for_signs(products, signs, options["axis"])
        return gradients

    @classmethod
    def vectorized(cls, node: Node, stacked: set[str]) -> list[tf.Tensor] | None:
        if "signs" in stacked:
            return None
        options = node.attributes("scale", "normalize", "axis", "transpose", "block_size", "base")
        options["axis"] += options["axis"] >= 0
        return [cls.native(*node.inputs.values(), **options)]


def sum_for_signs(products: tf.Tensor, signs: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """The sum over every other axis."""
    rank = tf.rank(products)
    return tf.cast(tf.reduce_sum(products, (tf.range(1, rank) + axis) % rank), signs.dtype)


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
