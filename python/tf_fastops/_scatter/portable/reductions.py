"""Each reduction of a matrix of elements to a table of segments.

No infinity is written as a constant, since LiteRT's converter would make it finite.
"""

import tensorflow as tf

from . import scaling
from .layout import Layout

_MIN, _MAX = tf.math.unsorted_segment_min, tf.math.unsorted_segment_max


def _is_nan(x: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(x, x)  # integers too


def mean(layout: Layout, x: tf.Tensor) -> tf.Tensor:
    count = tf.maximum(layout.counts(x.dtype), 1)
    if not x.dtype.is_integer:
        # Where the sum overflows, the elements are divided first.
        total = layout.sum(x)
        shares = layout.sum(x / tf.maximum(layout.spread(count), 1))
        return tf.where(tf.abs(total) <= x.dtype.max / 2, total / count, shares)
    # The sum may not fit, so each element is divided first. Even the sum of the remainders may
    # not, so they are measured from an estimate of their mean.
    divisor = tf.maximum(layout.spread(count), 1)
    rests = x % divisor
    estimate = tf.cast(mean(layout, tf.cast(rests, tf.float32)), x.dtype)
    correction = layout.sum(rests - layout.spread(estimate)) // count
    return layout.sum(x // divisor) + estimate + correction


def product(layout: Layout, x: tf.Tensor, initial: tf.Tensor | None) -> tf.Tensor:
    if x.dtype.is_integer:
        table = layout.reduce(tf.math.unsorted_segment_prod, x)
        return table if initial is None else table * initial
    # Exponents are added apart, so that no partial product leaves the range.
    factors, exponents = layout.keyed(x), None
    for step in layout.steps:
        factors, own = scaling.split(factors)
        factors = tf.math.unsorted_segment_prod(factors, *step)
        exponents = tf.math.unsorted_segment_sum(
            own if exponents is None else exponents + own, *step
        )
    factors, exponents = layout.table(factors), layout.table(exponents)
    if initial is not None:
        factor, own = scaling.split(initial)
        factors, exponents = factors * factor, exponents + own
    return scaling.join(factors, exponents)


def deviation(layout: Layout, x: tf.Tensor, unbiased: bool) -> tf.Tensor:
    # Scaled to about 1, the squares stay in range. Measured from a member, a large mean cancels.
    exponents = scaling.exponent(layout.reduce(_MAX, tf.stop_gradient(tf.abs(x))))
    x *= layout.spread(scaling.power_of_two(-exponents, x.dtype))
    x -= layout.spread(_peak(layout, x))
    squares = layout.sum(tf.square(x - layout.spread(mean(layout, x))))
    count = layout.counts(x.dtype)
    variance = squares / tf.maximum(count - int(unbiased), 1)
    flat = tf.equal(variance, 0) | (count < 2)  # where the root has no slope
    root = tf.sqrt(tf.where(flat, tf.ones_like(variance), variance))
    return tf.where(flat, tf.zeros_like(root), root * scaling.power_of_two(exponents, x.dtype))


def _peak(layout: Layout, x: tf.Tensor) -> tf.Tensor:
    """The lowest finite number, for a segment that has nothing above it."""
    return layout.reduce(_MAX, tf.stop_gradient(x))


def logsumexp(layout: Layout, x: tf.Tensor) -> tf.Tensor:
    peak = _peak(layout, x)
    shifted = tf.where(x > x.dtype.max, tf.zeros_like(x), x - layout.spread(peak))
    total = layout.sum(_exp(shifted))
    nothing = tf.equal(total, 0)
    result = _log(tf.where(nothing, tf.ones_like(total), total)) + peak
    result = tf.where((peak > x.dtype.max) & ~_is_nan(total), peak, result)
    return tf.where(nothing, tf.math.log(tf.stop_gradient(total)), result)


def _exp(x: tf.Tensor) -> tf.Tensor:
    return tf.where(_is_nan(x), x, tf.exp(x))  # LiteRT's own loses a NaN


def _log(x: tf.Tensor) -> tf.Tensor:
    return tf.where(_is_nan(x), x, tf.math.log(x))  # as for _exp


def softmax(
    layout: Layout, x: tf.Tensor, log: bool = False, allows_no_share: bool = False
) -> tf.Tensor:
    peak = _peak(layout, x)
    shifted = x - layout.spread(tf.maximum(peak, x.dtype.min) if allows_no_share else peak)
    powers = _exp(shifted)
    totals = tf.where(layout.member, layout.spread(layout.sum(powers)), 1)
    if allows_no_share:
        totals = tf.where(tf.equal(totals, 0), tf.ones_like(totals), totals)
    result = shifted - _log(totals) if log else powers / totals
    return tf.where(
        layout.member, result, tf.math.log(tf.cast(layout.member, x.dtype)) if log else 0
    )


def extreme(
    layout: Layout, x: tf.Tensor, initial: tf.Tensor | None, largest: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The values and their positions."""
    length = tf.maximum(layout.length, 1)
    best = layout.spread(layout.reduce(_MAX if largest else _MIN, tf.stop_gradient(x)))
    positions = tf.expand_dims(tf.range(layout.length), 1)
    # The first NaN wins, else the first of the best. If none equals `best`, which starts from a
    # finite number, all are the worst infinity, and the first wins.
    ranks = tf.where(tf.equal(x, best), positions, positions + length)
    first = layout.reduce(_MIN, tf.where(_is_nan(x), positions - length, ranks))
    found, arg = first < 2 * length, first % length
    # The value is read from the one winner, which then gets the whole gradient.
    winners = tf.where(tf.equal(positions, layout.spread(arg)), x, 0)
    values = layout.reduce(tf.math.unsorted_segment_sum, winners)
    if initial is not None:
        found &= _is_nan(values) | (values >= initial if largest else values <= initial)
        values = tf.where(found, values, initial)
    return values, tf.where(found, arg, -1)


def reduce(
    layout: Layout, src: tf.Tensor, initial: tf.Tensor | None, reduce: str, unbiased: bool
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """The result, and for an extreme a table of its positions."""
    x, arg = layout.elements(src), None
    if initial is not None:
        initial = layout.matrix(initial, layout.count)
    if reduce == "sum":
        table = layout.sum(x)
        table = table if initial is None else table + initial
    elif reduce == "prod":
        table = product(layout, x, initial)
    elif reduce == "mean":
        table = mean(layout, x)
    elif reduce == "std":
        table = deviation(layout, x, unbiased)
    elif reduce == "logsumexp":
        table = logsumexp(layout, x)
    else:
        table, arg = extreme(layout, x, initial, reduce == "max")
    return layout.restore(table, layout.count, src.dtype), arg
