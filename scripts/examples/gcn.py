"""A two-layer graph convolutional network (Kipf and Welling, 2017) that classifies nodes."""

from typing import Any

import keras
import node_training

import tf_fastops as fo


def network(features: Any, source: fo.Segments, target: fo.Segments, classes: int) -> Any:
    ones = keras.ops.ones_like(target.indices, "float32")
    scale = keras.ops.rsqrt(fo.layers.Scatter("sum")([ones, target]))
    weights = fo.layers.Gather()([scale, source]) * fo.layers.Gather()([scale, target])

    def convolve(x: Any, units: int, regularizer: Any = None) -> Any:
        x = keras.layers.Dropout(0.5)(x)
        x = keras.layers.Dense(units, use_bias=False, kernel_regularizer=regularizer)(x)
        return fo.layers.GatherScatter("sum")([x, source, target], weights=weights)

    hidden = keras.ops.relu(convolve(features, 16, keras.regularizers.L2(2.5e-4)))
    return convolve(hidden, classes)


if __name__ == "__main__":
    node_training.main(network, __doc__)
