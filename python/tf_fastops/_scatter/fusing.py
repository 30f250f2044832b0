"""Leaves large, plain look-ups on a GPU to XLA.

On such rows its own kernels keep up with ours, and it fuses them with their neighbours, which
spares a tensor of rows its trips through memory.
"""

import tensorflow as tf

from .._internals import is_deterministic, under_xla
from .index import Index
from .sharing import checked

_LEAST_ELEMENTS, _LEAST_WIDTH = 1 << 23, 32
# XLA's gradient adds by bare atomics, which queue up on a long segment.
_MOST_ROWS_A_SEGMENT = 32


def _has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def suits_xla(table: tf.Tensor, index: Index) -> bool:
    """For rows along the first axis. XLA moves them in vectors only if they are aligned."""
    if tf.executing_eagerly() or index.grouping is not None or table.dtype != tf.float32:
        return False
    if not (table.shape.is_fully_defined() and table.shape.rank and index.values.shape.rank == 1):
        return False
    rows, width = index.values.shape[0] or 0, table.shape[1:].num_elements()
    is_wide = width >= _LEAST_WIDTH and width % 4 == 0 and rows * width >= _LEAST_ELEMENTS
    is_spread = rows <= _MOST_ROWS_A_SEGMENT * table.shape[0]
    return is_wide and is_spread and under_xla() and not is_deterministic() and _has_gpu()


def entries_of(index: Index, count: int, role: str) -> tf.Tensor:
    """Checked, with -1 for padding."""
    entries = (checked(index, count, role) if index.validate else index).signed()
    return tf.where(entries < count, entries, -1)


def or_zeros(rows: tf.Tensor, entries: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(entries >= 0, [-1] + [1] * (rows.shape.rank - 1)), rows, 0.0)


def look_up(table: tf.Tensor, entries: tf.Tensor) -> tf.Tensor:
    """XLA clamps a negative entry, and its gradient drops it. The reshape keeps that dense."""
    return or_zeros(tf.gather(tf.reshape(table, table.shape), entries), entries)
