"""Sees the einsum of an input and a kernel as a product of matrices."""

import math

import numpy as np
import tensorflow as tf

from .._portable_parts import sizes

DENSE = "...a,ab->...b"


class Contraction:
    """The kernel's axes that are summed over make a matrix's `length`, and the rest its `units`."""

    def __init__(self, equation: str, kernel_shape: tuple[int, ...]) -> None:
        self._input, self._kernel, self._output = equation.replace("->", ",").split(",")
        self._sizes = dict(zip(self._kernel, kernel_shape, strict=True))
        self._summed = "".join(axis for axis in self._kernel if axis not in self._output)
        self._kept = "".join(axis for axis in self._kernel if axis in self._output)
        self._leading = "".join(axis for axis in self._input if axis not in self._summed)
        self.length = math.prod(self._sizes[axis] for axis in self._summed)
        self.units = math.prod(self._sizes[axis] for axis in self._kept)
        # Not so if the kernel has a matrix for each place on an axis of the input.
        self.is_one_product = not set(self._kept) & set(self._input)

    def matrix(self, kernel: np.ndarray) -> np.ndarray:
        """[length, units]"""
        ordered = np.einsum(f"{self._kernel}->{self._summed}{self._kept}", kernel)
        return ordered.reshape(self.length, self.units)

    def kernel(self, rows: tf.Tensor) -> tf.Tensor:
        """From [units, length]."""
        axes = self._kept + self._summed
        return _moved(tf.reshape(rows, [self._sizes[axis] for axis in axes]), axes, self._kernel)

    def rows(self, x: tf.Tensor) -> tf.Tensor:
        """[..., length]"""
        x = _moved(x, self._input, self._leading + self._summed)
        if (summed := len(self._summed)) == 1:
            return x
        return tf.reshape(x, [*sizes(x)[: x.shape.rank - summed], self.length])

    def output(self, y: tf.Tensor) -> tf.Tensor:
        """From [..., units]."""
        if len(self._kept) != 1:
            y = tf.reshape(y, [*sizes(y)[:-1], *(self._sizes[axis] for axis in self._kept)])
        return _moved(y, self._leading + self._kept, self._output)


def _moved(x: tf.Tensor, given: str, wanted: str) -> tf.Tensor:
    return x if given == wanted else tf.einsum(f"{given}->{wanted}", x)
