"""The bilateral filter as a window, or as a Gaussian blur for each level of the guide."""

import itertools
import math

import numpy as np
import tensorflow as tf

from .._bilateral.images import from_unit, luma, to_unit, unit_type
from .._portable_parts import sizes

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


def filter_image(
    image: tf.Tensor, guide: tf.Tensor | None, *, sigma_space: str, sigma_range: str
) -> tf.Tensor:
    colours = to_unit(image, unit_type(image))
    guide = tf.reshape(luma(colours) if guide is None else guide, [*sizes(image)[:3], 1])
    values = tf.concat([colours, tf.ones_like(guide)], 3)
    weighted_sums = _by_window if float(sigma_space) < _WIDEST_WINDOW else _by_levels
    sums = weighted_sums(values, guide / float(sigma_range), float(sigma_space))
    return from_unit(sums[..., :-1] / sums[..., -1:], image.dtype)
