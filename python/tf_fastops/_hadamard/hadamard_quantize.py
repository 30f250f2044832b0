"""Rotation and rounding to few bits, in one pass."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from .._convert import TensorLike, optional
from .._internals import as_written
from .._native import ops
from .._node import Node
from .._portable_parts import sizes
from .._primitive import Primitive
from . import formats
from .arguments import at_most_32_bits, run_size, with_signs
from .rotation import default_block, known_length, rotate


class Quantized(NamedTuple):
    """Rotated rows in few bits.

    Attributes:
        codes: int8 like the rows for "int8". Otherwise uint8 with two codes in each, the first in
            the low bits.
        scales: [..., groups]: float32, or for "mxfp4" uint8 exponents with a bias of 127.

    Example:
        >>> codes, scales = fo.hadamard_quantize(tf.ones([3, 64]), "int4")
        >>> codes.shape, scales.shape
        (TensorShape([3, 32]), TensorShape([3, 1]))
    """

    codes: tf.Tensor
    scales: tf.Tensor


@as_written
def hadamard_quantize(
    x: TensorLike,
    format: str = "int8",
    *,
    block_size: int | None = None,
    group_size: int | None = None,
    signs: TensorLike = None,
    name: str | None = None,
) -> Quantized:
    """Rotate the last axis by the normalised Hadamard transform, in float32, and round it.

    Args:
        x: A float tensor. For 4 bits, its last axis has an even length.
        format: "int8", "int4" or "mxfp4".
        block_size: Rotate each run of this length alone. By default, the largest power of two up to
            32768 that divides the axis.
        group_size: So many rotated values share a scale. It divides the axis. By default a block;
            for "mxfp4" 32, or the largest power of two below that which divides the axis.
        signs: A vector as long as the axis, which multiplies `x` first.
        name: A name for the op.

    Returns:
        The codes and scales, which have no gradient.

    Example:
        >>> fo.hadamard_quantize([1.0, 2.0, 3.0, 8.0], signs=None).codes.numpy().tolist()
        [127, -54, -73, 36]
    """
    x, signs = at_most_32_bits(*with_signs(x, signs))
    options = options_of(format, block_size, group_size)
    return Quantized(*HadamardQuantize.call(x, signs, **options, name=name))


class HadamardQuantize(Primitive, op="FastopsHadamardQuantize"):
    """The doctor checks it with `HadamardDequantize`, since it has no gradient."""

    @staticmethod
    def native(
        x: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
        group_size: int,
        name: str | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        codes, scales = ops.fastops_hadamard_quantize(
            x, optional(signs), format, block_size, group_size, *formats.DTYPES[format], name
        )
        return codes, scales

    @staticmethod
    def portable(
        x: tf.Tensor, signs: tf.Tensor | None, *, format: str, block_size: int, group_size: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        codes, scales = encoded_groups(x, signs, format, block_size, group_size)
        scales = tf.cast(tf.squeeze(scales, -1), formats.DTYPES[format][1])
        return formats.pack(tf.reshape(codes, sizes(x)), format), scales

    @classmethod
    def vectorized(cls, node: Node, stacked: set[str]) -> Any:
        options = node.attributes("format", "block_size", "group_size")
        return None if "signs" in stacked else cls.native(*node.inputs.values(), **options)


def options_of(format: str, block_size: int | None, group_size: int | None) -> dict[str, Any]:
    return {
        "format": formats.checked(format),
        "block_size": run_size("block_size", block_size),
        "group_size": run_size("group_size", group_size),
    }


def encoded_groups(
    x: tf.Tensor, signs: tf.Tensor | None, format: str, block_size: int, group_size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Codes as [..., groups, group_size] and scales as [..., groups, 1], both in float32."""
    y = tf.stop_gradient(rotate(x, signs, block_size))
    if not group_size and format == "mxfp4":
        group_size = math.gcd(known_length(x, "group_size"), 32)
    group_size = group_size or block_size or default_block(x.shape[-1])
    *leading, length = sizes(x)
    return formats.encode(tf.reshape(y, [*leading, length // group_size, group_size]), format)
