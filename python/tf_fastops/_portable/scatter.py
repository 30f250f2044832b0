"""Scatter reductions from TensorFlow's unsorted segment ops."""

import math
from collections.abc import Callable

import tensorflow as tf

from .._convert import Size, widen
from .._scatter.calls import Index
from .shared import checked_keys, int32, sizes

_SUM, _MIN, _MAX = (
    tf.math.unsorted_segment_sum,
    tf.math.unsorted_segment_min,
    tf.math.unsorted_segment_max,
)


class _Layout:
    """Sees data as a matrix: a row for each position along the axis, a column for all else."""

    def __init__(self, data: tf.Tensor, keys: tf.Tensor, axis: int, count: Size) -> None:
        shape, axis = sizes(data), axis % data.shape.rank
        self.before, self.after, self.count = shape[:axis], shape[axis + 1 :], count
        self.width = math.prod(self.before + self.after)
        self.by_column = keys.shape.rank > 1
        self.length = sizes(keys)[axis if self.by_column else 0]
        if self.by_column:
            keys = tf.reshape(keys, sizes(keys) + [1] * (len(shape) - keys.shape.rank))
            keys = tf.broadcast_to(keys, [*self.before, self.length, *self.after])
            keys = self.matrix(keys, self.length)
            self.member = keys < count
            self.keys = tf.reshape(keys * self.width + tf.range(self.width), [-1])
        else:
            self.keys, self.member = keys, tf.expand_dims(keys < count, 1)

    def matrix(self, data: tf.Tensor, rows: Size) -> tf.Tensor:
        if self.before:
            data = tf.reshape(data, [math.prod(self.before), rows, math.prod(self.after)])
            data = tf.transpose(data, [1, 0, 2])
        return tf.reshape(widen(data), [rows, self.width])

    def restore(self, matrix: tf.Tensor, rows: Size, dtype: tf.DType) -> tf.Tensor:
        if self.before:
            matrix = tf.reshape(matrix, [rows, math.prod(self.before), math.prod(self.after)])
            matrix = tf.transpose(matrix, [1, 0, 2])
        return tf.cast(tf.reshape(matrix, [*self.before, rows, *self.after]), dtype)

    def elements(self, src: tf.Tensor) -> tf.Tensor:
        """With padding set to 0, so that a NaN there reaches no gradient."""
        return tf.where(self.member, self.matrix(src, self.length), 0)

    def reduce(self, op: Callable[..., tf.Tensor], elements: tf.Tensor) -> tf.Tensor:
        if not self.by_column:
            return op(elements, self.keys, self.count + 1)[:-1]
        table = op(tf.reshape(elements, [-1]), self.keys, (self.count + 1) * self.width)
        return tf.reshape(table, [self.count + 1, self.width])[:-1]

    def spread(self, table: tf.Tensor) -> tf.Tensor:
        table = tf.pad(table, [[0, 1], [0, 0]])
        if not self.by_column:
            return tf.gather(table, self.keys)
        return tf.reshape(tf.gather(tf.reshape(table, [-1]), self.keys), [self.length, self.width])

    def counts(self, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(self.reduce(_SUM, tf.cast(self.member, tf.int32)), dtype)


def _mean(layout: _Layout, x: tf.Tensor) -> tf.Tensor:
    total, count = layout.reduce(_SUM, x), tf.maximum(layout.counts(x.dtype), 1)
    return total // count if x.dtype.is_integer else total / count


def _std(layout: _Layout, x: tf.Tensor, unbiased: bool) -> tf.Tensor:
    squares = layout.reduce(_SUM, tf.square(x - layout.spread(_mean(layout, x))))
    variance = squares / tf.maximum(layout.counts(x.dtype) - int(unbiased), 1)
    flat = tf.equal(variance, 0)  # where the root has no slope
    return tf.where(flat, tf.zeros_like(variance), tf.sqrt(variance + tf.cast(flat, x.dtype)))


def _below_peak(layout: _Layout, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    peak = tf.stop_gradient(layout.reduce(_MAX, x))
    return x - layout.spread(peak), peak


def _extreme(
    layout: _Layout, x: tf.Tensor, initial: tf.Tensor | None, largest: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    best = layout.spread(layout.reduce(_MAX if largest else _MIN, x))
    positions = tf.expand_dims(tf.range(layout.length), 1)
    arg = layout.reduce(_MIN, tf.where(tf.equal(x, best), positions, layout.length))
    # The value is read from the one winner, which then gets the whole gradient.
    values = layout.reduce(_SUM, tf.where(tf.equal(positions, layout.spread(arg)), x, 0))
    found = arg < layout.length
    if initial is not None:
        found &= values >= initial if largest else values <= initial
        values = tf.where(found, values, initial)
    return values, tf.where(found, arg, -1)


def _reduce(
    layout: _Layout, src: tf.Tensor, initial: tf.Tensor | None, reduce: str, unbiased: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    x, arg = layout.elements(src), tf.zeros([0], tf.int64)
    if initial is not None:
        initial = layout.matrix(initial, layout.count)
    if reduce == "sum":
        table = layout.reduce(_SUM, x)
        table = table if initial is None else table + initial
    elif reduce == "prod":
        table = layout.reduce(tf.math.unsorted_segment_prod, x)
        table = table if initial is None else table * initial
    elif reduce == "mean":
        table = _mean(layout, x)
    elif reduce == "std":
        table = _std(layout, x, unbiased)
    elif reduce == "logsumexp":
        shifted, peak = _below_peak(layout, x)
        table = tf.math.log(layout.reduce(_SUM, tf.exp(shifted))) + peak
    else:
        table, arg = _extreme(layout, x, initial, reduce == "max")
        arg = layout.restore(arg, layout.count, tf.int64)
    return layout.restore(table, layout.count, src.dtype), arg


def _layout(data: tf.Tensor, index: Index, axis: int, count: Size, validate: bool) -> _Layout:
    count = int32(count)
    return _Layout(data, checked_keys("index", index.values, count, validate), axis, count)


def reduce_segments(
    src: tf.Tensor,
    index: Index,
    count: Size,
    initial: tf.Tensor | None,
    *,
    reduce: str,
    axis: int,
    unbiased: bool,
    validate: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    return _reduce(_layout(src, index, axis, count, validate), src, initial, reduce, unbiased)


def softmax(
    src: tf.Tensor, index: Index, count: Size, *, log: bool, axis: int, validate: bool
) -> tf.Tensor:
    layout = _layout(src, index, axis, count, validate)
    shifted, _ = _below_peak(layout, layout.elements(src))
    powers = tf.exp(shifted)
    totals = tf.where(layout.member, layout.spread(layout.reduce(_SUM, powers)), 1)
    result = shifted - tf.math.log(totals) if log else powers / totals
    result = tf.where(layout.member, result, -math.inf if log else 0)
    return layout.restore(result, layout.length, src.dtype)


def gather(values: tf.Tensor, index: Index, *, axis: int, validate: bool) -> tf.Tensor:
    layout = _layout(values, index, axis, sizes(values)[axis], validate)
    elements = layout.spread(layout.matrix(values, layout.count))
    return layout.restore(elements, layout.length, values.dtype)


def pass_messages(
    values: tf.Tensor,
    source: Index,
    target: Index,
    count: Size,
    weights: tf.Tensor | None,
    *,
    reduce: str,
    validate: bool,
) -> tf.Tensor:
    nodes, count = sizes(values)[0], int32(count)
    sources = checked_keys("source", source.values, nodes, validate)
    targets = checked_keys("target", target.values, count, validate)
    messages = gather(widen(values), Index(sources), axis=0, validate=False)
    if weights is not None:
        shape = sizes(weights) + [1] * (values.shape.rank - weights.shape.rank)
        messages *= tf.reshape(widen(weights), shape)
    layout = _Layout(messages, tf.where(sources < nodes, targets, count), 0, count)
    return tf.cast(_reduce(layout, messages, None, reduce)[0], values.dtype)
