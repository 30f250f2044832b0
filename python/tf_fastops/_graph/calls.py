"""The native ops of the fused layers. They take indices that are checked and grouped already."""

from typing import Any

import tensorflow as tf

from .._convert import Size, host_sizes, length, optional
from .._gradients import is_recorded
from .._native import ops
from .._scatter.index import Index
from .._scatter.sharing import Need, Use, prepare_fully


def edge_inputs(source: Index, target: Index) -> list[Any]:
    return [source.values, target.values, *target.grouping(), *source.grouping()]


def as_source(index: Index, name: str, nodes: tf.Tensor, validate: bool, group: bool) -> Index:
    use = Use(Need.MESSAGE_SOURCE, length(name, nodes, 0), nodes)
    return prepare_fully(index, use, validate, group)


def _as_target(index: Index, count: Size, data: tf.Tensor, validate: bool, group: bool) -> Index:
    return prepare_fully(index, Use(Need.MESSAGE_TARGET, count, data), validate, group)


def dot_edges(
    left: tf.Tensor,
    right: tf.Tensor,
    source: Index,
    target: Index,
    *,
    per_head: bool,
    validate: bool,
    name: str | None = None,
) -> tf.Tensor:
    source = as_source(source, "left", left, validate, group=False)
    target = _as_target(target, length("right", right, 0), right, validate, group=False)
    edges = edge_inputs(source, target)
    return ops.fastops_edge_dot(left, right, *edges, per_head=per_head, name=name)


def edge_messages_op(
    values: tf.Tensor,
    weights: tf.Tensor | None,
    bias: tf.Tensor | None,
    source: Index,
    target: Index,
    count: Size,
    *,
    validate: bool,
    **options: Any,
) -> Any:
    """All the outputs of FastopsEdgeMessages."""
    source = as_source(source, "values", values, validate, group=False)
    edges = edge_inputs(source, _as_target(target, count, values, validate, group=True))
    return ops.fastops_edge_messages(
        values, optional(weights), optional(bias), *edges, *host_sizes(count), **options
    )


def edge_messages(*operands: Any, **options: Any) -> tf.Tensor:
    return edge_messages_op(*operands, with_side_outputs=is_recorded(), **options)[0]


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
    validate: bool,
    **options: Any,
) -> tf.Tensor:
    source = as_source(source, "value", value, validate, group=False)
    target = _as_target(target, length("query", query, 0), query, validate, group=True)
    terms = map(optional, (attention, weights, bias))
    edges = edge_inputs(source, target)
    return ops.fastops_graph_attention(query, key, value, *terms, *edges, **options)[0]
