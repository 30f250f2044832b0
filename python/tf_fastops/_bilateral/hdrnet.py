"""HDRnet's full-resolution half: a learned guide, and the slice-apply that it steers.

In both functions `grid` is [B, GH, GW, D, 12], of a float type, and `image` [B, H, W, 3], of a
float type, uint8 or uint16. The result has the image's type. Kernels and biases have the shapes
that `keras.layers.Dense` gives them, and any float type. Corners are not aligned.
"""

import tensorflow as tf

from .._autograph import as_written
from .._convert import FLOATS, TensorLike, data, tensor_of
from .functions import bilateral_slice, bilateral_slice_apply
from .images import computed_type, from_unit, image_of, to_unit


def _dense(x: tf.Tensor, kernel: TensorLike, bias: TensorLike) -> tf.Tensor:
    kernel, bias = (tf.cast(tensor_of("a weight", w), x.dtype) for w in (kernel, bias))
    return tf.tensordot(x, kernel, 1) + bias


def _curves(x: tf.Tensor, knots: TensorLike) -> tf.Tensor:
    """A piecewise linear curve for each channel is a slice of a grid of one column."""
    knots = tf.cast(tensor_of("knots", knots), x.dtype)
    planes = tf.reshape(tf.transpose(x, [3, 0, 1, 2]), [3, -1, tf.shape(x)[2]])
    curved = bilateral_slice(tf.reshape(knots, [3, 1, 1, -1, 1]), planes, align_corners=True)
    return tf.reshape(tf.transpose(tf.reshape(curved, [3, -1])), tf.shape(x))


@as_written
def apply_with_curves(
    grid: TensorLike,
    image: TensorLike,
    kernel: TensorLike,
    bias: TensorLike,
    knots: TensorLike,
    output_kernel: TensorLike,
    output_bias: TensorLike,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """The guide is Dense(3), a curve through `knots` [3, K] for each channel, and Dense(1)."""
    (grid,), image = data(FLOATS, grid=grid), image_of("image", image)
    with tf.name_scope(name or "apply_with_curves"):
        x = to_unit(image, computed_type(grid, image))
        guide = _dense(_curves(_dense(x, kernel, bias), knots), output_kernel, output_bias)
        return from_unit(bilateral_slice_apply(tf.cast(grid, x.dtype), guide, x), image.dtype)


@as_written
def apply_with_pointwise(
    grid: TensorLike,
    image: TensorLike,
    kernel: TensorLike,
    bias: TensorLike,
    output_kernel: TensorLike,
    output_bias: TensorLike,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """The guide is Dense(units, "relu") and Dense(1, "sigmoid")."""
    (grid,), image = data(FLOATS, grid=grid), image_of("image", image)
    with tf.name_scope(name or "apply_with_pointwise"):
        x = to_unit(image, computed_type(grid, image))
        guide = tf.sigmoid(_dense(tf.nn.relu(_dense(x, kernel, bias)), output_kernel, output_bias))
        return from_unit(bilateral_slice_apply(tf.cast(grid, x.dtype), guide, x), image.dtype)
