"""The fused layers from gathers and scatters: their second derivatives, and their portable forms.

These store tensors of edges × features. They take the arguments of `calls`, and check no index.
"""

import tensorflow as tf

from .._convert import Size, length, widen
from .._forms import replaceable
from .._scatter import calls
from .._scatter.index import Index

_gather_along = replaceable(calls.gather)
_reduce_along = replaceable(calls.reduce_segments)


def _gather(values: tf.Tensor, index: Index) -> tf.Tensor:
    return _gather_along(widen(values), index, axis=0, validate=False)


def _reduce(src: tf.Tensor, index: Index, count: Size, reduce: str = "sum") -> tf.Tensor:
    options = {"reduce": reduce, "axis": 0, "unbiased": True, "validate": False}
    return _reduce_along(src, index, count, None, **options)[0]


def _signed(index: Index) -> tf.Tensor:
    if index.values.dtype != tf.uint32:
        return index.values
    return tf.cast(tf.cast(index.values, tf.int32), tf.int64)  # its padding becomes -1


def _ends(source: Index, sources: Size, target: Index, targets: Size) -> tuple[Index, Index]:
    """Both are padding wherever one is."""
    first, second = _signed(source), _signed(target)
    exists = (first >= 0) & (first < tf.cast(sources, first.dtype))
    exists &= (second >= 0) & (second < tf.cast(targets, second.dtype))
    first, second = (tf.where(exists, end, tf.constant(-1, end.dtype)) for end in (first, second))
    return Index(first), Index(second)


def _lined_up(term: tf.Tensor, messages: tf.Tensor) -> tf.Tensor:
    if term.shape.rank is None or messages.shape.rank is None:
        missing = [[0, tf.rank(messages) - tf.rank(term)]]
        return tf.reshape(widen(term), tf.pad(tf.shape(term), missing, constant_values=1))
    for _ in range(messages.shape.rank - term.shape.rank):
        term = tf.expand_dims(term, -1)
    return widen(term)


def dot_edges(left: tf.Tensor, right: tf.Tensor, source: Index, target: Index) -> tf.Tensor:

    source, target = _ends(source, length("left", left, 0), target, length("right", right, 0))
    return tf.cast(tf.reduce_sum(_gather(left, source) * _gather(right, target), -1), left.dtype)


def edge_messages(
    values: tf.Tensor,
    weights: tf.Tensor | None,
    bias: tf.Tensor | None,
    source: Index,
    target: Index,
    count: Size,
    *,
    reduce: str,
    relu: bool,
) -> tf.Tensor:
    source, target = _ends(source, length("values", values, 0), target, count)
    messages = _gather(values, source)
    if weights is not None:
        messages *= _lined_up(weights, messages)
    if bias is not None:
        messages += _lined_up(bias, messages)
    messages = tf.nn.relu(messages) if relu else messages
    return tf.cast(_reduce(messages, target, count, reduce), values.dtype)


def _softmax(scores: tf.Tensor, target: Index, count: Size) -> tf.Tensor:
    """Padding, and a node whose scores are all -inf, get 0."""
    lowest, one = (tf.constant(number, scores.dtype) for number in (scores.dtype.min, 1))
    is_edge = tf.expand_dims(target.values >= 0, -1)
    largest = tf.maximum(_reduce(tf.stop_gradient(scores), target, count, "max"), lowest)
    shares = tf.exp(tf.where(is_edge, scores - _gather(largest, target), lowest))
    totals = _gather(_reduce(shares, target, count), target)
    return shares / tf.where(tf.equal(totals, 0), one, totals)


def attend(
    query: tf.Tensor,
    key: tf.Tensor,
    value: tf.Tensor,
    attention: tf.Tensor | None,
    weights: tf.Tensor | None,
    bias: tf.Tensor | None,
    source: Index,
    target: Index,
    *,
    score: str,
    scale: str,
    negative_slope: str,
) -> tf.Tensor:
    count = length("query", query, 0)
    source, target = _ends(source, length("value", value, 0), target, count)
    queries, keys = _gather(query, target), _gather(key, source)
    if score == "dot":
        depth = tf.cast(tf.maximum(length("key", key, 2), 1), keys.dtype)
        factor = tf.constant(float(scale), keys.dtype) if scale else tf.math.rsqrt(depth)
        scores = tf.reduce_sum(queries * keys, -1) * factor
    else:
        sums = queries + keys  # tf.nn.leaky_relu would round its slope to float32
        scores = tf.where(sums > 0, sums, sums * tf.constant(float(negative_slope), sums.dtype))
        if attention is not None:
            scores = tf.reduce_sum(scores * widen(attention), -1)
    shares = _softmax(scores if bias is None else scores + widen(bias), target, count)
    if weights is not None:
        is_edge = tf.expand_dims(target.values >= 0, -1)
        shares *= tf.where(is_edge, widen(weights), tf.zeros([], shares.dtype))
    messages = tf.expand_dims(shares, -1) * _gather(value, source)
    return tf.cast(_reduce(messages, target, count), value.dtype)
