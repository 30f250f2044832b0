"""The product with packed weights."""

import functools
from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import TensorLike, optional, widen
from .._internals import as_written, under_xla
from .._native import build_info, ops
from .._node import Named, Node
from .._primitive import Known, Primitive, is_portable
from .arguments import float_rows, signs_as
from .hadamard_dequantize import HadamardDequantize, rotated_values
from .quantized import Quantized, row_length
from .rotation import rotate

_PIECE = 1 << 26  # weights that are decoded at a time


@as_written
def quantized_matmul(x: TensorLike, weights: Quantized, *, name: str | None = None) -> tf.Tensor:
    """Compute `x @ hadamard_dequantize(weights)ᵀ` from the packed weights, summed in float32.

    Args:
        x: Floats of [..., K].
        weights: A `Quantized` of [N, K], in any format.
        name: A name for the op.

    Returns:
        [..., N], in the dtype of `x`. It has a gradient in `x`.

    Example:
        >>> weights = fo.hadamard_quantize(tf.random.normal([512, 256]), "int4", group_size=32)
        >>> fo.quantized_matmul(tf.ones([3, 256]), weights).shape
        TensorShape([3, 512])
    """
    if not isinstance(weights, Quantized) or weights.format is None:
        raise TypeError(
            f"weights is a {type(weights).__name__} that does not tell how it was made; it must "
            "come from hadamard_quantize, or be Quantized(codes, scales, format=…, block_size=…, "
            "signs=…)"
        )
    x = float_rows(x)
    if x.dtype is tf.float64:
        return tf.cast(quantized_matmul(tf.cast(x, tf.float32), weights, name=name), tf.float64)
    stored = (weights.codes, weights.scales, weights.signs)
    options = {"format": weights.format, "block_size": weights.block_size or 0}

    def packed() -> tf.Tensor:
        return QuantizedMatmul.call(x, *stored, **options, name=name)

    def decoded() -> tf.Tensor:
        with tf.name_scope(name or "quantized_matmul"):
            pieces = _decoded_pieces(*stored, x.dtype, options)
            products = [_times(x, piece, transposed=True) for piece in pieces]
            return tf.concat(products, -1)

    if (most := _most_packed_rows(x, weights)) is None:
        return packed()
    if (elements := x.shape.num_elements()) is not None:
        return packed() if elements <= most * x.shape[-1] else decoded()
    if under_xla():  # with a branch here, and a gradient, a GPU's compilation aborted
        return packed()
    return tf.cond(tf.size(x, tf.int64) <= most * x.shape[-1], packed, decoded)


def _known_product(x: tf.Tensor) -> tf.Tensor:
    """The codes 7 and 1 are the rotation of [4, 3, 4, 3]."""
    codes = tf.constant([[0x17, 0]], tf.uint8)
    return quantized_matmul(x, Quantized(codes, [[1.0]], format="int4", signs=None))


class QuantizedMatmul(Primitive, op="FastopsQuantizedMatmul"):
    """The signs are float32, and may be any factors."""

    known: ClassVar = {"quantized_matmul": Known(_known_product, [1, 2, 3, 4], [34], [4, 3, 4, 3])}

    @staticmethod
    def native(
        x: tf.Tensor,
        codes: tf.Tensor,
        scales: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
        name: str | None = None,
    ) -> tf.Tensor:
        return ops.fastops_quantized_matmul(
            x, codes, scales, optional(signs), format, block_size, name
        )

    @staticmethod
    def portable(
        x: tf.Tensor,
        codes: tf.Tensor,
        scales: tf.Tensor,
        signs: tf.Tensor | None,
        *,
        format: str,
        block_size: int,
    ) -> tf.Tensor:
        values = tf.stop_gradient(rotated_values(codes, scales, format))
        rotated = rotate(x, None if signs is None else tf.stop_gradient(signs), block_size)
        return tf.cast(_times(rotated, values, transposed=True), x.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        stored = node.inputs["codes"], node.inputs["scales"], node.inputs["signs"]
        total, first = None, 0
        for piece in _decoded_pieces(*stored, grad.dtype, node.attributes("format", "block_size")):
            end = first + _convert.length("codes", piece, 0)
            product = widen(_times(grad[..., first:end], piece, transposed=False))
            total, first = product if total is None else total + product, end
        return {"x": tf.cast(total, grad.dtype)}

    @classmethod
    def vectorized(cls, node: Node, stacked: set[str]) -> list[tf.Tensor] | None:
        options = node.attributes("format", "block_size")
        return [cls.native(*node.inputs.values(), **options)] if stacked == {"x"} else None


def _times(x: tf.Tensor, matrix: tf.Tensor, transposed: bool) -> tf.Tensor:
    """As one product of matrices, whatever the rank of `x`."""
    shape = tf.shape(x)
    rows = tf.reshape(x, [tf.reduce_prod(shape[:-1]), shape[-1]])
    product = tf.matmul(rows, matrix, transpose_b=transposed)
    y = tf.reshape(product, tf.concat([shape[:-1], tf.shape(product)[1:]], 0))
    y.set_shape(x.shape[:-1].concatenate(product.shape[1:]))
    return y


def _decoded_pieces(
    codes: tf.Tensor, scales: tf.Tensor, signs: tf.Tensor | None, dtype: tf.DType, options: Any
) -> list[tf.Tensor]:
    parts = [(codes, scales)]
    if codes.shape.is_fully_defined():
        step = max(_PIECE // max(row_length(codes, options["format"]) or 0, 1), 1)
        if len(starts := range(0, codes.shape[0], step)) > 1:
            parts = [(codes[at : at + step], scales[at : at + step]) for at in starts]
    signs = signs_as(dtype, signs)
    return [
        tf.stop_gradient(HadamardDequantize.native(*part, signs, **options, dtype=dtype))
        for part in parts
    ]


@functools.cache
def _gpu_generation() -> int | None:
    gpus = tf.config.get_visible_devices("GPU") if build_info()["cuda"] else []
    details = map(tf.config.experimental.get_device_details, gpus)
    return min((each.get("compute_capability", (0,))[0] for each in details), default=None)


def _most_packed_rows(x: tf.Tensor, weights: Quantized) -> int | None:
    """Beyond so many rows, a GPU does better to decode the weights for cuBLAS. None if never.

    Both ways are right on any device. A call that the op would refuse goes to the op.
    """
    if (generation := _gpu_generation()) is None or is_portable() or not x.shape.rank:
        return None
    length, groups = row_length(weights.codes, str(weights.format)), weights.scales.shape[-1:]
    if not (length and x.shape[-1] == length and weights.codes.shape.rank == 2):
        return None
    chunk = 16 if weights.format == "int8" else 32
    on_tensor_cores = generation >= 8 and length % (chunk * (groups.num_elements() or 1)) == 0
    most = 16 if not on_tensor_cores else 128 if x.dtype is tf.bfloat16 else 64
    elements = x.shape.num_elements()
    if (elements is not None and elements <= most * length) or "CPU" in tf.identity(0.0).device:
        return None
    return most
