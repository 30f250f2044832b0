"""Rotation and rounding to few bits, in one pass."""

import math
from typing import Any

import tensorflow as tf

from .._convert import TensorLike, optional
from .._internals import as_written
from .._native import ops
from .._node import Node
from .._portable_parts import sizes
from .._primitive import Primitive
from . import formats
from .arguments import at_most_32_bits, float_rows, run_size
from .quantized import Quantized, made_of
from .rotation import default_block, known_length, rotate
from .signs import unit_signs

# A shorter block shares its scale with the whole row, or the scales would outweigh the codes.
LEAST_GROUP = 32


@as_written
def hadamard_quantize(
    x: TensorLike,
    format: str = "int8",
    *,
    block_size: int | None = None,
    group_size: int | None = None,
    signs: TensorLike = "fixed",
    name: str | None = None,
) -> Quantized:
    """Rotate the last axis by the normalised Hadamard transform, in float32, and round it.

    Args:
        x: A float tensor. For 4 bits, its last axis has an even length.
        format: "int8", "int4" or "mxfp4".
        block_size: Rotate each run of this length alone. By default, the largest power of two up to
            32768 that divides the axis.
        group_size: So many rotated values share a scale. It divides the axis. By default a block,
            or the whole row if a block has fewer than 32 values; for "mxfp4" 32, or the largest
            power of two below that which divides the axis.
        signs: ±1 for each place on the axis, which multiply `x` first. "fixed" is a random pattern
            that never changes. With None, data of one sign loses far more.
        name: A name for the op.

    Returns:
        The codes and scales, which have no gradient, and how they were made.

    Example:
        >>> fo.hadamard_quantize([1.0, 2.0, 3.0, 8.0], signs=None).codes.numpy().tolist()
        [127, -54, -73, 36]
    """
    x, options = at_most_32_bits(float_rows(x)), options_of(format, block_size, group_size)
    kept = typed = unit_signs(signs, x.dtype, x)
    if x.dtype is not tf.float32:
        kept = unit_signs(signs, tf.float32, x)
    codes, scales = HadamardQuantize.call(x, typed, **options, name=name)
    return made_of(codes, scales, format, options["block_size"], kept)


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
        least_group: int = LEAST_GROUP,
        name: str | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        types = formats.DTYPES[format]
        codes, scales = ops.fastops_hadamard_quantize(
            x, optional(signs), format, block_size, group_size, *types, least_group, name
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
        options = node.attributes("format", "block_size", "group_size", "least_group")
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
    *leading, length = sizes(x)
    block_size = block_size or default_block(length)
    if not group_size:
        has_values = tf.is_tensor(length) or length > 0
        group_size = length if block_size < LEAST_GROUP and has_values else block_size
    groups = tf.reshape(y, [*leading, length // group_size, group_size])
    return formats.encode(groups, format, signed_zeros=block_size == 1)
