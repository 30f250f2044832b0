"""The way back from rotated quantisation."""

from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes, unfoldable
from .._primitive import Known, Primitive
from . import formats
from .arguments import signs_as
from .hadamard_quantize import hadamard_quantize
from .hadamard_transform import sum_for_signs
from .quantized import Quantized, described
from .rotation import rotate


@as_written
def hadamard_dequantize(
    quantized: Quantized | tuple[TensorLike, TensorLike],
    format: str | None = None,
    *,
    block_size: int | None = None,
    signs: TensorLike = ...,
    dtype: Any = tf.float32,
    name: str | None = None,
) -> tf.Tensor:
    """Decode what `hadamard_quantize` gave, and rotate it back.

    Args:
        quantized: A `Quantized`, which needs none of the next three, and refuses any that disagree.
            Or its codes and scales, whose shapes give the group size.
        format: As it was for `hadamard_quantize`.
        block_size: Likewise.
        signs: Likewise. With bare codes and scales this must be given, even if it is None.
        dtype: The float type of the result.
        name: A name for the op.

    Returns:
        A tensor of the original shape. It has gradients in the signs and in float scales.

    Example:
        >>> quantized = fo.hadamard_quantize([1.0, 2.0, 3.0, 8.0])
        >>> np.round(fo.hadamard_dequantize(quantized)).tolist()
        [1.0, 2.0, 3.0, 8.0]
    """
    if isinstance(quantized, Quantized) and quantized.format:
        _check_agreement(quantized, format, block_size, signs)
    elif isinstance(quantized, Quantized | tuple | list) and len(quantized) == 2:
        quantized = described(quantized[0], quantized[1], format, block_size, signs)
    else:
        raise TypeError(
            f"quantized is {quantized!r}; it must be a Quantized, or the pair of codes and scales"
        )
    dtype = _float_type(dtype)
    computed = tf.float32 if dtype is tf.float64 else dtype
    y = HadamardDequantize.call(
        quantized.codes,
        quantized.scales,
        signs_as(computed, quantized.signs),
        format=quantized.format,
        block_size=quantized.block_size or 0,
        dtype=computed,
        name=name,
    )
    return y if computed is dtype else tf.cast(y, dtype)


def _round_trip(x: tf.Tensor) -> tf.Tensor:
    """[1, 2, 3, 8] rotates to [7, -3, -4, 2], whose scale is 1: x[0] stands in for that."""
    codes = hadamard_quantize(x, "int4", signs=None).codes
    return hadamard_dequantize((codes, x[:1]), "int4", signs=None)


class HadamardDequantize(Primitive, op="FastopsHadamardDequantize"):
    known: ClassVar = {
        "hadamard_quantize and hadamard_dequantize": Known(
            _round_trip, [1, 2, 3, 8], [1, 2, 3, 8], [14, 0, 0, 0]
        )
    }

    @staticmethod
    def native(
        codes: tf.Tensor,
        scales: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
        dtype: tf.DType = tf.float32,
        name: str | None = None,
    ) -> tf.Tensor:
        return ops.fastops_hadamard_dequantize(
            codes, scales, optional(signs), format, block_size, dtype, name
        )

    @staticmethod
    def portable(
        codes: tf.Tensor,
        scales: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
        dtype: tf.DType = tf.float32,
    ) -> tf.Tensor:
        y = rotate(rotated_values(codes, scales, format), signs, block_size, back=True)
        return tf.cast(formats.within_range(y, dtype), dtype)

    @classmethod
    def gradient(cls, node: Node, grad: tf.Tensor) -> Named:
        codes, scales, signs = node.inputs.values()
        format, block_size = node.attributes("format", "block_size").values()
        grad, gradients = widen(grad), {}
        if node.needs("signs"):
            unsigned = cls.native(codes, scales, None, format=format, block_size=block_size)
            gradients["signs"] = sum_for_signs(grad * unsigned, signs)
        if scales.dtype.is_floating and node.needs("scales"):
            values = cls.native(codes, tf.ones_like(scales), None, format=format, block_size=1)
            products, shape = rotate(grad, signs, block_size) * values, tf.shape(scales)
            group_size = tf.shape(products)[-1:] // tf.maximum(shape[-1], 1)
            groups = tf.reshape(products, tf.concat([shape, group_size], 0))
            gradients["scales"] = tf.reduce_sum(groups, -1)
        return gradients

    @classmethod
    def vectorized(cls, node: Node, stacked: set[str]) -> list[tf.Tensor] | None:
        if stacked != {"codes", "scales"}:
            return None
        options = node.attributes("format", "block_size")
        return [cls.native(*node.inputs.values(), **options, dtype=node.attribute("Ty"))]


def rotated_values(codes: tf.Tensor, scales: tf.Tensor, format: str) -> tf.Tensor:
    """The decoded rows, from TensorFlow's own ops."""
    codes = formats.unpack(unfoldable(codes), format)
    shape, groups = sizes(codes), sizes(scales)
    group_size = shape[-1] // (groups[-1] if tf.is_tensor(groups[-1]) else groups[-1] or 1)
    steps = tf.expand_dims(
        tf.cast(scales if scales.dtype.is_floating else unfoldable(scales), tf.float32), -1
    )
    values = formats.decode(tf.reshape(codes, [*groups, group_size]), steps, format)
    return tf.reshape(values, shape)


def _float_type(dtype: Any) -> tf.DType:
    for option in reversed(_convert.FLOATS):
        if dtype is option:
            return option
    try:
        return _convert.FLOATS[_convert.FLOATS.index(tf.as_dtype(dtype))]
    except (TypeError, ValueError):
        raise TypeError(
            f"dtype is {dtype!r}; it must be float16, bfloat16, float32 or float64"
        ) from None


def _check_agreement(quantized: Quantized, format: Any, block_size: Any, signs: TensorLike) -> None:
    """Signs whose values are not known yet are taken to agree."""
    if format is not None and format != quantized.format:
        raise ValueError(f"format is {format!r}, but quantized was made with {quantized.format!r}")
    if block_size is not None and block_size != quantized.block_size:
        made = quantized.block_size or "the default"
        raise ValueError(f"block_size is {block_size}, but quantized was made with {made}")
    if signs is ...:
        return
    stated = described(quantized.codes, quantized.scales, quantized.format, None, signs).signs
    if stated is None or quantized.signs is None:
        differ = stated is not quantized.signs
    else:
        given, own = map(tf.get_static_value, (stated, quantized.signs))
        differ = given is not None and own is not None and not np.array_equal(given, own)
    if differ:
        raise ValueError("signs differs from those that quantized was made with; leave it out")
