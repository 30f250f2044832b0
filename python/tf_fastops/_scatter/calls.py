"""The native ops, with None for an input that is left out."""

from typing import Any, NamedTuple

import tensorflow as tf

from .._convert import Size, host_sizes, optional
from .._native import ops


class Index(NamedTuple):
    """An index, and its grouping if that is known. See `Segments` for the fields."""

    values: tf.Tensor
    order: tf.Tensor | None = None
    keys: tf.Tensor | None = None
    offsets: tf.Tensor | None = None

    def grouping(self) -> list[list[tf.Tensor]]:
        return [optional(self.order), optional(self.keys), optional(self.offsets)]


def reduce_segments(
    src: tf.Tensor, index: Index, count: Size, initial: tf.Tensor | None = None, **options: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """The values, and for min and max the arg."""
    result = ops.fastops_scatter(
        src, index.values, *host_sizes(count), optional(initial), *index.grouping(), **options
    )
    return result.output, result.arg


def softmax(src: tf.Tensor, index: Index, count: Size, **options: Any) -> tf.Tensor:
    return ops.fastops_scatter_softmax(
        src, index.values, *host_sizes(count), *index.grouping(), **options
    ).output


def gather(
    values: tf.Tensor, index: Index, arg: tf.Tensor | None = None, **options: Any
) -> tf.Tensor:
    return ops.fastops_gather(values, index.values, optional(arg), *index.grouping(), **options)


def pass_messages(
    values: tf.Tensor,
    source: Index,
    target: Index,
    count: Size,
    weights: tf.Tensor | None,
    **options: Any,
) -> tf.Tensor:
    return ops.fastops_gather_scatter(
        values,
        source.values,
        target.values,
        *host_sizes(count),
        optional(weights),
        *target.grouping(),
        *source.grouping(),
        **options,
    ).output


def group(index: tf.Tensor, count: Size, **options: Any) -> tuple[tf.Tensor, ...]:
    """The fields of a `Segments`."""
    return tuple(ops.fastops_segments(index, *host_sizes(count), **options))


def expand_offsets(offsets: tf.Tensor, length: Size, **options: Any) -> tuple[tf.Tensor, ...]:
    """The offsets as int64, and the segment of each position."""
    return tuple(ops.fastops_expand_offsets(offsets, *host_sizes(length), **options))
