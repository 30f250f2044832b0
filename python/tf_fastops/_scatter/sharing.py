"""Checks and groups each index of a traced function once, for all its ops and their gradients.

Checking and grouping become a node of their own, which every later use of that tensor reads. The
ops behind it then never wait for the GPU, and so can join XLA's CUDA graphs. What `prepare` decides
affects only speed: an op that is given no grouping makes its own if it needs one.
"""

import enum
import math
from typing import NamedTuple

import tensorflow as tf

from .._convert import Size, host_sizes
from .._gradients import is_recorded
from .._native import ops
from .index import Index

# Narrower rows are reduced without a grouping: by atomics on a GPU, and in tables on the CPU.
_LEAST_GROUPED_ON_GPU, _LEAST_GROUPED_ON_CPU = 8, 32
# The CPU also reads in memory order if its table is this small, or the data this large.
_CACHED_TABLE_ELEMENTS, _UNCACHED_DATA_ELEMENTS = 1 << 16, 1 << 23
# A grouping has an offset for each segment, which is waste if this many are mostly empty.
_MANY_SEGMENTS = 1 << 18


class Need(enum.Enum):
    """What an op does by an index."""

    LOOK_UP = enum.auto()
    ATOMIC_REDUCTION = enum.auto()  # of the kind that a GPU can do by atomics, on narrow rows
    REDUCTION = enum.auto()
    MESSAGE_SOURCE = enum.auto()
    MESSAGE_TARGET = enum.auto()


_ROLES = {Need.MESSAGE_SOURCE: "source", Need.MESSAGE_TARGET: "target"}


class Use(NamedTuple):
    need: Need
    segments: Size
    data: tf.Tensor
    axis: int = 0

    def width(self) -> float:
        """The elements of a row, or infinity if that is not known yet."""
        shape = self.data.shape
        if shape.rank is None or not -shape.rank <= self.axis < shape.rank:
            return math.inf
        width: int | None = shape[self.axis % shape.rank + 1 :].num_elements()
        return math.inf if width is None else width


class _Prepared(NamedTuple):
    rows: Index
    segments: Size
    checked: bool


def prepare(index: Index, use: Use, validate: bool) -> tuple[Index, bool]:
    """Return the index to give an op, and whether that op must still check it."""
    if index.offsets is not None:
        return index, validate and index.shared
    if tf.executing_eagerly():
        # The gradient would otherwise read wide rows at random, or sort the index again.
        if is_recorded() and use.width() >= _LEAST_GROUPED_ON_GPU and _wants_grouping(index, use):
            return _segments_node(index, use, validate, group=True), False
        return index, validate

    group, same = _wants_grouping(index, use), _made_for(index, use, validate)
    if same and (same.rows.offsets is not None or not group):
        return same.rows, False
    # Each layer may have its own tensor for the same count. Only the op can tell, when it runs.
    for entry in _trusted(index, validate):
        if entry.rows.offsets is not None and not _both_known(entry.segments, use.segments):
            return entry.rows._replace(values=index.values, shared=True), validate
    if not (group or (validate and _wants_check(use))):
        return index, validate
    return prepare_fully(index, use, validate, group or _groups_for_others(index, use)), False


def prepare_fully(index: Index, use: Use, validate: bool, group: bool) -> Index:
    """For an op that can neither check nor group. The grouping is for its own count."""
    if index.offsets is not None or not (validate or group):
        return index
    if same := _made_for(index, use, validate):
        if same.rows.offsets is not None or not group:
            return same.rows
        prepared = same._replace(rows=_segments_node(same.rows, use, False, group=True))
    else:
        prepared = _Prepared(_segments_node(index, use, validate, group), use.segments, validate)
    earlier = _prepared_from(index.values)
    earlier.append(prepared)
    _prepared_from(prepared.rows.values, earlier)  # a gradient knows only this tensor
    return prepared.rows


def _trusted(index: Index, validate: bool) -> list[_Prepared]:
    return [entry for entry in _prepared_from(index.values) if entry.checked or not validate]


def _made_for(index: Index, use: Use, validate: bool) -> _Prepared | None:
    entries = reversed(_trusted(index, validate))
    return next((entry for entry in entries if _equal(entry.segments, use.segments)), None)


def _prepared_from(index: tf.Tensor, default: list[_Prepared] | None = None) -> list[_Prepared]:
    """What this graph has made of an index. The graph holds the list, so they go together."""
    if not tf.inside_function():
        return []  # a node in one branch of a v1 cond is dead in the other
    graph = tf.compat.v1.get_default_graph()
    known: dict[object, list[_Prepared]] = getattr(graph, "_tf_fastops_indices", {})
    graph._tf_fastops_indices = known
    return known.setdefault(index.ref(), [] if default is None else default)


def _segments_node(index: Index, use: Use, validate: bool, group: bool) -> Index:
    role = _ROLES.get(use.need, "index")
    fields = ops.fastops_segments(
        index.values, *host_sizes(use.segments), validate=validate, group=group, role=role
    )
    return Index(*fields) if group else Index(fields[0])


def _both_known(first: Size, second: Size) -> bool:
    return isinstance(first, int) and isinstance(second, int)


def _equal(first: Size, second: Size) -> bool:
    return first == second if _both_known(first, second) else first is second


def _expects_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def _can_group(index: Index, use: Use) -> bool:
    if index.values.shape.rank != 1:
        return False
    rows = index.values.shape[0]
    return not _both_known(rows, use.segments) or use.segments <= max(4 * rows, _MANY_SEGMENTS)


def _wants_grouping(index: Index, use: Use) -> bool:
    if use.need in (Need.LOOK_UP, Need.MESSAGE_SOURCE) or not _can_group(index, use):
        return False
    width = use.width()
    if _expects_gpu():
        return use.need is not Need.ATOMIC_REDUCTION or width >= _LEAST_GROUPED_ON_GPU
    if use.need is Need.MESSAGE_TARGET:
        return width >= _LEAST_GROUPED_ON_GPU
    small_table = isinstance(use.segments, int) and use.segments * width <= _CACHED_TABLE_ELEMENTS
    large_data = (use.data.shape.num_elements() or 0) > _UNCACHED_DATA_ELEMENTS
    return width >= _LEAST_GROUPED_ON_CPU and not small_table and not large_data


def _wants_check(use: Use) -> bool:
    """On the CPU nothing waits, and the kernels that need no grouping check as they go."""
    return _expects_gpu() or (use.need in _ROLES and use.width() >= _LEAST_GROUPED_ON_GPU)


def _groups_for_others(index: Index, use: Use) -> bool:
    """Ops with other tensors for the count can share a grouping, but not a bare check."""
    unknown = not isinstance(use.segments, int)
    return unknown and use.width() >= _LEAST_GROUPED_ON_GPU and _can_group(index, use)
