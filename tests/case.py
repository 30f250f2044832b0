from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf


class Case(NamedTuple):
    """`function(*floats, *indices)` gives one tensor, and `reference` the same in float64 NumPy."""

    function: Callable
    reference: Callable | None
    floats: list
    indices: tuple = ()
    smooth: bool = True  # False if it rounds, so that no finite difference gives its gradient
    prepares_data: bool = False  # then it has neither a gradient nor a portable form
    tolerance: float = 0  # against the reference, if that is only approximated
    sums_in_float32: bool = False  # even of float64

    def tensors(self, dtype=tf.float32):
        return [tf.constant(x, dtype) for x in self.floats] + [tf.constant(i) for i in self.indices]

    def with_gradients(self, *tensors):
        """The output, then the gradient of a nonlinear loss in each float input."""
        if self.prepares_data:
            return [self.function(*tensors)]
        floats = tensors[: len(self.floats)]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            output = self.function(*tensors)
            loss = tf.sin(output)
        return [output, *map(tf.convert_to_tensor, tape.gradient(loss, floats))]


def uniform_draws():
    """A generator for each family, so that a new case leaves the others' data alone."""
    rng = np.random.default_rng(0)
    return lambda *shapes: [rng.uniform(0.05, 0.95, shape) for shape in shapes]
