"""The fused graph layers as their composed forms, behind checks of the indices."""

from typing import Any

import tensorflow as tf

from .._convert import Size
from .._forms import FormsOfCalls
from .._graph import calls, composed
from .._portable_parts import checked_keys, int32, sizes
from .._scatter.index import Index


def _checked(
    source: Index, sources: Size, target: Index, targets: Size, validate: bool
) -> tuple[Index, Index]:
    return (
        Index(checked_keys("source", source.values, int32(sources), validate)),
        Index(checked_keys("target", target.values, int32(targets), validate)),
    )


def dot_edges(*operands: Any, validate: bool, per_head: bool) -> tf.Tensor:
    del per_head  # the rank says it
    left, right, source, target = operands
    ends = _checked(source, sizes(left)[0], target, sizes(right)[0], validate)
    return composed.dot_edges(left, right, *ends)


def edge_messages(*operands: Any, validate: bool, **options: Any) -> tf.Tensor:
    values, weights, bias, source, target, count = operands
    ends = _checked(source, sizes(values)[0], target, count, validate)
    return composed.edge_messages(values, weights, bias, *ends, count, **options)


def attend(*operands: Any, validate: bool, **options: Any) -> tf.Tensor:
    query, key, value, attention, weights, bias, source, target = operands
    ends = _checked(source, sizes(value)[0], target, sizes(query)[0], validate)
    return composed.attend(query, key, value, attention, weights, bias, *ends, **options)


FORMS: FormsOfCalls = {
    calls.dot_edges: dot_edges,
    calls.edge_messages: edge_messages,
    calls.attend: attend,
}
