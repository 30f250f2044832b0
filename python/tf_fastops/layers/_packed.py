"""A matrix of weights in few bits, as a layer holds it."""

import math
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from .. import _convert
from .._hadamard import formats
from .._hadamard.arguments import at_most_32_bits
from .._hadamard.hadamard_dequantize import HadamardDequantize
from .._hadamard.hadamard_fake_quantize import hadamard_fake_quantize
from .._hadamard.quantized import made_of
from .._hadamard.quantized_matmul import quantized_matmul
from .._hadamard.rotation import rotate
from .._internals import under_xla
from .._primitive import is_portable


def _take(variable: Any, positions: Any) -> tf.Tensor:
    """Without XLA, a GPU cannot gather bytes, and would send the whole table to the host."""
    table = tf.convert_to_tensor(variable)
    if table.dtype.size > 1 or is_portable() or under_xla():
        return keras.ops.take(table, positions, axis=0)
    rows, columns = table.shape
    if columns % 2:
        return tf.cast(keras.ops.take(tf.cast(table, tf.float16), positions, axis=0), table.dtype)
    pairs = tf.bitcast(tf.reshape(table, [rows, columns // 2, 2]), tf.float16)
    taken = tf.bitcast(keras.ops.take(pairs, positions, axis=0), table.dtype)
    return tf.reshape(taken, tf.concat([tf.shape(taken)[:-2], [columns]], 0))


class Packing(NamedTuple):
    """With a matrix's shape, this gives its layout. Users store models, so that never changes."""

    format: str
    group_size: int | None = None  # None for the whole row
    activations: str | None = None

    def padded(self, length: int) -> int:
        step = math.lcm(self.group_size or 1, 1 if self.format == "int8" else 2)
        return -(-length // step) * step

    def group(self, length: int) -> int:
        return self.group_size or self.padded(length)

    def block(self, length: int) -> int:
        return math.gcd(self.padded(length), 4096)


class PackedMatrix(keras.layers.Layer):
    """[units, length], as the codes and scales of its rows, divided by `factors` and rotated."""

    def __init__(self, units: int, length: int, packing: Packing, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        self.units, self.length, self.packing = units, length, packing
        self.build()

    def build(self) -> None:
        def weight(name: str, dtype: tf.DType, *shape: int) -> keras.Variable:
            options = {"trainable": False, "autocast": False, "initializer": "zeros"}
            return self.add_weight(name=name, shape=shape, dtype=dtype.name, **options)

        format, padded = self.packing.format, self.packing.padded(self.length)
        code_type, scale_type = formats.DTYPES[format]
        self.codes = weight("codes", code_type, self.units, padded // (1 + (format != "int8")))
        groups = padded // self.packing.group(self.length)
        self.scales = weight("scales", scale_type, self.units, groups)
        self.factors = weight("factors", tf.float32, padded)

    def times(self, x: Any) -> Any:
        """[..., length] times the transpose."""
        if isinstance(x, tf.RaggedTensor):
            return x.with_flat_values(self.times(x.flat_values))
        x = tf.sparse.to_dense(tf.sparse.reorder(x)) if isinstance(x, tf.SparseTensor) else x
        if x.shape[-1] is None:  # the padding would hide a wrong length
            x = tf.ensure_shape(x, [*x.shape[:-1], self.length])
        if missing := self.packing.padded(self.length) - self.length:
            x = tf.pad(x, [[0, 0]] * (x.shape.rank - 1) + [[0, missing]])
        codes, scales, factors = map(tf.convert_to_tensor, (self.codes, self.scales, self.factors))
        block = self.packing.block(self.length)
        if self.packing.activations:
            rounded = hadamard_fake_quantize(
                rotate(at_most_32_bits(x), factors, block),
                self.packing.activations,
                block_size=1,
                group_size=x.shape[-1],
                signs=None,
            )
            x, block, factors = tf.cast(rounded, x.dtype), 1, None
        return quantized_matmul(x, made_of(codes, scales, self.packing.format, block, factors))

    def rows(self, positions: Any = None) -> Any:
        """Those rows, or all, in float32."""
        if isinstance(positions, tf.RaggedTensor):
            return positions.with_flat_values(self.rows(positions.flat_values))
        stored = [
            tf.convert_to_tensor(v) if positions is None else _take(v, positions)
            for v in (self.codes, self.scales)
        ]
        rows = HadamardDequantize.call(
            *stored,
            _convert.tensor_of("factors", self.factors),
            format=self.packing.format,
            block_size=self.packing.block(self.length),
        )
        return rows if self.packing.padded(self.length) == self.length else rows[..., : self.length]
