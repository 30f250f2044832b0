"""Gradients of the ops on whole images, to any order. Only float images have them."""

import tensorflow as tf

from .._convert import optional, widen
from .._gradients import Named, attributes, gradient_of, needed
from .._native import ops
from .calls import filter_image, slice_gradients
from .gradients import second_gradients, validates
from .images import bank_index, luma, luma_weights, lut_as_slice


def _grid_options(op: tf.Operation, inputs: Named) -> Named:
    return attributes(op, "align_corners") | {"validate": validates(op, inputs)}


@gradient_of("FastopsApplyGrid", "image grid coords? grid_index?")
def _apply_grid(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    image, grid, coords, grid_index = inputs.values()
    to_image, to_grid, to_coords = ops.fastops_apply_grid_grad(
        widen(image),
        grid,
        widen(grad),
        optional(coords),
        optional(grid_index),
        **_grid_options(op, inputs),
    )
    gradients = {"image": tf.cast(to_image, image.dtype), "grid": to_grid}
    return gradients | ({"coords": to_coords[0]} if to_coords else {})


@gradient_of("FastopsApplyGridGrad", "image grid backprop coords? grid_index?")
def _apply_grid_gradient(op: tf.Operation, inputs: Named, *grads: tf.Tensor) -> Named:
    """That of slice-apply, where a step of the image also moves the guide."""
    image, grid, backprop, coords, grid_index = inputs.values()
    at = {"grid": grid, "guide": luma(image), "input": image, "coords": coords}
    at["grid_index"] = bank_index(grid, image) if grid_index is None else grid_index
    steps = dict(zip(["input", "grid", "coords"], grads, strict=False)) | {"guide": luma(grads[0])}
    options = _grid_options(op, inputs) | {"derivative": 0, "has_offset": True}
    gradients = second_gradients(at, backprop, steps, options)
    to_image = gradients["input"] + tf.expand_dims(gradients["guide"], -1) * luma_weights(image)
    return gradients | {"image": to_image}


@gradient_of("FastopsApplyLut", "image table")
def _look_up(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    image, table = inputs.values()
    at = lut_as_slice(table, widen(image))
    gradients = slice_gradients(**at, backprop=widen(grad), align_corners=True, validate=False)
    to_image = tf.concat(
        [gradients["coords"][..., ::-1], tf.expand_dims(gradients["guide"], -1)], -1
    )
    return {
        "image": tf.cast(to_image, image.dtype),
        "table": tf.reshape(gradients["grid"], tf.shape(table)),
    }


def _sums(
    op: tf.Operation, values: tf.Tensor, guide: tf.Tensor, read: int, write: int
) -> tf.Tensor:
    sigmas = attributes(op, "sigma_space", "sigma_range")
    return filter_image(
        values, guide, normalize=False, read_order=read, write_order=write, **sigmas
    )


@gradient_of("FastopsFilter", "image guide?")
def _filter(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    """The sums are linear in the image, and their transpose swaps the two orders."""
    read, write = op.get_attr("read_order"), op.get_attr("write_order")
    image, given = widen(inputs["image"]), inputs["guide"]
    guide = luma(image) if given is None else tf.reshape(given, tf.shape(image)[:3])
    counts = tf.expand_dims(tf.math.is_finite(guide), -1)

    def counted(x: tf.Tensor) -> tf.Tensor:
        return tf.where(counts, x, tf.zeros([], x.dtype))

    values, grad = counted(image), widen(grad)
    if normalize := op.get_attr("normalize"):  # by the sums of one more channel, of ones
        values = tf.concat([values, tf.expand_dims(tf.ones_like(guide), -1)], -1)
        sums = _sums(op, values, guide, 0, 0)
        to_total = -tf.reduce_sum(grad * sums[..., :-1], -1, keepdims=True) / sums[..., -1:]
        grad = tf.concat([grad, to_total], -1) / sums[..., -1:]

    to_image = counted(_sums(op, grad[..., :-1] if normalize else grad, guide, write, read))
    gradients = {}
    if given is None or needed(op, 1):
        terms = grad * _sums(op, values, guide, read + 1, write)
        terms += values * _sums(op, grad, guide, write + 1, read)
        to_guide = tf.reduce_sum(counted(terms), -1, keepdims=True)
        if given is None:
            to_image += to_guide * luma_weights(image)
        else:
            gradients["guide"] = tf.reshape(to_guide, tf.shape(given))
    return gradients | {"image": tf.cast(to_image, inputs["image"].dtype)}


@gradient_of("FastopsTotalVariation", "grids")
def _variation(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    return {"grids": ops.fastops_total_variation_grad(inputs["grids"], tf.reshape(grad, [1]))}


@gradient_of("FastopsTotalVariationGrad", "grids backprop")
def _variation_gradient(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    """The op is `backprop` times a symmetric linear map of the grids."""
    slopes = ops.fastops_total_variation_grad(widen(grad), tf.ones([1], widen(grad).dtype))
    return {
        "grids": tf.cast(slopes * widen(inputs["backprop"]), grad.dtype),
        "backprop": tf.cast(tf.reduce_sum(slopes * widen(inputs["grids"]))[None], grad.dtype),
    }
