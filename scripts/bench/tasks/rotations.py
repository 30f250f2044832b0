"""The Hadamard transform of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo

from ..cases import noise
from ..harness import Arrays
from .base import Call, Composition, Library, Task, Tensors

LARGEST_MATRIX = 256


@dataclass(frozen=True)
class Hadamard(Task):
    """An `n` above `LARGEST_MATRIX` must be a power of two."""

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
        for bit in range(self.n.bit_length() - 1):
            low, high = tf.unstack(tf.reshape(x, [-1, 2, 1 << bit]), axis=1)
            x = tf.stack([low + high, low - high], axis=1)
        return tf.reshape(x, t["x"].shape)

    def _product(self, t: Tensors) -> tf.Tensor:
        """A large matrix is the Kronecker product of two small ones, which costs far less."""
        inner = self.n if self.n <= LARGEST_MATRIX else 1 << self.n.bit_length() // 2
        outer = self.n // inner
        x = tf.reshape(t["x"], [-1, inner]) @ fo.hadamard_matrix(inner).T.astype(self.dtype)
        if outer > 1:
            left = fo.hadamard_matrix(outer).astype(self.dtype)
            x = tf.matmul(left, tf.reshape(x, [-1, outer, inner]))
        return tf.reshape(x, t["x"].shape)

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


def _fht_cpu(t: Tensors) -> Call:
    import fht_cpu

    return lambda: [fht_cpu.fht(t["x"], inplace=False)]


def _on_cuda(t: Tensors) -> Call:
    from fast_hadamard_transform import hadamard_transform

    return lambda: [hadamard_transform(t["x"])]
