"""The native ops, with None for an input that is left out."""

from typing import Any

import tensorflow as tf

from .._convert import Size, host_sizes, length, optional
from .._gradients import is_recorded
from .._native import ops
from .index import Index
from .sharing import Need, Use, prepare

_ATOMIC_REDUCTIONS = ("sum", "mean", "min", "max")


def scatter_op(
    src: tf.Tensor,
    index: Index,
    count: Size,
    initial: tf.Tensor | None,
    *,
    reduce: str,
    axis: int,
    validate: bool,
    **options: Any,
) -> Any:
    """All the outputs of FastopsScatter."""
    atomic = (
        reduce in _ATOMIC_REDUCTIONS and src.dtype is not tf.int32 and src.dtype is not tf.int64
    )
    use = Use(Need.ATOMIC_REDUCTION if atomic else Need.REDUCTION, count, src, axis)
    index, validate = prepare(index, use, validate)
    return ops.fastops_scatter(
        src,
        index.values,
        *host_sizes(count),
        optional(initial),
        *index.grouping(),
        reduce=reduce,
        axis=axis,
        validate=validate,
        shared=index.shared,
        with_grouping=False,
        **options,
    )


def reduce_segments(
    src: tf.Tensor, index: Index, count: Size, initial: tf.Tensor | None = None, **options: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """The values, and an arg that may be empty."""
    result = scatter_op(src, index, count, initial, with_side_outputs=is_recorded(), **options)
    return result[0], result[1]


def reduce_with_arg(
    src: tf.Tensor, index: Index, count: Size, initial: tf.Tensor | None, **options: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    result = scatter_op(src, index, count, initial, **options)
    return result[0], result[1]


def softmax(
    src: tf.Tensor, index: Index, count: Size, *, axis: int, validate: bool, **options: Any
) -> tf.Tensor:
    index, validate = prepare(index, Use(Need.REDUCTION, count, src, axis), validate)
    return ops.fastops_scatter_softmax(
        src,
        index.values,
        *host_sizes(count),
        *index.grouping(),
        axis=axis,
        validate=validate,
        shared=index.shared,
        with_grouping=False,
        **options,
    )[0]


def gather(
    values: tf.Tensor,
    index: Index,
    arg: tf.Tensor | None = None,
    *,
    axis: int,
    validate: bool,
    name: str | None = None,
) -> tf.Tensor:
    if not tf.executing_eagerly():
        use = Use(Need.LOOK_UP, length("values", values, axis), values, axis)
        index, validate = prepare(index, use, validate)
    return ops.fastops_gather(
        values,
        index.values,
        optional(arg),
        *index.grouping(),
        axis=axis,
        validate=validate,
        shared=index.shared,
        name=name,
    )


def messages_op(
    values: tf.Tensor,
    source: Index,
    target: Index,
    count: Size,
    weights: tf.Tensor | None,
    winners: tf.Tensor | None = None,
    *,
    validate: bool,
    **options: Any,
) -> Any:
    """All the outputs of FastopsPassMessages."""
    nodes = length("values", values, 0)
    target, check_target = prepare(target, Use(Need.MESSAGE_TARGET, count, values), validate)
    source, check_source = prepare(source, Use(Need.MESSAGE_SOURCE, nodes, values), validate)
    return ops.fastops_pass_messages(
        values,
        source.values,
        target.values,
        *host_sizes(count),
        optional(weights),
        optional(winners),
        *target.grouping(),
        *source.grouping(),
        validate=check_target,
        shared=target.shared,
        source_validate=check_source,
        source_shared=source.shared,
        **options,
    )


def pass_messages(
    values: tf.Tensor,
    source: Index,
    target: Index,
    count: Size,
    weights: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    options["with_side_outputs"] = is_recorded()
    return messages_op(values, source, target, count, weights, **options)[0]


def group(index: tf.Tensor, count: Size, **options: Any) -> tuple[tf.Tensor, ...]:
    """The fields of a `Segments`."""
    return tuple(ops.fastops_segments(index, *host_sizes(count), **options))


def expand_offsets(offsets: tf.Tensor, length: Size, **options: Any) -> tuple[tf.Tensor, ...]:
    """The offsets as int64, and the segment of each position."""
    return tuple(ops.fastops_expand_offsets(offsets, *host_sizes(length), **options))
