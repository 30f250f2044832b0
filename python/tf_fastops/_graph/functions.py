"""Message passing and attention over the edges of a graph."""

import math
import numbers
from typing import Any

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, INTEGERS, TensorLike
from .._forms import replaceable
from .._internals import as_written
from .._scatter import calls as scatter_calls
from .._scatter import eager
from .._scatter.counts import segment_count
from .._scatter.functions import FOR_MESSAGES, read_in_place, reduction
from .._scatter.index import Index
from .._scatter.segments import Segments, is_from_offsets, must_check, resolve
from . import calls

_pass_messages = replaceable(scatter_calls.pass_messages)
_edge_messages = replaceable(calls.edge_messages)
_dot_edges = replaceable(calls.dot_edges)
_attend = replaceable(calls.attend)

SCORES = ("dot", "additive", "gatv2")


def one_of(name: str, value: Any, options: tuple[str | None, ...]) -> Any:
    if not isinstance(value, str | None) or value not in options:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, options))}")
    return value


def resolve_ends(source: TensorLike, target: TensorLike, validate: bool) -> tuple[Index, Index]:
    # Offsets do not tell the number of edges without a wait, so the other end goes first.
    if isinstance(source, Segments) and is_from_offsets("source", source):
        to = resolve("target", target, validate)
        return resolve("source", source, validate, lambda: _edges("target", to)), to
    start = resolve("source", source, validate)
    return start, resolve("target", target, validate, lambda: _edges("source", start))


def _edges(name: str, end: Index) -> _convert.Size:
    return _convert.length(name, end.values, 0)


def _floats(required: dict[str, TensorLike], **optional: TensorLike) -> list[tf.Tensor]:
    """All in one dtype. An optional one stays None."""
    given = required | {name: value for name, value in optional.items() if value is not None}
    tensors = dict(zip(given, _convert.data(FLOATS, **given, nothing=None), strict=False))
    return [tensors.get(name) for name in required | optional]


def _number(name: str, value: Any) -> str:
    """As the text of an attribute."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; it must be a Python number")
    if not math.isfinite(value):
        raise ValueError(f"{name} is {value}; it must be finite")
    return repr(float(value))


def _scale_whole_heads(weights: tf.Tensor | None, values: tf.Tensor) -> bool:
    """Whether the weights are at most one for each edge and head, which the faster op takes."""
    if weights is None or values.dtype.is_integer:
        return True
    rank = weights.shape.rank
    return (rank == 1 or (rank == 2 and (values.shape.rank or 0) > 2)) and 1 not in weights.shape


@as_written
def gather_scatter(
    values: TensorLike,
    source: TensorLike,
    target: TensorLike,
    num_segments: TensorLike = None,
    reduce: str = "sum",
    *,
    weights: TensorLike = None,
    bias: TensorLike = None,
    activation: str | None = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Reduce `activation(weights · values[source] + bias)` by `target`, and store no messages.

    Args:
        values: [N, ...]. Integers take no `bias` or `activation`, and `weights` only as [E] or
            [E, heads].
        source: [E] or a `Segments`: the row of `values` that each edge reads.
        target: [E] or a `Segments`: the segment that it joins. An edge with a negative end is
            padding.
        num_segments: As for `scatter`.
        reduce: sum, mean (over the count of edges), min or max.
        weights, bias: Each lines up with the leading axes of [E, *values.shape[1:]]. A size of 1
            is broadcast, if it is known when the function is traced.
        activation: None or "relu".
        validate, name: As for `scatter`.

    Returns:
        [num_segments, ...].
    """
    reduce = reduction(reduce, FOR_MESSAGES)
    plain = bias is None and activation is None
    are_tensors = isinstance(weights, tf.Tensor) and isinstance(values, tf.Tensor)
    if plain and (weights is None or (are_tensors and _scale_whole_heads(weights, values))):
        arguments = (values, source, target, num_segments, weights, validate)
        if (result := eager.gather_scatter(reduce, *arguments)) is not None:
            return result
    relu = one_of("activation", activation, (None, "relu")) is not None
    read_in_place(values)
    if plain:
        values, weights = _convert.data(FLOATS + INTEGERS, values=values, weights=weights)
    else:
        values, weights, bias = _floats({"values": values}, weights=weights, bias=bias)
    ends = resolve_ends(source, target, validate)
    count = segment_count(ends[1], num_segments)
    options: dict[str, Any] = {
        "reduce": reduce,
        "validate": must_check(validate, *ends),
        "name": name,
    }
    if plain and _scale_whole_heads(weights, values):
        return _pass_messages(values, *ends, count, weights, **options)
    return _edge_messages(values, weights, bias, *ends, count, relu=relu, **options)


