"""HDRnet's full-resolution half: a learned guide, and the slice-apply that it steers.

In both functions `grid` is [B, GH, GW, D, 12], and `image` [B, H, W, 3], of a float type, uint8 or
uint16. The result has the image's type. Kernels and biases have the shapes that
`keras.layers.Dense` gives them. They and the grid have any float type. Corners are not aligned.

One kernel computes the guide and applies the grid. The gradient computes the guide again.
"""

from typing import NamedTuple

import tensorflow as tf

from .._convert import TensorLike, widen
from .._forms import replaceable
from .._gradients import Named, attributes, gradient_of
from .._internals import as_written
from . import calls
from .functions import bilateral_slice
from .images import bank_index, floats_for, image_of

_DENSE = ("kernel", "bias", "output_kernel", "output_bias")
_apply_hdrnet = replaceable(calls.apply_hdrnet)


class GuideLayers(NamedTuple):
    """What each layer of the guide gives, with a row for each pixel."""

    mixed: tf.Tensor
    responses: tf.Tensor
    guide: tf.Tensor


def _planes(rows: tf.Tensor) -> tf.Tensor:
    """[pixels, units] as a batch of images of one line."""
    return tf.expand_dims(tf.transpose(rows), 1)


def _rows(planes: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.transpose(tf.reshape(planes, [tf.shape(like)[1], tf.shape(like)[0]]))


def _curves_as_grid(knots: tf.Tensor) -> tf.Tensor:
    """A piecewise linear curve is a slice of a grid of one column."""
    return tf.reshape(knots, [tf.shape(knots)[0], 1, 1, tf.shape(knots)[1], 1])


def curves(x: tf.Tensor, knots: tf.Tensor) -> tf.Tensor:
    """Each channel of `x`, [..., units], through its row of `knots`."""
    rows = tf.reshape(x, [-1, tf.shape(knots)[0]])
    planes = bilateral_slice(_curves_as_grid(knots), _planes(rows), align_corners=True)
    return tf.reshape(_rows(planes, rows), tf.shape(x))


def guide_layers(image: tf.Tensor, dense: list[tf.Tensor], knots: tf.Tensor | None) -> GuideLayers:
    kernel, bias, output_kernel, output_bias = dense
    mixed = tf.reshape(image, [-1, 3]) @ kernel + bias
    responses = tf.nn.relu(mixed) if knots is None else curves(mixed, knots)
    total = responses @ output_kernel + output_bias
    return GuideLayers(mixed, responses, tf.sigmoid(total) if knots is None else total)


@gradient_of("FastopsApplyHdrnet", f"image grid {' '.join(_DENSE)} knots?")
def _gradients(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    """By hand: a tape would record nothing here when forward mode calls this."""
    image, grid, knots = widen(inputs["image"]), inputs["grid"], inputs["knots"]
    mixed, responses, guide = guide_layers(image, [inputs[name] for name in _DENSE], knots)
    at = (grid, tf.reshape(guide, tf.shape(image)[:3]), image, None, bank_index(grid, image))
    to = calls.slice_gradients(*at, widen(grad), validate=False, **attributes(op, "align_corners"))

    to_total = tf.reshape(to["guide"], [-1, 1])
    if knots is None:
        to_total *= guide * (1 - guide)
    to_responses = tf.matmul(to_total, inputs["output_kernel"], transpose_b=True)
    if knots is None:
        to_mixed = tf.raw_ops.ReluGrad(gradients=to_responses, features=mixed)
    else:
        to_curves = calls.slice_gradients(
            _curves_as_grid(knots),
            _planes(mixed),
            None,
            None,
            None,
            tf.expand_dims(_planes(to_responses), -1),
            align_corners=True,
        )
        to["knots"] = tf.reshape(to_curves["grid"], tf.shape(knots))
        to_mixed = _rows(to_curves["guide"], mixed)
    to_colours = tf.matmul(to_mixed, inputs["kernel"], transpose_b=True)
    to_image = to["input"] + tf.reshape(to_colours, tf.shape(image))
    return to | {
        "image": tf.cast(to_image, inputs["image"].dtype),
        "kernel": tf.matmul(tf.reshape(image, [-1, 3]), to_mixed, transpose_a=True),
        "bias": tf.reduce_sum(to_mixed, 0),
        "output_kernel": tf.matmul(responses, to_total, transpose_a=True),
        "output_bias": tf.reduce_sum(to_total, 0),
    }


def _apply(
    grid: TensorLike,
    image: TensorLike,
    dense: list[TensorLike],
    knots: TensorLike,
    name: str | None,
) -> tf.Tensor:
    image = image_of("image", image)
    return _apply_hdrnet(
        image,
        floats_for(image, "grid", grid),
        [floats_for(image, *named) for named in zip(_DENSE, dense, strict=True)],
        None if knots is None else floats_for(image, "knots", knots),
        name=name,
    )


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
    return _apply(grid, image, [kernel, bias, output_kernel, output_bias], knots, name)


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
    return _apply(grid, image, [kernel, bias, output_kernel, output_bias], None, name)
