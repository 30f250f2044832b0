"""An index that has been grouped by segment."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from .. import _convert
from .._convert import Size, TensorLike, host_size
from .._internals import as_written
from .._native import ops
from .._portable_parts import checked_keys, int32, require
from .._primitive import Known, Primitive
from .counts import segment_count
from .index import Index


def _at_most(values: tf.Tensor, largest: Size) -> tf.Tensor:
    """How many of `values` are at most 0, 1, ... `largest`."""
    return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(values), values, largest + 1))


class MakeSegments(Primitive, op="FastopsSegments"):
    """Gives the fields of a `Segments`."""

    known: ClassVar = {
        "Segments.from_index": Known(
            lambda x: x * tf.cast(Segments.from_index([1, -1, 1]).sizes, x.dtype),
            [3, 7],
            [0, 14],
            [0, 2],
        )
    }

    @staticmethod
    def native(index: tf.Tensor, count: Size, **options: Any) -> tuple[tf.Tensor, ...]:
        return tuple(ops.fastops_segments(index, host_size(count), **options))

    @staticmethod
    def portable(
        index: tf.Tensor, count: Size, *, sorted: bool, validate: bool
    ) -> tuple[tf.Tensor, ...]:
        count = int32(count)
        keys = checked_keys("index", index, count, validate)
        indices = tf.cast(tf.where(keys < count, keys, -1), tf.uint32)
        if sorted:
            in_front = tf.reduce_any(index[:1] < 0)
            keys = tf.where((index < 0) & in_front, -1, keys)
            if validate:
                keys = require(keys[1:] >= keys[:-1], "index is not sorted; use from_index", keys)
            order, ascending = tf.zeros([0], tf.int32), indices
        else:
            order = tf.argsort(keys, stable=True)
            ascending = tf.cast(tf.gather(keys, order), tf.uint32)
        offsets = _at_most(keys + 1, count + 1)[:-1]
        return indices, tf.cast(order, tf.uint32), ascending, tf.cast(offsets, tf.int64)


class ExpandOffsets(Primitive, op="FastopsExpandOffsets"):
    """Gives the offsets as int64, and the segment of each position."""

    known: ClassVar = {
        "Segments.from_offsets": Known(
            lambda x: (
                x
                * tf.cast(
                    resolve("index", Segments.from_offsets([0, 2, 3]), True, lambda: 3).values,
                    x.dtype,
                )
            ),
            [3, 7, 6],
            [0, 0, 6],
            [0, 0, 1],
        )
    }

    @staticmethod
    def native(offsets: tf.Tensor, length: Size, **options: Any) -> tuple[tf.Tensor, ...]:
        return tuple(ops.fastops_expand_offsets(offsets, host_size(length), **options))

    @staticmethod
    def portable(
        offsets: tf.Tensor, length: Size, *, cover: bool, validate: bool
    ) -> tuple[tf.Tensor, ...]:
        offsets, length = tf.cast(offsets, tf.int64), int32(length)
        if validate:
            rules = [tf.equal(offsets[:1], 0), offsets[1:] >= offsets[:-1]]
            if cover:
                rules.append(tf.equal(offsets[-1:], tf.cast(length, tf.int64)))
            complaint = "offsets must rise from 0 to the length of the data"
            offsets = require(tf.concat(rules, 0), complaint, offsets)
        if not cover:
            return offsets, tf.zeros([0], tf.uint32)
        starts = tf.clip_by_value(tf.cast(offsets, tf.int32), 0, length)
        return offsets, tf.cast(_at_most(starts, length)[:-1] - 1, tf.uint32)


class Segments(NamedTuple):
    """A 1-D index, grouped once for every op and gradient that uses it. Results then repeat.

    Build one with a `from_` method. The first three fields are uint32 because TensorFlow would keep
    int32 on the host. `from_offsets` leaves them empty, and marks that by a boolean `indices`.

    Attributes:
        indices: The segment of each element; 2**32 - 1 for padding.
        order: The elements by segment, or empty if they are in that order already.
        keys: The segments in that order.
        offsets: int64: where each segment starts in that order, and where the last one ends.

    Example:
        >>> segments = fo.Segments.from_index([1, 1, 0])
        >>> segments.sizes.numpy().tolist(), fo.scatter_sum([1, 2, 4], segments).numpy().tolist()
        ([1, 2], [4, 3])
    """

    indices: tf.Tensor
    order: tf.Tensor
    keys: tf.Tensor
    offsets: tf.Tensor

    @property
    def sizes(self) -> tf.Tensor:
        """The number of elements in each segment, as int64: the degrees, if these are edges."""
        offsets = _convert.tensor_of("offsets", self.offsets)
        return offsets[1:] - offsets[:-1]

    @classmethod
    @as_written
    def from_index(
        cls,
        index: TensorLike,
        num_segments: TensorLike = None,
        *,
        validate: bool = True,
        name: str | None = None,
    ) -> "Segments":
        """Sort an index. `num_segments` and `validate` are as for `scatter`."""
        return cls(*_fields(index, num_segments, False, validate, name))

    @classmethod
    @as_written
    def from_sorted_index(
        cls,
        index: TensorLike,
        num_segments: TensorLike = None,
        *,
        validate: bool = True,
        name: str | None = None,
    ) -> "Segments":
        """Take an index that never falls, with any padding at one end. `validate` checks that."""
        return cls(*_fields(index, num_segments, True, validate, name))

    @classmethod
    @as_written
    def from_offsets(
        cls, offsets: TensorLike, *, validate: bool = True, name: str | None = None
    ) -> "Segments":
        """Take CSR offsets, or a RaggedTensor's `row_splits`: from 0 to the length of the data."""
        offsets = _convert.indices("offsets", offsets)
        checked, empty = ExpandOffsets.call(
            offsets, 0, cover=False, validate=bool(validate), name=name
        )
        return cls(tf.zeros([0], tf.bool), empty, empty, checked)