@as_written
def edge_dot(
    left: TensorLike,
    right: TensorLike,
    source: TensorLike,
    target: TensorLike,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute `⟨left[source], right[target]⟩` over the last axis, for each edge.

    `left` is [N, F] or [N, H, F], and `right` the same but for its nodes. The result is [E] or
    [E, H], with 0 for padding. The other arguments are as for `gather_scatter`.
    """
    read_in_place(left)
    read_in_place(right)
    left, right = _floats({"left": left, "right": right})
    ends = resolve_ends(source, target, validate)
    validate = must_check(validate, *ends)

    def dot(left: tf.Tensor, right: tf.Tensor, per_head: bool) -> tf.Tensor:
        return _dot_edges(left, right, *ends, per_head=per_head, validate=validate, name=name)

    if left.shape.rank is None:
        heads = tf.shape(left)[1:-1]
        dots = dot(_with_heads(left), _with_heads(right), per_head=True)
        return tf.reshape(dots, tf.concat([tf.shape(dots)[:1], heads], 0))
    if left.shape.rank not in (2, 3):
        raise ValueError(f"left has shape {left.shape}; it must be [N, F] or [N, H, F]")
    return dot(left, right, per_head=left.shape.rank == 3)


def _with_heads(nodes: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(nodes)
    return tf.reshape(nodes, [shape[0], tf.reduce_prod(shape[1:-1]), shape[1:][-1]])


@as_written
def graph_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    source: TensorLike,
    target: TensorLike,
    *,
    score: str = "dot",
    scale: TensorLike = None,
    attention: TensorLike = None,
    negative_slope: float = 0.2,
    bias: TensorLike = None,
    weights: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Give each target the sum over its edges of `softmax(score + bias) · weights · value[source]`.

    Args:
        query: [M, H, D], or [M, H] for an additive score.
        key: The same for the N sources.
        value: [N, H, F].
        source, target: As for `gather_scatter`.
        score: Of an edge s → t. "dot" is `scale · ⟨query[t], key[s]⟩`, "additive" (GAT) is
            `leaky_relu(query[t] + key[s])`, and "gatv2" the dot product of that with `attention`.
        scale: A number or a scalar tensor, for "dot". By default 1/√D.
        attention: [H, D], for "gatv2".
        negative_slope: Of the leaky ReLU.
        bias: [E, H]. -inf leaves an edge out.
        weights: [E, H], such as a dropout mask.
        validate, name: As for `scatter`.

    Returns:
        [M, H, F]. A node with no edges, or whose scores are all -inf, gets 0.
    """
    one_of("score", score, SCORES)
    nodes = {"query": query, "key": key, "value": value}
    query, key, value, attention, weights, bias = _floats(
        nodes, attention=attention, weights=weights, bias=bias
    )
    if _convert.is_tensor(scale):
        factor = tf.ensure_shape(_convert.tensor_of("scale", scale), [], name="scale")
        query, scale = query * tf.cast(factor, query.dtype), 1
    ends = resolve_ends(source, target, validate)
    return _attend(
        query,
        key,
        value,
        attention,
        weights,
        bias,
        *ends,
        score=score,
        scale="" if scale is None else _number("scale", scale),
        negative_slope=_number("negative_slope", negative_slope),
        validate=must_check(validate, *ends),
        name=name,
    )
