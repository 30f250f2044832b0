"""A two-layer graph attention network (Veličković et al., 2018) that classifies nodes."""

from typing import Any

import keras
import node_training

import tf_fastops as fo

_DROPOUT = 0.6


def _attend(x: Any, source: fo.Segments, target: fo.Segments, heads: int, units: int) -> Any:
    layer = fo.layers.GraphAttention(units, heads, "additive", _DROPOUT)
    attended = layer([keras.layers.Dropout(_DROPOUT)(x), source, target])
    for weight in layer.trainable_weights:
        weight.regularizer = keras.regularizers.L2(2.5e-4)
    return attended


def network(features: Any, source: fo.Segments, target: fo.Segments, classes: int) -> Any:
    hidden = keras.ops.elu(_attend(features, source, target, heads=8, units=8))
    return _attend(hidden, source, target, heads=1, units=classes)


if __name__ == "__main__":
    node_training.main(network, __doc__)
