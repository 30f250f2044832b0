"""An index as the ops take it."""

from typing import NamedTuple

import tensorflow as tf

from .._convert import optional


class Index(NamedTuple):
    """An index, and its grouping if that is known. See `Segments` for the fields.

    A `shared` grouping was made for another op, perhaps for another number of segments.
    """

    values: tf.Tensor
    order: tf.Tensor | None = None
    keys: tf.Tensor | None = None
    offsets: tf.Tensor | None = None
    shared: bool = False

    def grouping(self) -> list[list[tf.Tensor]]:
        return [optional(self.order), optional(self.keys), optional(self.offsets)]
