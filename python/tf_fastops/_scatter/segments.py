"""An index that has been grouped by segment."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from .. import _convert
from .._convert import Size, TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls
from .counts import segment_count
from .index import Index

_group = replaceable(calls.group)
_expand_offsets = replaceable(calls.expand_offsets)


class Segments(NamedTuple):
    """A 1-D index, grouped once for every op and gradient that uses it. Results then repeat.

    Build one with a `from_` method. The first three fields are uint32 because TensorFlow would keep
    int32 on the host. `from_offsets` leaves them empty, and marks that by a boolean `indices`.

    Attributes:
        indices: The segment of each element; 2**32 - 1 for padding.
        order: The elements by segment, or empty if they are in that order already.
        keys: The segments in that order.
        offsets: int64: where each segment starts in that order, and where the last one ends.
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
        checked, empty = _expand_offsets(
            offsets, 0, cover=False, validate=bool(validate), name=name
        )
        return cls(tf.zeros([0], tf.bool), empty, empty, checked)


def _fields(
    index: TensorLike, num_segments: TensorLike, is_sorted: bool, validate: bool, name: str | None
) -> tuple[tf.Tensor, ...]:
    plain = Index(_convert.indices("index", index))
    count = segment_count(plain, num_segments)
    return _group(plain.values, count, sorted=is_sorted, validate=bool(validate), name=name)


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
        return Index(_convert.indices(name, index))
    index = _tensors(name, index)
    if not is_from_offsets(name, index):
        return Index(*index)
    size = length() if length else _convert.size("the last offset", index.offsets[-1])
    _, keys = _expand_offsets(index.offsets, size, cover=True, validate=bool(validate))
    return Index(keys, None, keys, index.offsets)


def must_check(validate: bool, *indices: Index) -> bool:
    """A `Segments` was checked when it was built."""
    return bool(validate) and any(index.offsets is None for index in indices)
