"""Scatter reductions from TensorFlow's unsorted segment ops."""

import tensorflow as tf

from .._convert import Size, widen
from .._forms import FormsOfCalls
from .._portable_parts import checked_keys, int32, sizes
from .._scatter import calls
from .._scatter.calls import Index
from . import reductions
from .layout import Layout


def _reduce(
    layout: Layout, src: tf.Tensor, initial: tf.Tensor | None, reduce: str, unbiased: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    x, arg = layout.elements(src), tf.zeros([0], tf.int64)
    if initial is not None:
        initial = layout.matrix(initial, layout.count)
    if reduce == "sum":
        table = layout.sum(x)
        table = table if initial is None else table + initial
    elif reduce == "prod":
        table = reductions.product(layout, x, initial)
    elif reduce == "mean":
        table = reductions.mean(layout, x)
    elif reduce == "std":
        table = reductions.deviation(layout, x, unbiased)
    elif reduce == "logsumexp":
        table = reductions.logsumexp(layout, x)
    else:
        table, arg = reductions.extreme(layout, x, initial, reduce == "max")
        arg = layout.restore(arg, layout.count, tf.int64)
    return layout.restore(table, layout.count, src.dtype), arg


def _layout(data: tf.Tensor, index: Index, axis: int, count: Size, validate: bool) -> Layout:
    count = int32(count)
    return Layout(data, checked_keys("index", index.values, count, validate), axis, count)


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
    result = reductions.softmax(layout, layout.elements(src), log)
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
    layout = Layout(messages, tf.where(sources < nodes, targets, count), 0, count)
    return tf.cast(_reduce(layout, messages, None, reduce)[0], values.dtype)


FORMS: FormsOfCalls = {
    calls.reduce_segments: reduce_segments,
    calls.reduce_with_arg: reduce_segments,
    calls.softmax: softmax,
    calls.gather: gather,
    calls.pass_messages: pass_messages,
}
