"""Cuts a stream of graphs into the longest runs that keep to limits, many graphs at a step."""

import numpy as np
import tensorflow as tf

from .._internals import as_written
from .fields import Field, Joined, check

LIMITS = ("nodes", "edges", "graphs")


def graphs_at_a_step(graphs: int) -> int:
    """A batch that is not full is copied at each step, so a large one must take few."""
    return min(graphs, max(graphs // 8, 256))


def _starts(joined: Joined) -> tf.Tensor:
    """[graphs + 1, 3]: the first row of each graph at each level."""
    return tf.pad(tf.cumsum(joined.counts), [[1, 0], [0, 0]])


def _between(
    fields: list[Field], joined: Joined, starts: tf.Tensor, first: tf.Tensor, end: tf.Tensor
) -> Joined:
    low, high = tf.unstack(starts[first]), tf.unstack(starts[end])
    pairs = zip(fields, joined.values, strict=True)
    return Joined(
        joined.counts[first:end], tuple(x[low[f.level] : high[f.level]] for f, x in pairs)
    )


def _cuts(starts: tf.Tensor, limits: np.ndarray, is_last: tf.Tensor) -> tf.Tensor:
    """0, and the end of each complete batch. Until the last step, more may join the last graph."""
    graphs, by_level = tf.shape(starts)[0] - 1, tf.transpose(starts)
    ends = tf.reduce_min(tf.searchsorted(by_level, by_level + limits[:, None], "right"), 0) - 1
    return tf.while_loop(
        lambda cuts: (cuts[-1] < graphs) & (is_last | (ends[cuts[-1]] < graphs)),
        lambda cuts: [tf.concat([cuts, [ends[cuts[-1]]]], 0)],
        [tf.zeros([1], tf.int32)],
        [tf.TensorShape([None])],
    )[0]


def pack(steps: tf.data.Dataset, fields: list[Field], limits: np.ndarray) -> tf.data.Dataset:
    """From and to datasets of `Joined`."""
    nothing = tf.nest.map_structure(
        lambda spec: tf.zeros([0, *spec.shape[1:]], spec.dtype), steps.element_spec
    )

    @as_written
    def add(waiting: Joined, step: Joined) -> tuple[Joined, tuple[Joined, tf.Tensor, tf.Tensor]]:
        largest = tf.unstack(tf.reduce_max(step.counts, 0))
        for size, name, limit in zip(largest[:2], LIMITS, limits, strict=False):
            check(size <= limit, f"a graph cannot fit in {name}={limit}; it has", size)
        pool = tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), waiting, step)
        # The loop moves on even past a graph that cannot fit, as the check may come later.
        starts = _starts(pool._replace(counts=tf.minimum(pool.counts, limits)))
        cuts = _cuts(starts, limits, tf.equal(tf.size(step.counts), 0))
        rest = _between(fields, pool, starts, cuts[-1], tf.shape(pool.counts)[0])
        return rest, (pool, starts, cuts)

    @as_written
    def batches_in(pool: Joined, starts: tf.Tensor, cuts: tf.Tensor) -> tf.data.Dataset:
        ranges = tf.data.Dataset.from_tensor_slices((cuts[:-1], cuts[1:]))
        return ranges.map(as_written(lambda *ends: _between(fields, pool, starts, *ends)))

    closed = steps.concatenate(tf.data.Dataset.from_tensors(nothing))
    return closed.scan(nothing, add).flat_map(batches_in)
