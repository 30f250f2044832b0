"""Rotation and rounding to few bits, in one pass."""

from typing import Any, NamedTuple

import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls
from .arguments import run_size, signs_as, with_signs

_quantize = replaceable(calls.quantize)
_dequantize = replaceable(calls.dequantize)
_fake_quantize = replaceable(calls.fake_quantize)


class Quantized(NamedTuple):
    """Rotated rows in few bits.

    Attributes:
        codes: int8 like the rows for "int8". Otherwise uint8 with two codes in each, the first in
            the low bits.
        scales: [..., groups]: float32, or for "mxfp4" uint8 exponents with a bias of 127.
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
    """
    x, signs = with_signs(x, signs)
    options = _options(format, block_size, group_size)
    return Quantized(*_quantize(*_at_most_32_bits(x, signs), **options, name=name))


@as_written
def hadamard_dequantize(
    quantized: tuple[TensorLike, TensorLike],
    format: str = "int8",
    *,
    block_size: int | None = None,
    signs: TensorLike = None,
    dtype: Any = tf.float32,
    name: str | None = None,
) -> tf.Tensor:
    """Decode what `hadamard_quantize` gave, and rotate it back.

    Args:
        quantized: A `Quantized`, or its codes and scales. Their shapes give the group size.
        format: As it was for `hadamard_quantize`.
        block_size: Likewise.
        signs: Likewise. They are cast to `dtype`.
        dtype: The float type of the result.
        name: A name for the op.

    Returns:
        A tensor of the original shape. It has gradients in the signs and in float scales.
    """
    code_type, scale_type = calls.FORMATS[_checked_format(format)]
    if not isinstance(quantized, tuple | list) or len(quantized) != 2:
        raise TypeError(f"quantized is {quantized!r}; it must be the pair of codes and scales")
    dtype = _float_type(dtype)
    computed = tf.float32 if dtype is tf.float64 else dtype
    y = _dequantize(
        _stored("codes", quantized[0], code_type, format),
        _stored("scales", quantized[1], scale_type, format),
        signs_as(computed, signs),
        format=format,
        block_size=run_size("block_size", block_size),
        dtype=computed,
        name=name,
    )
    return y if computed is dtype else tf.cast(y, dtype)


@as_written
def hadamard_fake_quantize(
    x: TensorLike,
    format: str = "int8",
    *,
    block_size: int | None = None,
    group_size: int | None = None,
    signs: TensorLike = None,
    name: str | None = None,
) -> tf.Tensor:
    """`hadamard_dequantize` of `hadamard_quantize`, with the same arguments, in one pass.

    Returns:
        A tensor like `x`. Its gradient is that of the two rotations without the rounding: with ±1
        signs, it passes straight through.
    """
    x, signs = with_signs(x, signs)
    options = _options(format, block_size, group_size)
    y = _fake_quantize(*_at_most_32_bits(x, signs), **options, name=name)
    return tf.cast(y, tf.float64) if x.dtype is tf.float64 else y


def _checked_format(format: Any) -> str:
    if not isinstance(format, str) or format not in calls.FORMATS:
        raise ValueError(f"format is {format!r}; it must be 'int8', 'int4' or 'mxfp4'")
    return format


def _options(format: str, block_size: int | None, group_size: int | None) -> dict[str, Any]:
    return {
        "format": _checked_format(format),
        "block_size": run_size("block_size", block_size),
        "group_size": run_size("group_size", group_size),
    }


def _at_most_32_bits(x: tf.Tensor, signs: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor | None]:
    if x.dtype is not tf.float64:
        return x, signs
    return tf.cast(x, tf.float32), None if signs is None else tf.cast(signs, tf.float32)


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


def _stored(name: str, value: TensorLike, dtype: tf.DType, format: str) -> tf.Tensor:
    """Lists adopt the format's dtype. Any other data must have it: these are stored bytes."""
    if isinstance(value, list | tuple):
        return _convert.data((dtype,), like=tf.zeros(0, dtype), **{name: value})[1]
    tensor = _convert.tensor_of(name, value)
    if tensor.dtype is not dtype and tensor.dtype != dtype:
        raise TypeError(
            f"{name} has dtype {tensor.dtype.name}; in the format {format} it must have "
            f"{dtype.name}. Pass the format that they were made with"
        )
    return tensor
