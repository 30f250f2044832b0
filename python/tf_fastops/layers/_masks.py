"""Keras masks. A mask has the leading axes of its tensor, and is False where that is left out."""

import warnings
from typing import Any

import keras
import tensorflow as tf


def reaches(mask: Any, tensor: Any, axis: int) -> bool:
    """Whether there is a mask, and it can differ along this axis of its tensor."""
    return mask is not None and axis % len(tensor.shape) < len(mask.shape)


def each(masks: Any, count: int) -> list[Any]:
    """A mask or None for each input. A lone mask is the first input's."""
    given = masks if isinstance(masks, list | tuple) else [masks]
    return [*given, *[None] * count][:count]


def only(masks: Any) -> Any:
    """The mask of an input. Keras gives a `Segments` one for each field."""
    return next((mask for mask in keras.tree.flatten(masks) if mask is not None), None)


def with_rank(tensor: Any, rank: int) -> Any:
    """Adds axes at the end, so that the leading ones line up."""
    for _ in range(rank - len(tensor.shape)):
        tensor = keras.ops.expand_dims(tensor, -1)
    return tensor


def both(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    rank = max(len(first.shape), len(second.shape))
    return keras.ops.logical_and(with_rank(first, rank), with_rank(second, rank))


def everything(tensor: Any, axes: int) -> Any:
    """A mask of this many axes that keeps all of the tensor."""
    kept = keras.ops.ones_like(tensor, "bool")
    rest = list(range(axes, len(tensor.shape)))
    return keras.ops.all(kept, rest) if rest else kept


def padded(index: tf.Tensor, mask: tf.Tensor, axis: int) -> tf.Tensor:
    """A scatter index with -1 for what is masked. `axis` is not negative."""
    if index.shape.rank == 1:
        index = index[(tf.newaxis,) * axis]
    rank = max(index.shape.rank, mask.shape.rank)
    kept = with_rank(tf.cast(mask, tf.bool), rank)
    return tf.where(kept, with_rank(index, rank), tf.constant(-1, index.dtype))


def warn_of_unused(layer: keras.Layer, owner: str, masks: Any) -> None:
    """As Keras does for a layer that takes no mask at all."""
    if only(masks) is not None:
        warnings.warn(
            f"Layer '{layer.name}' cannot use the mask of {owner}, and does not pass it on",
            stacklevel=2,
        )
