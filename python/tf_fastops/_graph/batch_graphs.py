"""Joins small graphs into batches."""

import collections
from collections.abc import Collection, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import _convert
from .._internals import as_written, refusing_to_be_split
from .fields import EDGE, GRAPH, NODE, Field, Joined, check, fields_of, join
from .packing import LIMITS, graphs_at_a_step, pack

_DO_NOT_SPLIT = (
    "a batch from batch_graphs cannot be split along its first axis, which would cut its graphs "
    "apart. Under tf.distribute, give each replica whole batches: pass Keras "
    "strategy.distribute_datasets_from_function(lambda context: batches)"
)


@as_written
def batch_graphs(
    dataset: tf.data.Dataset,
    *,
    graphs: int,
    nodes: int | None = None,
    edges: int | None = None,
    node_fields: Collection[str] = (),
    edge_fields: Collection[str] = (),
    name: str | None = None,
) -> tf.data.Dataset:
    """Join graphs, in order, into batches that are each one graph.

    Args:
        dataset: Of dicts, with `nodes` [n, ...], and any of `source` and `target` [e], `edges`
            [e, ...], `labels`, which may be a dict, and fields of your own.
        graphs: The number in a batch. The last may have fewer.
        nodes, edges: With these, every batch is padded to one shape, so that XLA compiles once. It
            ends when the next graph would pass a limit. A graph that cannot fit alone raises.
        node_fields, edge_fields: The keys of further fields and labels that have a row for each
            node or edge. The rest are stacked, one for each graph.
        name: A name for the dataset.

    Returns:
        A dataset of `(inputs, labels)`, or of `inputs` if there are no labels. `inputs` has the
        graphs' other keys, with shifted int64 indices; `graph`, each node's graph; and `sizes`,
        each graph's number of nodes. Those pad with -1, and data with 0. Padded labels come as
        `(inputs, labels, sample_weight)`, and have weight 0.

    Example:
        >>> pair = {"nodes": [1.0, 2.0], "source": [0], "target": [1]}
        >>> (batch,) = fo.batch_graphs(tf.data.Dataset.from_tensors(pair).repeat(2), graphs=8)
        >>> [batch[key].numpy().tolist() for key in ("target", "graph", "sizes")]
        [[1, 3], [0, 0, 1, 1], [2, 2]]
    """
    _require_dataset("dataset", dataset)
    fields = fields_of(dataset, node_fields, edge_fields)
    limits = _limits(nodes, edges, graphs, fields)
    spec = dataset.element_spec
    if any(part.shape.rank is None for part in tf.nest.flatten(spec)):  # only ends can be so
        dataset = dataset.map(as_written(lambda graph: _with_ranks(dict(graph))))

    @as_written
    def finish(joined: Joined) -> Any:
        return _batch(fields, spec, joined, limits)

    if limits is None:
        batches = dataset.ragged_batch(graphs).map(
            as_written(lambda batch: finish(join(fields, batch))),
            tf.data.AUTOTUNE,
            True,
            name=name,
        )
    else:
        steps = dataset.ragged_batch(graphs_at_a_step(graphs))
        steps = steps.map(as_written(lambda batch: join(fields, batch)), tf.data.AUTOTUNE, True)
        batches = pack(steps, fields, limits).map(finish, tf.data.AUTOTUNE, True, name=name)
    return refusing_to_be_split(batches, _DO_NOT_SPLIT)


def graph_inputs(batches: tf.data.Dataset) -> dict[str, keras.KerasTensor]:
    """Return a `keras.Input` for each input of a `batch_graphs` dataset, with any fixed sizes.

    Example:
        >>> graphs = tf.data.Dataset.from_tensors({"nodes": tf.ones([2, 5])})
        >>> inputs = fo.graph_inputs(fo.batch_graphs(graphs, graphs=4, nodes=9))
        >>> {key: x.shape for key, x in inputs.items()}
        {'sizes': (4,), 'graph': (9,), 'nodes': (9, 5)}
    """
    _require_dataset("batches", batches)
    spec = batches.element_spec
    inputs = spec[0] if isinstance(spec, tuple) else spec
    if not isinstance(inputs, Mapping) or not {"graph", "sizes"} <= set(inputs):
        raise ValueError(f"batches has elements {spec}; it must come from batch_graphs")
    return {
        key: keras.Input(batch_shape=tuple(part.shape), dtype=part.dtype.name, name=key)
        for key, part in inputs.items()
    }


