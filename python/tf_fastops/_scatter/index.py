"""An index as the ops take it."""

from typing import NamedTuple

import tensorflow as tf

from .._internals import under_xla
from .._node import Node

_NONE: list[tf.Tensor] = []
_NOTHING_KNOWN = (_NONE,) * 4


class Index(NamedTuple):
    """An index, whether an op must check it, and what is known of it.

    `grouping` is the order, keys and offsets of a `Segments`. A `receipt` comes from an op that has
    checked the index, and spares later ones that.
    """

    values: tf.Tensor
    validate: bool = False
    grouping: tuple[tf.Tensor, tf.Tensor, tf.Tensor] | None = None
    receipt: tf.Tensor | None = None

    def known(self) -> tuple[list[tf.Tensor], ...]:
        """Those two, as an op's optional inputs."""
        if self.grouping is None and self.receipt is None:
            return _NOTHING_KNOWN
        parts = (*(self.grouping or (None,) * 3), self.receipt)
        return tuple(_NONE if part is None else [part] for part in parts)

    def signed(self) -> tf.Tensor:
        """With -1 for the padding of a `Segments`."""
        if self.values.dtype != tf.uint32:
            return self.values
        return tf.cast(tf.cast(self.values, tf.int32), tf.int64)


def index_of(node: Node, name: str = "index") -> Index:
    """For a gradient. It checks too, as a graph drops the forward op if only gradients are used."""
    prefix = "source_" if name == "source" else ""
    order, keys, offsets = (node.inputs[prefix + part] for part in ("order", "keys", "offsets"))
    validate = not tf.executing_eagerly() and node.attribute("validate")
    receipt = node.output(f"new_{prefix}receipt")
    if receipt is None:
        receipt = node.inputs[f"{prefix}receipt"]
    # XLA would take the size of what a loop or a branch has kept for data.
    if not validate or (under_xla() and _is_from_another_graph(receipt)):
        receipt = None
    grouping = None if keys is None else (order, keys, offsets)
    return Index(node.inputs[name], validate, grouping, receipt)


def _is_from_another_graph(tensor: tf.Tensor | None) -> bool:
    return tensor is not None and tensor.graph is not tf.compat.v1.get_default_graph()
