"""Rotated quantisation and its inverse in one pass, for training."""

from typing import ClassVar

import tensorflow as tf

from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from . import formats
from .arguments import at_most_32_bits, float_rows
from .hadamard_quantize import LEAST_GROUP, encoded_groups, options_of
from .hadamard_transform import sum_for_signs
from .rotation import rotate
from .signs import unit_signs


@as_written
def hadamard_fake_quantize(
    x: TensorLike,
    format: str = "int8",
    *,
    block_size: int | None = None,
    group_size: int | None = None,
    signs: TensorLike = "fixed",
    name: str | None = None,
) -> tf.Tensor:
    """`hadamard_dequantize` of `hadamard_quantize`, with the same arguments, in one pass.

    Returns:
        A tensor like `x`. Its gradient passes straight through.

    Example:
        >>> x = tf.random.normal([8, 256])
        >>> bool(tf.norm(fo.hadamard_fake_quantize(x, "int4") - x) < 0.2 * tf.norm(x))
        True
    """
    x, options = float_rows(x), options_of(format, block_size, group_size)
    rows = at_most_32_bits(x)
    y = HadamardFakeQuantize.call(rows, unit_signs(signs, rows.dtype, x), **options, name=name)
    return tf.cast(y, tf.float64) if x.dtype is tf.float64 else y


class HadamardFakeQuantize(Primitive, op="FastopsHadamardFakeQuantize"):
    # It rotates to [7, -3, -4, 2], and 7 saturates at 6.
    known: ClassVar = {
        "hadamard_fake_quantize": Known(
            lambda x: hadamard_fake_quantize(x, "mxfp4", signs=None),
            [1, 2, 3, 8],
            [0.5, 1.5, 2.5, 7.5],
            [1, 1, 1, 1],
        )
    }

    @staticmethod
    def native(
        x: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
        group_size: int,
        least_group: int = LEAST_GROUP,
        name: str | None = None,
    ) -> tf.Tensor:
        return ops.fastops_hadamard_fake_quantize(
            x, optional(signs), format, block_size, group_size, least_group, name
        )

    @staticmethod
    def portable(
        x: tf.Tensor, signs: tf.Tensor | None, *, format: str, block_size: int, group_size: int
    ) -> tf.Tensor:
        y = formats.decode(*encoded_groups(x, signs, format, block_size, group_size), format)
        rounded = rotate(tf.reshape(y, sizes(x)), signs, block_size, back=True)
        rounded = formats.within_range(rounded, x.dtype)
        exact = widen(x) if signs is None else widen(x) * tf.square(widen(signs))
        return tf.cast(tf.stop_gradient(rounded) + (exact - tf.stop_gradient(exact)), x.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        """Without the rounding, the two rotations leave signs² · x."""
        x, signs = node.inputs["x"], node.inputs["signs"]
        if signs is None:
            return {"x": grad}
        signed = widen(grad) * widen(signs)
        gradients = {"x": tf.cast(signed * widen(signs), x.dtype)}
        if node.needs("signs"):
            gradients["signs"] = sum_for_signs(2 * signed * widen(x), signs)
        return gradients

    @classmethod
    def vectorized(cls, node: Node, stacked: set[str]) -> list[tf.Tensor] | None:
        options = node.attributes("format", "block_size", "group_size", "least_group")
        return None if "signs" in stacked else [cls.native(*node.inputs.values(), **options)]
