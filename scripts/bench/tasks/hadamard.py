"""The Hadamard transform of rows, and rotated quantisation."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays
from tf_fastops._hadamard import formats
from tf_fastops._hadamard.matrices import base_matrix

from ..cases import noise
from .base import Call, Composition, Library, Task, Tensors

LARGEST_MATRIX = 256


def by_products(x: tf.Tensor) -> tf.Tensor:
    """A large matrix is the Kronecker product of two small ones, which costs far less."""
    n = x.shape[-1]
    inner = (
        n if n <= LARGEST_MATRIX else min(1 << n.bit_length() // 2, n // len(base_matrix(n, "")))
    )

    def matrix(size: int) -> tf.Tensor:
        return tf.cast(fo.hadamard_matrix(size), x.dtype)

    y = tf.matmul(tf.reshape(x, [-1, inner]), matrix(inner), transpose_b=True)
    if n > inner:
        y = tf.matmul(matrix(n // inner), tf.reshape(y, [-1, n // inner, inner]))
    return tf.reshape(y, x.shape)


@dataclass(frozen=True)
class Hadamard(Task):
    n: int
    elements: int
    dtype: Any = np.float32

    @property
    def _is_power_of_two(self) -> bool:
        return self.n.bit_count() == 1

    def data(self) -> Arrays:
        return {"x": noise((self.elements // self.n, self.n), self.dtype)}

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.hadamard_transform(t["x"])

    def composed(self, t: Tensors) -> tf.Tensor:
        x = t["x"]
        if not self._is_power_of_two:
            return self._product(t)
        for bit in range(self.n.bit_length() - 1):
            low, high = tf.unstack(tf.reshape(x, [-1, 2, 1 << bit]), axis=1)
            x = tf.stack([low + high, low - high], axis=1)
        return tf.reshape(x, t["x"].shape)

    def _product(self, t: Tensors) -> tf.Tensor:
        return by_products(t["x"])

    def compositions(self) -> Iterator[Composition]:
        yield Composition("matrix product", self._product, xla=False)
        if self._is_power_of_two:
            yield from super().compositions()
        else:
            yield Composition("matrix product + XLA", self._product, xla=True)

    def libraries(self) -> Iterator[Library]:
        if self._is_power_of_two:
            yield Library("fht-cpu", "fht_cpu", _fht_cpu, framework="numpy")
            yield Library("fast-hadamard-transform", "fast_hadamard_transform", _on_cuda)


@dataclass(frozen=True)
class AgainstPowerOfTwo(Hadamard):
    """What a base matrix costs: the only peer is our own transform of the same data in 4096s."""

    tolerance = math.inf  # the two are different transforms

    def compositions(self) -> Iterator[Composition]:
        def in_4096s(t: Tensors) -> tf.Tensor:
            return tf.reshape(fo.hadamard_transform(tf.reshape(t["x"], [-1, 4096])), t["x"].shape)

        yield Composition("ours at n = 4096", in_4096s, xla=False)


@dataclass(frozen=True)
class WithOptions(Hadamard):
    """The transform with one more argument, as users hold it: in NumPy."""

    option: str = "signs"

    @functools.cached_property
    def _value(self) -> np.ndarray:
        return fo.random_signs(self.n, 0) if self.option == "signs" else base_matrix(self.n, "")

    def ours(self, t: Tensors) -> tf.Tensor:
        options: dict[str, Any] = {self.option: self._value}
        return fo.hadamard_transform(t["x"], **options)

    def composed(self, t: Tensors) -> tf.Tensor:
        return by_products(t["x"] * self._value if self.option == "signs" else t["x"])


@dataclass(frozen=True)
class Quantize(Task):
    """Rows of one block, rotated and rounded; or, for the `inverse`, the way back.

    The peer rotates by matrix products, and rounds with TensorFlow's ops.
    """

    format: str
    n: int
    elements: int
    dtype: Any = np.float32
    inverse: bool = False
    tolerance = 0.1  # the peer's rotation rounds to 16 bits, which changes some codes

    def data(self) -> Arrays:
        x = noise((self.elements // self.n, self.n), self.dtype)
        if not self.inverse:
            return {"x": x}
        codes, scales = fo.hadamard_quantize(x, self.format)
        return {"codes": codes.numpy(), "scales": scales.numpy()}

    @functools.cached_property
    def _signs(self) -> np.ndarray:
        return fo.random_signs(self.n, 0).astype(self.dtype)  # the default

    def ours(self, t: Tensors) -> tf.Tensor:
        if self.inverse:
            pair = t["codes"], t["scales"]
            return fo.hadamard_dequantize(pair, self.format, signs="fixed", dtype=self.dtype)
        return fo.hadamard_quantize(t["x"], self.format).codes

    def composed(self, t: Tensors) -> tf.Tensor:
        if self.inverse:
            groups = tf.reshape(formats.unpack(t["codes"], self.format), [*t["scales"].shape, -1])
            return self._restored(groups, tf.cast(t["scales"], tf.float32)[..., None])
        codes, _ = self._rounded(t["x"])
        return formats.pack(tf.reshape(codes, t["x"].shape), self.format)

    def _rounded(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        y = tf.cast(by_products(x * self._signs), tf.float32) * self.n**-0.5
        groups = tf.reshape(y, [y.shape[0], -1, 32 if self.format == "mxfp4" else self.n])
        return formats.encode(groups, self.format)

    def _restored(self, groups: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
        y = tf.reshape(formats.decode(groups, scales, self.format), [-1, self.n])
        return by_products(tf.cast(y * self.n**-0.5, self.dtype)) * self._signs


@dataclass(frozen=True)
class FakeQuantize(Quantize):
    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.hadamard_fake_quantize(t["x"], self.format)

    def composed(self, t: Tensors) -> tf.Tensor:
        return self._restored(*self._rounded(t["x"]))


def _fht_cpu(t: Tensors) -> Call:
    import fht_cpu

    return lambda: [fht_cpu.fht(t["x"], inplace=False)]


def _on_cuda(t: Tensors) -> Call:
    from fast_hadamard_transform import hadamard_transform

    return lambda: [hadamard_transform(t["x"])]
