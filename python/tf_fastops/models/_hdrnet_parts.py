"""HDRnet's two networks. Stored models rely on the order and the shapes of their weights."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .._bilateral.apply_hdrnet import curves
from ._thumbnail import SIDE

_DEPTH, _KNOTS = 8, 17


# Not the package's own prefix: this is the name in the files that release 0.1.0 wrote.
@keras.saving.register_keras_serializable(package="hdrnet")
class Curves(keras.layers.Layer):
    """A piecewise linear curve for each channel."""

    def build(self, input_shape: Any) -> None:
        self.knots = self.add_weight(
            name="knots",
            shape=(3, _KNOTS),
            initializer=lambda shape, dtype: tf.cast([np.linspace(0, 1, _KNOTS)] * 3, dtype),
        )

    def call(self, image: tf.Tensor) -> tf.Tensor:
        return curves(image, self.knots)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def coefficients(policy: keras.DTypePolicy) -> keras.Model:
    """From the thumbnail to a 16×16×8 grid of 3×4 colour matrices."""
    layers = keras.layers
    linear = functools.partial(layers.Conv2D, kernel_size=3, padding="same", dtype=policy)
    conv = functools.partial(linear, activation="relu", kernel_initializer="he_normal")

    x = thumbnail = keras.Input((SIDE, SIDE, 3), dtype=policy.variable_dtype)
    for channels in (8, 16, 32, 64):
        x = conv(channels, strides=2)(x)
    local = linear(64, use_bias=False)(conv(64)(x))
    scene = conv(64, strides=2)(x)
    scene = layers.Flatten(dtype=policy)(conv(64, strides=2)(scene))
    for units, activation in ((256, "relu"), (128, "relu"), (64, None)):
        scene = layers.Dense(units, activation, dtype=policy)(scene)
    fused = layers.ReLU(dtype=policy)(local + layers.Reshape((1, 1, 64), dtype=policy)(scene))

    full = policy.variable_dtype  # 16 bits are too coarse for a colour matrix
    matrices = layers.Dense(_DEPTH * 12, kernel_initializer="zeros", dtype=full)
    grid = layers.Reshape((16, 16, _DEPTH, 12), dtype=full)(matrices(fused))
    matrices.bias.assign(np.tile(np.eye(3, 4).ravel(), _DEPTH))  # start by changing nothing
    return keras.Model(thumbnail, grid, name="coefficients")


def guide(kind: str, dtype: str) -> keras.Model:
    """From each pixel to its place along the grid's depth."""
    dense = functools.partial(keras.layers.Dense, dtype=dtype)
    if kind == "curves":
        layers = [
            dense(3, kernel_initializer="identity"),
            Curves(dtype=dtype),
            dense(1, kernel_initializer=keras.initializers.Constant(1 / 3)),
        ]
    else:
        layers = [dense(16, "relu"), dense(1, "sigmoid")]
    return keras.Sequential([keras.Input((None, None, 3), dtype=dtype), *layers], name="guide")
