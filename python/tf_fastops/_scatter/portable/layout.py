"""Lines data up with an index, for TensorFlow's unsorted segment ops."""

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from ..._convert import Size, widen
from ..._portable_parts import checked_keys, int32, sizes
from ..index import Index
from . import folding


class Layout:
    """Sees data as a matrix: a row for each position along the axis, a column for all else."""

    def __init__(self, data: tf.Tensor, keys: tf.Tensor, axis: int, count: Size) -> None:
        shape, axis = sizes(data), axis % data.shape.rank
        self.before, self.after, self.count = shape[:axis], shape[axis + 1 :], count
        self.width = math.prod(self.before + self.after)
        self.by_column = keys.shape.rank > 1
        self.length = sizes(keys)[axis if self.by_column else 0]
        if self.by_column:
            keys = tf.reshape(keys, sizes(keys) + [1] * (len(shape) - keys.shape.rank))
            keys = tf.broadcast_to(keys, [*self.before, self.length, *self.after])
            keys = self.matrix(keys, self.length)
            self.member = keys < count
            self.keys = tf.reshape(keys * self.width + tf.range(self.width), [-1])
        else:
            self.keys, self.member = keys, tf.expand_dims(keys < count, 1)

    @classmethod
    def by(cls, index: Index, data: tf.Tensor, axis: int, count: Size) -> "Layout":
        keys = checked_keys("index", index.values, int32(count), index.validate)
        return cls(data, keys, axis, int32(count))

    def matrix(self, data: tf.Tensor, rows: Size) -> tf.Tensor:
        if self.before:
            data = tf.reshape(data, [math.prod(self.before), rows, math.prod(self.after)])
            data = tf.transpose(data, [1, 0, 2])
        return tf.reshape(widen(data), [rows, self.width])

    def restore(self, matrix: tf.Tensor, rows: Size, dtype: tf.DType) -> tf.Tensor:
        if self.before:
            matrix = tf.reshape(matrix, [rows, math.prod(self.before), math.prod(self.after)])
            matrix = tf.transpose(matrix, [1, 0, 2])
        return tf.cast(tf.reshape(matrix, [*self.before, rows, *self.after]), dtype)

    def elements(self, src: tf.Tensor) -> tf.Tensor:
        """With padding set to 0, so that a NaN there reaches no gradient."""
        return tf.where(self.member, self.matrix(src, self.length), 0)

    def reduce(self, op: Callable[..., tf.Tensor], elements: tf.Tensor) -> tf.Tensor:
        """In one step: for an op that does not round."""
        return self.table(op(self.keyed(elements), self.keys, self._slots))

    def sum(self, elements: tf.Tensor) -> tf.Tensor:
        if elements.dtype.is_integer:
            return self.reduce(tf.math.unsorted_segment_sum, elements)
        sums = self.keyed(elements)
        for step in self.steps:
            sums = tf.math.unsorted_segment_sum(sums, *step)
        return self.table(sums)

    def keyed(self, elements: tf.Tensor) -> tf.Tensor:
        """With a row for each key."""
        return tf.reshape(elements, [-1]) if self.by_column else elements

    def table(self, slots: tf.Tensor) -> tf.Tensor:
        """What an op gave, with a row for each segment and none for padding."""
        return (tf.reshape(slots, [self.count + 1, self.width]) if self.by_column else slots)[:-1]

    @property
    def _slots(self) -> Size:
        return (self.count + 1) * self.width if self.by_column else self.count + 1

    @functools.cached_property
    def steps(self) -> list[folding.Step]:
        keys = self.length * self.width if self.by_column else self.length
        return folding.plan(self.keys, keys, self._slots, self.length)

    def spread(self, table: tf.Tensor) -> tf.Tensor:
        table = tf.pad(table, [[0, 1], [0, 0]])
        if not self.by_column:
            return tf.gather(table, self.keys)
        return tf.reshape(tf.gather(tf.reshape(table, [-1]), self.keys), [self.length, self.width])

    def counts(self, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(self.sum(tf.cast(self.member, tf.int32)), dtype)