def _require_dataset(name: str, value: Any) -> None:
    if not isinstance(value, tf.data.Dataset):
        raise TypeError(f"{name} is a {type(value).__name__}; it must be a tf.data.Dataset")


def _limits(nodes: Any, edges: Any, graphs: Any, fields: list[Field]) -> np.ndarray | None:
    """The rows of a padded batch at each level."""
    for name, value, least in zip(LIMITS, (nodes, edges, graphs), (0, 0, 1), strict=True):
        if (value is not None or least) and not least <= _convert.integer(name, value) < 2**31:
            raise ValueError(f"{name} is {value}; it must be from {least} to 2**31 - 1")
    if nodes is None and edges is None:
        return None
    if nodes is None or (edges is None and any(field.level == EDGE for field in fields)):
        raise ValueError(f"nodes is {nodes} and edges is {edges}; to pad, give both")
    return np.array([nodes, edges or 0, graphs], np.int64)


def _with_ranks(graph: dict[str, Any]) -> dict[str, Any]:
    return graph | {end: tf.ensure_shape(graph[end], [None]) for end in ("source", "target")}


def _graph_of_each(counts: tf.Tensor) -> tf.Tensor:
    rows = tf.range(tf.reduce_sum(counts))
    return tf.searchsorted(tf.cumsum(counts), rows, "right", tf.int64)


def _padded(rows: tf.Tensor, length: int, is_index: bool) -> tf.Tensor:
    missing = length - tf.shape(rows)[0]
    padding = tf.zeros([missing, *rows.shape[1:]], rows.dtype)
    padded = tf.concat([rows, padding - 1 if is_index else padding], 0)
    return tf.ensure_shape(padded, [length, *rows.shape[1:]])


def _batch(fields: list[Field], spec: Any, joined: Joined, limits: np.ndarray | None) -> Any:
    sizes, edges, _ = tf.unstack(joined.counts, 3, 1)
    values = list(joined.values)
    if ends := [at for at, field in enumerate(fields) if field.is_end]:
        graph = _graph_of_each(edges)
        first, count = tf.gather(tf.cumsum(sizes, exclusive=True), graph), tf.gather(sizes, graph)
        for at in ends:
            end = values[at]
            check(end < count, f"{fields[at].name} must be below the number of nodes in its graph")
            values[at] = tf.where(end < 0, np.int64(-1), end + first)
    added = {"sizes": sizes, "graph": _graph_of_each(sizes)}

    weights: tuple[Any, ...] = ()
    if limits is not None:
        lengths = limits.tolist()
        used = tf.reduce_sum(joined.counts, 0)
        real = [tf.cast(tf.range(limit) < used[at], tf.float32) for at, limit in enumerate(limits)]
        real = [tf.ensure_shape(x, [length]) for x, length in zip(real, lengths, strict=True)]
        weights = (tf.nest.pack_sequence_as(spec, [real[f.level] for f in fields]).get("labels"),)
        values = [
            _padded(x, lengths[f.level], f.is_end) for f, x in zip(fields, values, strict=True)
        ]
        for key, level in (("sizes", GRAPH), ("graph", NODE)):
            added[key] = _padded(added[key], lengths[level], True)

    # Keras weights each batch's loss by the length of its first input, so that is `sizes`.
    inputs = collections.OrderedDict(added | dict(tf.nest.pack_sequence_as(spec, values)))
    return (inputs, inputs.pop("labels"), *weights) if "labels" in inputs else inputs
