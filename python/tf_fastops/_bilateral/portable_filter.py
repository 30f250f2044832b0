"""The bilateral filter's weighted sums, from TensorFlow's own ops.

`values` are [B, H, W, C], and `guide` [B, H, W, G]. Both are 0 at a hole. The taps are those of
ops/bilateral/filter_plan.cc, which gives the reasons.
"""

import itertools
import math

import numpy as np
import tensorflow as tf

from .._portable_parts import sizes

_WIDEST_WINDOW = 2  # below this sigma_space, every native call sums the window
_BARELY_CHANGES = 2e-3  # a sigma_range
_LEVEL_STEP, _LEVEL_MARGIN = 0.75, 2.25  # in sigmas


def weighted_sums(
    values: tf.Tensor, guide: tf.Tensor, space: float, range_: float, self_guided: bool
) -> tf.Tensor:
    space, guides = min(max(space, 1e-3), 1e9), sizes(guide)[3]
    per_sigma = min(1 / range_, 1e37) * tf.math.rsqrt(tf.cast(guides, guide.dtype))
    if space < _WIDEST_WINDOW:
        return _by_window(values, guide, per_sigma, space)
    if guide.shape[3] == 1 and range_ >= _BARELY_CHANGES:
        return _by_levels(values, guide, per_sigma, space)
    barely_changes = self_guided and range_ < _BARELY_CHANGES
    return _by_taps(values, guide, per_sigma, _taps(guide, space, barely_changes))


def _likeness(guide: tf.Tensor, other: tf.Tensor, per_sigma: tf.Tensor) -> tf.Tensor:
    steps = tf.clip_by_value((guide - other) * per_sigma, -64, 64)  # or a slope could be NaN
    return tf.exp(-0.5 * tf.reduce_sum(tf.square(steps), 3, keepdims=True))


def _by_window(
    values: tf.Tensor, guide: tf.Tensor, per_sigma: tf.Tensor, sigma: float
) -> tf.Tensor:
    radius, (_, height, width, _) = int(3 * sigma + 0.5), sizes(values)
    margins = [[0, 0], [radius] * 2, [radius] * 2, [0, 0]]
    all_values, all_guides = tf.pad(values, margins), tf.pad(guide, margins)
    sums = values
    for y, x in itertools.product(range(2 * radius + 1), repeat=2):
        if 0 < (distance := math.hypot(y - radius, x - radius)) <= 3 * sigma + 0.5:
            shifted = (slice(None), slice(y, y + height), slice(x, x + width))
            weights = _likeness(guide, all_guides[shifted], per_sigma)
            sums += math.exp(-0.5 * (distance / sigma) ** 2) * weights * all_values[shifted]
    return sums


def _taps(guide: tf.Tensor, sigma: float, barely_changes: bool) -> list[tf.Tensor]:
    """Each tap's dy, dx and weight: a disc, in a square of zeros, and then perhaps a spiral."""
    height, width, guides = (tf.cast(size, tf.float32) for size in sizes(guide)[1:])
    side = tf.where(height * width <= 2**18, tf.minimum(height, width), tf.maximum(height, width))
    many = (side < 2.0 * math.ceil(3 * sigma) + 1) & (not barely_changes)
    count = tf.where(many, 8192.0, float(int(min(max(10 * sigma**2, 90), 256))))
    window = (3 * sigma + 0.5) ** 2
    box = [2 * tf.minimum(float(int(window**0.5)), size - 1) + 1 for size in (height, width)]
    affordable = tf.maximum(count * tf.where(many, 2.0, 1.0), 140)
    exact = tf.minimum(box[0] * box[1], math.pi * window + 1) <= affordable
    exact |= tf.equal(guides, 1) & (not barely_changes)
    spread_y, spread_x = (tf.minimum(sigma, 0.6 * size) for size in (height, width))
    in_spiral = tf.where(tf.minimum(spread_y, spread_x) < sigma, count, 2 * math.pi * sigma**2)
    disc = tf.floor(tf.clip_by_value((count - in_spiral) / math.pi, 0, 9 * sigma**2))
    disc = tf.where(exact, window, disc)

    def span(size: tf.Tensor) -> tf.Tensor:
        reach = tf.maximum(tf.minimum(tf.floor(tf.sqrt(disc + 0.01)), size - 1), 0)
        return tf.range(-reach, reach + 1)

    down, across = (tf.reshape(at, [-1]) for at in tf.meshgrid(span(height), span(width)))
    in_disc = tf.cast(down * down + across * across <= disc, tf.float32)
    pairs = tf.where(exact, 1.0, tf.maximum(tf.floor((count - tf.reduce_sum(in_disc)) / 2), 1))
    area = math.pi * tf.maximum(spread_y * spread_x, 0.1)
    tail = tf.maximum(tf.exp(-tf.reduce_sum(in_disc) / (2 * area)), 1e-30)
    shares = tail * (1 - (tf.range(pairs) + 0.5) / pairs)
    radii, angles = tf.sqrt(-2 * tf.math.log(shares)), tf.range(pairs) * (math.pi * 0.618033989)
    dy, dx = radii * tf.sin(angles) * spread_y, radii * tf.cos(angles) * spread_x
    areas = tf.where(exact, 0.0, area * tail / pairs) / shares
    dy, dx = tf.concat([down, dy, -dy], 0), tf.concat([across, dx, -dx], 0)
    weights = tf.concat([in_disc, areas, areas], 0) * tf.exp((dy * dy + dx * dx) / (-2 * sigma**2))
    return [*(tf.cast(tf.round(d), tf.int32) for d in (dy, dx)), tf.cast(weights, guide.dtype)]


