"""Attention's edge features and returned weights, composed from the public functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike, widen
from .._scatter.gather import gather
from .._scatter.scatter_softmax import scatter_softmax
from .._scatter.segments import Segments

_REQUIRED = ("query", "key", "value")


def for_each_head(term: tf.Tensor | None, value: tf.Tensor) -> tf.Tensor | None:
    """A bias or weights of [E] as [E, H]."""
    if term is None or term.shape.rank not in (1, None):
        return term
    heads = _convert.length("value", value, 1)
    if term.shape.rank == 1:
        # Not tf.tile, whose gradient XLA cannot compile in a branch if sizes are unknown.
        return tf.expand_dims(term, 1) * tf.ones([1, heads], term.dtype)
    shape = tf.shape(term)
    columns = tf.reshape(term, [shape[0], tf.reduce_prod(shape[1:])])
    return columns * tf.ones([1, tf.where(tf.equal(tf.rank(term), 1), heads, 1)], term.dtype)


def attend_with_edges(
    attend: Callable[..., tf.Tensor],
    floats: dict[str, TensorLike],
    source: TensorLike,
    target: TensorLike,
    return_weights: bool,
    **options: Any,
) -> Any:
    """`attend` is `graph_attention`, and `floats` its tensors of data, some of which are None."""
    source, target = (
        end if isinstance(end, Segments) else _convert.indices(name, end)
        for name, end in (("source", source), ("target", target))
    )
    given = {name: x for name, x in floats.items() if x is not None or name in _REQUIRED}
    tensors = dict(zip(given, _convert.data(FLOATS, **given, nothing=None), strict=False))
    dtype, validate = tensors["value"].dtype, options["validate"]
    t = {name: widen(x) for name, x in tensors.items()}
    terms = {name: t.pop(f"edge_{name}", None) for name in ("key", "value")}

    def at_sources(name: str) -> tf.Tensor:
        rows = gather(t[name], source, 0, validate=validate)
        if (term := terms[name]) is None:
            return rows
        if not term.shape.is_compatible_with(rows.shape):
            raise ValueError(
                f"edge_{name} has shape {term.shape}; it must be {rows.shape}: a row like {name}'s "
                "for each edge"
            )
        return tf.add_n([rows, term])  # which does not broadcast

    nodes = tf.ones([_convert.length("key", t["key"], 0)], tf.float32)
    has_source = gather(nodes, source, 0, validate=validate) > 0
    if not t["value"].shape[:1].is_compatible_with(t["key"].shape[:1]):
        raise ValueError(f"value has shape {t['value'].shape}; it must have as many rows as key")
    keys = at_sources("key")
    if all(term is None for term in terms.values()):
        output = attend(**t, source=source, target=target, **options)
    else:  # each edge becomes a source of its own
        edges = tf.range(tf.size(has_source, tf.int64))
        own = {"key": keys, "value": at_sources("value")}
        output = attend(
            **t | own, source=tf.where(has_source, edges, np.int64(-1)), target=target, **options
        )
    if not return_weights:
        return tf.cast(output, dtype)

    scores = _scores(gather(t["query"], target, 0, validate=validate), keys, t, options)
    scores = scores + for_each_head(t["bias"], t["value"]) if "bias" in t else scores
    least, zero = tf.constant(-np.inf, scores.dtype), tf.zeros([], scores.dtype)
    kept = tf.expand_dims(has_source, 1) & tf.not_equal(scores, least)
    count = _convert.length("query", t["query"], 0)
    shares = scatter_softmax(
        tf.where(kept, scores, least), target, 0, num_segments=count, validate=validate
    )
    return tf.cast(output, dtype), tf.cast(tf.where(kept, shares, zero), dtype)


def _scores(queries: tf.Tensor, keys: tf.Tensor, t: dict[str, tf.Tensor], options: Any) -> Any:
    if options["score"] == "dot":
        scale = options["scale"]
        if scale is None:
            features = tf.cast(_convert.length("query", queries, -1), queries.dtype)
            scale = tf.math.rsqrt(tf.maximum(features, 1))
        elif not _convert.is_tensor(scale):
            scale = tf.constant(float(scale), queries.dtype)
        return tf.reduce_sum(queries * keys, -1) * tf.cast(scale, queries.dtype)
    sums = queries + keys
    scores = tf.where(sums > 0, sums, sums * tf.constant(options["negative_slope"], sums.dtype))
    return tf.reduce_sum(scores * t["attention"], -1) if "attention" in t else scores
