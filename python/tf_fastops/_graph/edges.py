"""What the ops on the edges of a graph share."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike
from .._node import Node
from .._portable_parts import checked_keys, int32
from .._scatter.index import Index, index_of
from .._scatter.segments import Segments, is_from_offsets, resolve
from .._scatter.sharing import keep_receipt, shared, width_of

Ends = tuple[Index, Index]  # the source and the target


def resolve_ends(source: TensorLike, target: TensorLike, validate: bool) -> Ends:
    # Offsets do not tell the number of edges without a wait, so the other end goes first.
    if isinstance(source, Segments) and is_from_offsets("source", source):
        to = resolve("target", target, validate)
        return resolve("source", source, validate, lambda: _edges("target", to)), to
    start = resolve("source", source, validate)
    return start, resolve("target", target, validate, lambda: _edges("source", start))


def _edges(name: str, end: Index) -> Size:
    return _convert.length(name, end.values, 0)


def ends_of(node: Node) -> Ends:
    return index_of(node, "source"), index_of(node, "target")


def call_on_edges(
    call: Callable[[tuple[Any, ...], bool, int], Any],
    ends: Ends,
    counts: Callable[[], tuple[Size, Size]],
    data: tf.Tensor,
    reduces_by: str = "",
) -> Any:
    """`call(the inputs of the edges, validate, how many receipts to ask for)` runs an op."""
    (source, target), asks = ends, False
    if not tf.executing_eagerly():
        (sources, targets), width = counts(), width_of(data)
        source, asks = shared(source, sources, "source", width, reduces_by == "source")
        target, also = shared(target, targets, "target", width, reduces_by == "target")
        asks |= also
    inputs = (source.values, target.values, *target.known(), *source.known())
    outputs = call(inputs, source.validate or target.validate, int(asks))
    if asks:
        keep_receipt(source, sources, outputs.new_source_receipt)
        keep_receipt(target, targets, outputs.new_receipt)
    return outputs


def portable_ends(ends: Ends, sources: Size, targets: Size) -> tuple[Index, Index, tf.Tensor]:
    """Checked, and both padding wherever one is; and where that is not so."""
    first, second = (
        checked_keys(name, end.values, int32(count), end.validate)
        for name, end, count in zip(("source", "target"), ends, (sources, targets), strict=True)
    )
    exists = (first < int32(sources)) & (second < int32(targets))
    return Index(tf.where(exists, first, -1)), Index(tf.where(exists, second, -1)), exists


def floats(required: dict[str, TensorLike], **optional: TensorLike) -> list[tf.Tensor]:
    """All in one dtype. An optional one stays None."""
    given = required | {name: value for name, value in optional.items() if value is not None}
    tensors = dict(zip(given, _convert.data(FLOATS, **given, nothing=None), strict=False))
    return [tensors.get(name) for name in required | optional]


def one_of(name: str, value: Any, options: tuple[str | None, ...]) -> Any:
    if not isinstance(value, str | None) or value not in options:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, options))}")
    return value


def number_as_text(name: str, value: Any) -> str:
    """As an attribute has it, with all its digits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; it must be a Python number")
    if not abs(value) <= tf.float64.max or math.isnan(value):
        raise ValueError(f"{name} is {value}; it must be finite")
    return repr(float(value))