def _by_taps(
    values: tf.Tensor, guide: tf.Tensor, per_sigma: tf.Tensor, taps: list[tf.Tensor]
) -> tf.Tensor:
    def add_tap(tap: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        others, weights = [values, guide], tf.gather(taps[2], tap)
        for axis, shape in ((1, [1, -1, 1, 1]), (2, [1, 1, -1, 1])):
            size = sizes(values)[axis]
            wanted = tf.range(size) + tf.gather(taps[axis - 1], tap)
            nearest = tf.maximum(tf.minimum(wanted, size - 1), 0)
            weights *= tf.reshape(tf.cast(tf.equal(wanted, nearest), values.dtype), shape)
            others = [tf.gather(other, nearest, axis=axis) for other in others]
        term = weights * _likeness(guide, others[1], per_sigma) * others[0]
        return tap + 1, tf.ensure_shape(sums + term, sums.shape)

    count = tf.shape(taps[0])[0]
    return tf.while_loop(lambda tap, _: tap < count, add_tap, (0, tf.zeros_like(values)))[1]


def _by_levels(
    values: tf.Tensor, guide: tf.Tensor, per_sigma: tf.Tensor, sigma: float
) -> tf.Tensor:
    """exp(-(a - b)² / 2) is in proportion to the integral over t of exp(-(a - t)² - (b - t)²)."""
    _, height, width, channels = sizes(values)
    fixed, none = tf.stop_gradient(guide), tf.constant(math.inf, guide.dtype)

    def blurred(x: tf.Tensor) -> tf.Tensor:
        for length, shape in ((height, [-1, 1, 1, 1]), (width, [1, -1, 1, 1])):
            radius = math.ceil(min(3 * sigma, length if isinstance(length, int) else 2**15))
            taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).reshape(shape)
            kernel = tf.tile(tf.constant(taps, x.dtype), [1, 1, channels, 1])
            x = tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME")
        return x

    def add_level(origin: tf.Tensor, level: tf.Tensor, sums: tf.Tensor) -> list[tf.Tensor]:
        steps = tf.clip_by_value((guide - origin) * per_sigma - level, -64, 64)
        weights = tf.exp(-tf.square(steps))
        sums = tf.ensure_shape(sums + weights * blurred(weights * values), sums.shape)
        # After a gap in the guide's values, the levels start afresh.
        ahead = tf.reduce_min(tf.where(steps > -_LEVEL_MARGIN, fixed, none))
        gap = (ahead - origin) * per_sigma - level > _LEVEL_MARGIN + _LEVEL_STEP
        return [tf.where(gap, ahead, origin), tf.where(gap, first, level + _LEVEL_STEP), sums]

    first = tf.constant(-_LEVEL_MARGIN, guide.dtype)
    start = [tf.reduce_min(fixed), first, tf.zeros_like(values)]
    return tf.while_loop(lambda origin, *_: origin < none, add_level, start)[2]
