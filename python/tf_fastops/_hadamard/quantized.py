"""Rotated rows in few bits, with all that it takes to decode them."""

from collections.abc import Iterator
from typing import Any, Optional

import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._internals import as_written, last_size
from . import formats
from .arguments import run_size
from .rotation import default_block
from .signs import unit_signs


class Quantized(tf.experimental.ExtensionType):
    """Rotated rows in few bits. It unpacks as `codes, scales`, and passes through `tf.function`.

    `hadamard_quantize` makes one. To rebuild one from stored bytes, give all five attributes.

    Attributes:
        codes: int8 like the rows for "int8". Otherwise uint8 with two codes in each, the first in
            the low bits.
        scales: [..., groups]: float32, or for "mxfp4" uint8 exponents with a bias of 127.
        format: "int8", "int4" or "mxfp4". None if only codes and scales were given.
        block_size: The length of each rotated run. None if that is the default for a length that
            is not known yet.
        signs: float32, as long as a row; or None.

    Example:
        >>> q = fo.hadamard_quantize(tf.ones([3, 64]), "int4")
        >>> codes, scales = q
        >>> again = fo.Quantized(codes, scales, format="int4", block_size=64, signs=q.signs)
        >>> fo.hadamard_dequantize(again).shape
        TensorShape([3, 64])
    """

    __name__ = "tf_fastops.Quantized"  # in a SavedModel's signatures

    codes: tf.Tensor
    scales: tf.Tensor
    format: Optional[str]  # noqa: UP045  (TensorFlow does not know `|`)
    block_size: Optional[int]  # noqa: UP045
    signs: Optional[tf.Tensor]  # noqa: UP045

    @as_written
    def __init__(
        self,
        codes: TensorLike,
        scales: TensorLike,
        format: str | None = None,
        block_size: int | None = None,
        signs: TensorLike = ...,
    ) -> None:
        if format is None and block_size is None and signs is ...:
            codes, scales = _convert.tensor_of("codes", codes), _convert.tensor_of("scales", scales)
            self.__dict__.update(vars(made_of(codes, scales, None, None, None)))
        else:
            self.__dict__.update(vars(described(codes, scales, format, block_size, signs)))

    def __iter__(self) -> Iterator[tf.Tensor]:
        return iter((self.codes, self.scales))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, position: Any) -> Any:
        return (self.codes, self.scales)[position]


def made_of(
    codes: tf.Tensor,
    scales: tf.Tensor,
    format: str | None,
    block_size: int | None,
    signs: tf.Tensor | None,
) -> Quantized:
    """Without the conversions of an `ExtensionType`, which take longer than a small op."""
    quantized = object.__new__(Quantized)
    if not block_size and format:
        length = row_length(codes, format)
        block_size = None if length is None else default_block(length)
    quantized.__dict__.update(
        codes=codes, scales=scales, format=format, block_size=block_size, signs=signs
    )
    return quantized


def row_length(codes: tf.Tensor, format: str) -> int | None:
    packed = last_size(codes)
    return None if packed is None else packed * (1 if format == "int8" else 2)


def described(
    codes: TensorLike, scales: TensorLike, format: str | None, block_size: Any, signs: TensorLike
) -> Quantized:
    """Stored bytes, and what the caller says of them."""
    format = formats.checked("int8" if format is None else format)
    code_type, scale_type = formats.DTYPES[format]
    codes = _stored("codes", codes, code_type, format)
    scales = _stored("scales", scales, scale_type, format)
    if signs is ...:
        raise ValueError(
            "signs is not given, and codes and scales do not tell how they were made. Pass the "
            "signs of hadamard_quantize: 'fixed' for its default, or None for none, which was the "
            "default of version 0.1"
        )
    signs = unit_signs(signs, tf.float32, codes, 1 if format == "int8" else 2)
    return made_of(codes, scales, format, run_size("block_size", block_size), signs)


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
