"""What the gradients are built from: the scatter ops, along the index of a forward op."""

from typing import Any, NamedTuple

import tensorflow as tf

from .._convert import Size, widen
from .._gradients import Named, in_forward_pass
from . import calls
from .index import Index

GROUPING = "order? keys? offsets?"
BOTH_GROUPINGS = f"{GROUPING} source_order? source_keys? source_offsets?"


class Along(NamedTuple):
    rows: Index
    segments: Size
    axis: int
    validate: bool = False

    def reduce(self, src: tf.Tensor, reduce: str = "sum", **options: Any) -> tf.Tensor:
        options |= {"reduce": reduce, "axis": self.axis, "validate": self.validate}
        return calls.reduce_segments(src, self.rows, self.segments, **options)[0]

    def gather(self, values: tf.Tensor, arg: tf.Tensor | None = None) -> tf.Tensor:
        return calls.gather(values, self.rows, arg, axis=self.axis, validate=self.validate)

    def is_member(self, per_segment: tf.Tensor, arg: tf.Tensor | None = None) -> tf.Tensor:
        return self.gather(tf.ones_like(per_segment), arg) > 0


def index_of(inputs: Named, name: str, shared: bool, prefix: str = "") -> Index:
    order, keys, offsets = (inputs[prefix + field] for field in ("order", "keys", "offsets"))
    return Index(inputs[name], order, keys, offsets, shared)


def checks_again(op: tf.Operation, attribute: str = "validate") -> bool:
    """A graph drops the forward op, and its check, if only the gradient is used."""
    return not tf.executing_eagerly() and bool(op.get_attr(attribute))


def words(pairs: tf.Tensor) -> tf.Tensor:
    """Ops return their 32-bit side outputs as pairs of uint16."""
    # XLA cannot bitcast to a wider type if the shape is dynamic.
    return in_forward_pass(lambda halves: tf.bitcast(halves, tf.uint32), pairs)


def per_element(grad: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The gradient of a mean, in the computed type: a share may be too small for 16 bits."""
    computed = widen(grad)
    return computed / tf.maximum(tf.cast(words(count), computed.dtype), 1)
