from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf


class Known(NamedTuple):
    function: Callable[[tf.Tensor], tf.Tensor]
    argument: list[Any]
    result: list[float]
    gradient: list[float]  # of the sum of the results

    def run(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = self.function(x)
        return result, tape.gradient(result, x)
