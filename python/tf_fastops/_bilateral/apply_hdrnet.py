"""HDRnet's full-resolution half: a learned guide, and the slice-apply that it steers.

`grid` is [B, GH, GW, D, 12], and `image` [B, H, W, 3], of a float type, uint8 or
uint16. The result has the image's type. Kernels and biases have the shapes that
`keras.layers.Dense` gives them. They and the grid have any float type. Corners are not aligned.

One kernel computes the guide and applies the grid. The gradient computes the guide again.
"""

from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from .apply_bilateral_grid import RAMP
from .batches import bank_index
from .bilateral_slice import bilateral_slice
from .corners import portable_slice
from .images import floats_for, from_unit, image_of, to_unit
from .slicing import options_of, slice_gradients

_DENSE = ("kernel", "bias", "output_kernel", "output_bias")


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


class ApplyHdrnet(Primitive, op="FastopsApplyHdrnet"):
    known: ClassVar = {
        "apply_hdrnet": Known(  # the guide is the red
            lambda rgb: apply_hdrnet(RAMP, rgb, [[1], [0], [0]], [0], [[1]], [0], [[0, 1]]),
            [[[[0.5, 1, 2]]]],
            [0.25, 0.5, 1],
            [7.5, 0.5, 0.5],
        )
    }

    @staticmethod
    def native(image: Any, grid: Any, dense: Any, knots: Any, **options: Any) -> tf.Tensor:
        return ops.fastops_apply_hdrnet(image, grid, *dense, optional(knots), **options)

    @staticmethod
    def portable(image: Any, grid: Any, dense: Any, knots: Any) -> tf.Tensor:
        colours = to_unit(image, grid.dtype)
        guide = tf.reshape(guide_layers(colours, dense, knots).guide, sizes(image)[:3])
        edited = portable_slice(grid, guide, colours, grid_index=bank_index(grid, image))
        return from_unit(edited, image.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        """By hand: a tape would record nothing here when forward mode calls this."""
        inputs = node.inputs
        image, grid, knots = widen(inputs["image"]), inputs["grid"], inputs["knots"]
        mixed, responses, guide = guide_layers(image, [inputs[name] for name in _DENSE], knots)
        at = (grid, tf.reshape(guide, tf.shape(image)[:3]), image, None, bank_index(grid, image))
        to = slice_gradients(widen(grad), *at, **options_of(node))

        to_total = tf.reshape(to["guide"], [-1, 1])
        if knots is None:
            to_total *= guide * (1 - guide)
        to_responses = tf.matmul(to_total, inputs["output_kernel"], transpose_b=True)
        if knots is None:
            to_mixed = tf.raw_ops.ReluGrad(gradients=to_responses, features=mixed)
        else:
            at_knots = (_curves_as_grid(knots), _planes(mixed))
            backprop = tf.expand_dims(_planes(to_responses), -1)
            to_curves = slice_gradients(backprop, *at_knots, align_corners=True)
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


@as_written
def apply_hdrnet(
    grid: TensorLike,
    image: TensorLike,
    kernel: TensorLike,
    bias: TensorLike,
    output_kernel: TensorLike,
    output_bias: TensorLike,
    knots: TensorLike = None,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """With `knots` [3, K], the guide is Dense(3), a curve for each channel, and Dense(1).

    Without, it is Dense(units, "relu") and Dense(1, "sigmoid").
    """
    image, dense = image_of("image", image), [kernel, bias, output_kernel, output_bias]
    return ApplyHdrnet.call(
        image,
        floats_for(image, "grid", grid),
        [floats_for(image, *named) for named in zip(_DENSE, dense, strict=True)],
        None if knots is None else floats_for(image, "knots", knots),
        name=name,
    )
