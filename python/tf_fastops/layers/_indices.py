"""Indices as layers get them: a tensor, or the four fields of a `Segments`."""

from typing import Any

import keras
import tensorflow as tf

from .._convert import Size
from .._scatter.counts import segment_count
from .._scatter.gather import gather
from .._scatter.segments import Segments, resolve
from . import _masks


def as_index(value: Any, mask: Any = None) -> tf.Tensor | Segments:
    """With -1 where it is masked. A `Segments` comes from a `.keras` file as a plain sequence."""
    is_grouped = isinstance(value, list | tuple) and len(value) == len(Segments._fields)
    if _masks.only(mask) is None:
        return Segments(*value) if is_grouped else value
    if is_grouped:
        raise ValueError("a Segments has a mask; give it -1 for those entries before it is grouped")
    kept = _masks.with_rank(keras.ops.cast(mask, "bool"), len(value.shape))
    return keras.ops.where(kept, value, -keras.ops.ones_like(value))


def symbolic_index(shape: Any) -> Any:
    """For the shape of an index, or the four shapes of a `Segments`."""
    if not any(isinstance(part, list | tuple | tf.TensorShape) for part in shape):
        return keras.KerasTensor(shape, "int64")
    indices, order, keys, offsets = (tuple(part) for part in shape)
    # Offsets alone leave the first three empty, and do not tell the number of elements.
    first = "bool" if indices == order == keys == (0,) else "uint32"
    dtypes = (first, "uint32", "uint32", "int64")
    return Segments(*map(keras.KerasTensor, (indices, order, keys, offsets), dtypes))


def ungrouped(
    index: Any, elements: Size, count: Size | None, validate: bool
) -> tuple[tf.Tensor, Size]:
    """An index that a mask can be applied to, and the number of segments that it has without."""
    resolved = resolve("index", index, validate, lambda: elements)
    return resolved.signed(), segment_count(resolved, count)


def at_ends(mask: Any, index: Any, validate: bool) -> tf.Tensor | None:
    """A mask of the nodes, at one end of each edge."""
    if mask is None:
        return None
    return gather(tf.cast(mask, tf.float32), index, 0, validate=validate) > 0
