"""A two-layer graph attention network (Veličković et al., 2018) that classifies nodes."""

from typing import Any

import keras
import node_training

import tf_fastops as fo

_DROPOUT = 0.6


def _attend(x: Any, source: fo.Segments, target: fo.Segments, heads: int, units: int) -> Any:
    decay = keras.regularizers.L2(2.5e-4)
    x = keras.layers.Dropout(_DROPOUT)(x)
    values = keras.layers.Dense(heads * units, use_bias=False, kernel_regularizer=decay)(x)
    values = keras.layers.Reshape((heads, units))(values)

    def score(end: fo.Segments) -> Any:
        per_node = keras.layers.EinsumDense("nhu,hu->nh", (heads,), kernel_regularizer=decay)(
            values
        )
        return fo.layers.Gather(axis=0)([per_node, end])

    logits = keras.ops.leaky_relu(score(source) + score(target), 0.2)
    attention = keras.layers.Dropout(_DROPOUT)(fo.layers.ScatterSoftmax(axis=0)([logits, target]))
    summed = fo.layers.GatherScatter("sum")([values, source, target], weights=attention)
    return keras.layers.Flatten()(summed)


def network(features: Any, source: fo.Segments, target: fo.Segments, classes: int) -> Any:
    hidden = keras.ops.elu(_attend(features, source, target, heads=8, units=8))
    return _attend(hidden, source, target, heads=1, units=classes)


if __name__ == "__main__":
    node_training.main(network, __doc__)
