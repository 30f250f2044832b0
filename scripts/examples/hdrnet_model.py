"""HDRnet: Gharbi et al., "Deep Bilateral Learning for Real-Time Image Enhancement" (2017)."""

import zipfile
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf

import tf_fastops as fo

THUMBNAIL = 256
_DEPTH, _KNOTS = 8, 17
_STRIP_PIXELS = 1 << 20


@keras.saving.register_keras_serializable(package="hdrnet")
class Curves(keras.layers.Layer):
    """A piecewise linear curve for each channel, which is a slice of a grid of one column."""

    def build(self, input_shape: Any) -> None:
        self.knots = self.add_weight(
            name="knots",
            shape=(3, _KNOTS),
            initializer=lambda shape, dtype: tf.cast([np.linspace(0, 1, _KNOTS)] * 3, dtype),
        )

    def call(self, image: tf.Tensor) -> tf.Tensor:
        planes = tf.reshape(tf.transpose(image, [3, 0, 1, 2]), [3, -1, tf.shape(image)[2]])
        grid = tf.reshape(self.knots, [3, 1, 1, _KNOTS, 1])
        curved = fo.bilateral_slice(grid, planes, align_corners=True)
        return tf.reshape(tf.transpose(tf.reshape(curved, [3, -1])), tf.shape(image))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def _conv(x: Any, channels: int, stride: int = 1) -> Any:
    return keras.layers.Conv2D(
        channels, 3, stride, "same", activation="relu", kernel_initializer="he_normal"
    )(x)


def _coefficients() -> keras.Model:
    """From the thumbnail to a 16×16×8 grid of 3×4 colour matrices."""
    x = thumbnail = keras.Input((THUMBNAIL, THUMBNAIL, 3))
    for channels in (8, 16, 32, 64):
        x = _conv(x, channels, 2)
    local = keras.layers.Conv2D(64, 3, padding="same", use_bias=False)(_conv(x, 64))
    scene = keras.layers.Flatten()(_conv(_conv(x, 64, 2), 64, 2))
    for units, activation in ((256, "relu"), (128, "relu"), (64, None)):
        scene = keras.layers.Dense(units, activation)(scene)
    fused = keras.layers.ReLU()(local + keras.layers.Reshape((1, 1, 64))(scene))
    matrices = keras.layers.Dense(_DEPTH * 12, kernel_initializer="zeros")
    grid = keras.layers.Reshape((16, 16, _DEPTH, 12))(matrices(fused))
    matrices.bias.assign(np.tile(np.eye(3, 4).ravel(), _DEPTH))  # start by changing nothing
    return keras.Model(thumbnail, grid, name="coefficients")


def _guide(kind: str) -> keras.Model:
    if kind == "curves":
        layers = [
            keras.layers.Dense(3, kernel_initializer="identity"),
            Curves(),
            keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(1 / 3)),
        ]
    else:
        layers = [keras.layers.Dense(16, "relu"), keras.layers.Dense(1, "sigmoid")]
    return keras.Sequential([keras.Input((None, None, 3)), *layers], name="guide")


def build(guide: str) -> keras.Model:
    """From `thumbnail` and `image` to the enhanced image. `guide` is curves or pointwise."""
    thumbnail = keras.Input((THUMBNAIL, THUMBNAIL, 3), name="thumbnail")
    image = keras.Input((None, None, 3), name="image")
    inputs = [_coefficients()(thumbnail), _guide(guide)(image), image]
    enhanced = fo.layers.BilateralSliceApply(name="apply")(inputs)
    return keras.Model([thumbnail, image], enhanced, name=f"hdrnet_{guide}")


def load(path: Path) -> keras.Model:
    if not path.is_file():
        raise ValueError(f"{path} does not exist; `train` writes a model")
    model = keras.saving.load_model(path) if zipfile.is_zipfile(path) else None
    if model is None or not model.name.startswith("hdrnet_"):
        raise ValueError(f"{path} is not a model that `train` wrote")
    return model


def thumbnail_of(photo: np.ndarray) -> np.ndarray:
    return cv2.resize(photo, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)


def enhance(model: keras.Model, photo: np.ndarray) -> np.ndarray:
    """The model's output in [0, 1]. The guide's hidden layer exists for one strip at a time."""
    grid = model.get_layer("coefficients")(thumbnail_of(photo)[None])
    rows = max(1, _STRIP_PIXELS // photo.shape[1])
    strips = [photo[None, top : top + rows] for top in range(0, len(photo), rows)]
    guide = tf.concat([model.get_layer("guide")(strip) for strip in strips], 1)
    return np.clip(model.get_layer("apply")([grid, guide, photo[None]])[0], 0, 1)
