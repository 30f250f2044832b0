"""A short way for the usual eager call, which would otherwise be mostly Python and unused outputs.

Each function returns None unless its arguments need no conversion and nothing records a gradient.
"""

from typing import Any

import tensorflow as tf

from .._convert import FLOATS, eager_size, host_sizes, optional, size
from .._forms import is_native
from .._gradients import is_recorded
from .._native import ops
from .counts import segment_count
from .index import Index

_EagerTensor = tf.__internal__.EagerTensor
_FLOATS = frozenset(map(id, FLOATS))  # a dtype's own hash and `==` are slow
_INDICES = frozenset(map(id, (tf.int32, tf.int64)))


def _is_index(index: Any) -> bool:
    return type(index) is _EagerTensor and id(index.dtype) in _INDICES


def _are_ready(data: Any, index: Any, axis: Any = 0) -> bool:
    return (
        type(data) is _EagerTensor
        and id(data.dtype) in _FLOATS
        and _is_index(index)
        and type(axis) is int
        and abs(axis) < 2**31
        and is_native()
        and not is_recorded()
        and tf.executing_eagerly()
    )


def _count(index: tf.Tensor, given: Any) -> tf.Tensor:
    count = given if type(given) is int and given >= 0 else segment_count(Index(index), given)
    return eager_size(count, True) if count < 2**31 else host_sizes(size("num_segments", count))[0]


def scatter(
    reduce: str, src: Any, index: Any, axis: Any, count: Any, validate: bool
) -> tf.Tensor | None:
    """`reduce` may also be softmax or log_softmax. A std is the unbiased one."""
    if not _are_ready(src, index, axis):
        return None
    return ops.fastops_plain_scatter(src, index, _count(index, count), reduce, axis, bool(validate))


def extreme(
    reduce: str, src: Any, index: Any, axis: Any, count: Any, validate: bool
) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The min or the max, and its arg."""
    if not _are_ready(src, index, axis):
        return None
    count = _count(index, count)
    values, arg = ops.fastops_plain_extreme(src, index, count, reduce, axis, bool(validate))
    return values, arg


def gather(values: Any, index: Any, axis: Any, validate: bool) -> tf.Tensor | None:
    if not _are_ready(values, index, axis):
        return None
    return ops.fastops_gather(values, index, [], [], [], [], axis, bool(validate))


def gather_scatter(
    reduce: str, values: Any, source: Any, target: Any, count: Any, weights: Any, validate: bool
) -> tf.Tensor | None:
    if not (_are_ready(values, target) and _is_index(source)):
        return None
    if weights is not None and (
        type(weights) is not _EagerTensor or weights.dtype is not values.dtype
    ):
        return None
    return ops.fastops_plain_messages(
        values, source, target, _count(target, count), optional(weights), reduce, bool(validate)
    )