def _fields(
    index: TensorLike, num_segments: TensorLike, is_sorted: bool, validate: bool, name: str | None
) -> tuple[tf.Tensor, ...]:
    plain = Index(_convert.indices("index", index))
    count = segment_count(plain, num_segments)
    return MakeSegments.call(
        plain.values, count, sorted=is_sorted, validate=bool(validate), name=name
    )


def _tensors(name: str, segments: Segments) -> Segments:
    """The fields may be arrays, as `as_numpy_iterator` or a pickle leaves them."""
    fields = Segments(*(_convert.tensor_of(name, field) for field in segments))
    dtypes = [field.dtype for field in fields]
    if dtypes[1:] != [tf.uint32, tf.uint32, tf.int64]:
        raise TypeError(
            f"{name} is a Segments of dtypes {[dtype.name for dtype in dtypes]}; build it with "
            "Segments.from_index, from_sorted_index or from_offsets"
        )
    return fields


def is_from_offsets(name: str, segments: Segments) -> bool:
    return bool(_convert.tensor_of(name, segments.indices).dtype == tf.bool)


def resolve(
    name: str, index: TensorLike, validate: bool, length: Callable[[], Size] | None = None
) -> Index:
    """An index argument as op inputs. `length` gives the number of elements, if data tells it."""
    if not isinstance(index, Segments):
        return Index(_convert.indices(name, index), bool(validate))
    # A Segments was checked when it was built.
    index = _tensors(name, index)
    if index.indices.dtype != tf.bool:
        return Index(index.indices, False, (index.order, index.keys, index.offsets))
    size = length() if length else _convert.size("the last offset", index.offsets[-1])
    _, keys = ExpandOffsets.call(index.offsets, size, cover=True, validate=bool(validate))
    return Index(keys, False, (index.order, keys, index.offsets))
