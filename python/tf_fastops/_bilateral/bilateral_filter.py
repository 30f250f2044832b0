import itertools
import math
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .._convert import TensorLike, optional, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from .arguments import finite_number
from .images import floats_for, from_unit, image_of, luma, luma_weights, to_unit, unit_type

_WIDEST_WINDOW = 2  # below this sigma_space, the native op sums the same window
_LEVEL_STEP, _LEVEL_MARGIN = 0.75, 2.25  # in sigmas


def _by_window(values: tf.Tensor, guide: tf.Tensor, sigma: float) -> tf.Tensor:
    radius, (_, height, width, _) = math.ceil(3 * sigma), sizes(values)
    margins = [[0, 0], [radius] * 2, [radius] * 2, [0, 0]]
    all_values, all_guides = tf.pad(values, margins), tf.pad(guide, margins)
    sums = tf.zeros_like(values)
    for y, x in itertools.product(range(2 * radius + 1), repeat=2):
        shifted = (slice(None), slice(y, y + height), slice(x, x + width))
        distance = ((y - radius) ** 2 + (x - radius) ** 2) / sigma**2
        sums += (
            tf.exp(-0.5 * (distance + tf.square(guide - all_guides[shifted]))) * all_values[shifted]
        )
    return sums


def _by_levels(values: tf.Tensor, guide: tf.Tensor, sigma: float) -> tf.Tensor:
    """exp(-(a - b)² / 2) is in proportion to the integral over t of exp(-(a - t)² - (b - t)²)."""
    _, height, width, channels = sizes(values)

    def blurred(x: tf.Tensor) -> tf.Tensor:
        for length, shape in ((height, [-1, 1, 1, 1]), (width, [1, -1, 1, 1])):
            radius = math.ceil(min(3 * sigma, length if isinstance(length, int) else 2**15))
            taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).reshape(shape)
            kernel = tf.tile(tf.constant(taps, x.dtype), [1, 1, channels, 1])
            x = tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME")
        return x

    first = tf.floor((tf.stop_gradient(tf.reduce_min(guide)) - _LEVEL_MARGIN) / _LEVEL_STEP)
    count = tf.cast((tf.reduce_max(guide) + _LEVEL_MARGIN) / _LEVEL_STEP - first, tf.int32) + 2

    def add_level(level: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weights = tf.exp(-tf.square(guide - (first + tf.cast(level, guide.dtype)) * _LEVEL_STEP))
        return level + 1, tf.ensure_shape(sums + weights * blurred(weights * values), sums.shape)

    return tf.while_loop(lambda level, _: level < count, add_level, (0, tf.zeros_like(values)))[1]


def _sums(node: Node, values: tf.Tensor, guide: tf.Tensor, read: int, write: int) -> tf.Tensor:
    options = node.attributes("sigma_space", "sigma_range") | {"normalize": False}
    return BilateralFilter.native(values, guide, read_order=read, write_order=write, **options)


class BilateralFilter(Primitive, op="FastopsFilter"):
    known: ClassVar = {
        "bilateral_filter": Known(  # the other pixel has half the weight
            lambda grey: bilateral_filter(grey, np.log(4) ** -0.5, 1, guide=[[[0, 0]]]),
            [[[[3], [6]]]],
            [4, 5],
            [1, 1],
        )
    }

    @staticmethod
    def native(image: tf.Tensor, guide: tf.Tensor | None, **options: Any) -> tf.Tensor:
        return ops.fastops_filter(image, optional(guide), **options)

    @staticmethod
    def portable(
        image: tf.Tensor, guide: tf.Tensor | None, *, sigma_space: str, sigma_range: str
    ) -> tf.Tensor:
        colours = to_unit(image, unit_type(image))
        guide = tf.reshape(luma(colours) if guide is None else guide, [*sizes(image)[:3], 1])
        values = tf.concat([colours, tf.ones_like(guide)], 3)
        weighted_sums = _by_window if float(sigma_space) < _WIDEST_WINDOW else _by_levels
        sums = weighted_sums(values, guide / float(sigma_range), float(sigma_space))
        return from_unit(sums[..., :-1] / sums[..., -1:], image.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        """The sums are linear in the image, and their transpose swaps the two orders."""
        read, write = node.attribute("read_order"), node.attribute("write_order")
        image, given = widen(node.inputs["image"]), node.inputs["guide"]
        guide = luma(image) if given is None else tf.reshape(given, tf.shape(image)[:3])
        counts = tf.expand_dims(tf.math.is_finite(guide), -1)

        def counted(x: tf.Tensor) -> tf.Tensor:
            return tf.where(counts, x, tf.zeros([], x.dtype))

        values, grad = counted(image), widen(grad)
        if normalize := node.attribute("normalize"):  # by the sums of one more channel, of ones
            values = tf.concat([values, tf.expand_dims(tf.ones_like(guide), -1)], -1)
            sums = _sums(node, values, guide, 0, 0)
            to_total = -tf.reduce_sum(grad * sums[..., :-1], -1, keepdims=True) / sums[..., -1:]
            grad = tf.concat([grad, to_total], -1) / sums[..., -1:]

        to_image = counted(_sums(node, grad[..., :-1] if normalize else grad, guide, write, read))
        gradients = {}
        if given is None or node.needs("guide"):
            terms = grad * _sums(node, values, guide, read + 1, write)
            terms += values * _sums(node, grad, guide, write + 1, read)
            to_guide = tf.reduce_sum(counted(terms), -1, keepdims=True)
            if given is None:
                to_image += to_guide * luma_weights(image)
            else:
                gradients["guide"] = tf.reshape(to_guide, tf.shape(given))
        return gradients | {"image": tf.cast(to_image, node.inputs["image"].dtype)}


@as_written
def bilateral_filter(
    image: TensorLike,
    sigma_space: float,
    sigma_range: float,
    guide: TensorLike = None,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Average each pixel with those that are near it and have a similar guide.

    The weights are Gaussian, and the result is within 40 dB of their definition. A pixel whose
    guide is not finite has no weight, and its result is NaN.

    Args:
        image: [B, H, W, C], of floats, uint8 or uint16.
        sigma_space: In pixels.
        sigma_range: In units of the guide. The full range of an integer type is 1.
        guide: [B, H, W] or [B, H, W, 1], or RGB for its luma; of any type that an image can have.
            By default it is the image, which must then have 1 channel or 3.
        name: A name for the op.

    Returns:
        [B, H, W, C], of the image's type.

    Example:
        >>> row = np.uint8([10, 12, 200, 202]).reshape(1, 1, 4, 1)
        >>> fo.bilateral_filter(row, sigma_space=3, sigma_range=0.1).numpy().ravel().tolist()
        [11, 11, 201, 201]
    """
    image = image_of("image", image)
    if guide is not None:
        if isinstance(guide, list | tuple):
            guide = floats_for(image, "guide", guide)
        guide = to_unit(image_of("guide", guide), unit_type(image))
        if guide.shape.rank == 4 and guide.shape[3] in (3, None):
            guide = luma(guide)
    return BilateralFilter.call(
        image,
        guide,
        sigma_space=repr(finite_number("sigma_space", sigma_space)),
        sigma_range=repr(finite_number("sigma_range", sigma_range)),
        name=name,
    )
