"""Packs graphs into batches of one shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from .. import _convert
from .._internals import as_written

Tensors = dict[str, tf.Tensor]

_LIMITS = ("nodes", "edges", "graphs")
# For each field of a batch, the limit that gives its length.
_COUNTED_BY = {"nodes": 0, "graph": 0, "source": 1, "target": 1, "edges": 1, "labels": 2}
_INDICES = ("graph", "source", "target")


class _Pile(NamedTuple):
    """The graphs of a batch so far. Entries past `used` are left over from earlier batches."""

    used: tf.Tensor  # of each limit
    fields: dict[str, tf.TensorArray]


def _row_specs(spec: Any) -> dict[str, tf.TensorSpec]:
    """For each field of a batch, the shape and type of one row."""
    required, optional = {"nodes", "source", "target"}, {"edges", "labels"}
    if not isinstance(spec, Mapping) or not required <= set(spec) <= required | optional:
        raise ValueError(
            f"dataset has elements {list(spec) if isinstance(spec, Mapping) else spec}; each must "
            "be a dict of nodes, source and target, and may have edges and labels"
        )
    rows = dict.fromkeys(_INDICES, tf.TensorSpec([], tf.int64))
    for name, field in spec.items():
        if not isinstance(field, tf.TensorSpec):
            raise ValueError(f"{name} is a {field.value_type.__name__}; it must be a dense tensor")
        if name in _INDICES:
            if not field.dtype.is_integer or not field.shape.is_compatible_with([None]):
                raise ValueError(f"{name} is {field}; it must be a vector of integers")
            continue
        shape = field.shape if name == "labels" else field.shape[1:]
        if not shape.is_fully_defined() or (name != "labels" and field.shape.rank == 0):
            raise ValueError(
                f"{name} has shape {field.shape}; only the number of nodes and of edges may vary. "
                "Give the other sizes with tf.ensure_shape"
            )
        rows[name] = tf.TensorSpec(shape, field.dtype)
    return rows


def _check(holds: tf.Tensor, *message: Any) -> None:
    tf.debugging.Assert(tf.reduce_all(holds), ["batch_graphs:", *message])


def _fields_of(graph: Tensors, limits: np.ndarray) -> tuple[tf.Tensor, Tensors]:
    """What the graph takes of each limit, and its rows."""
    fields = {
        name: tf.ensure_shape(tf.cast(field, tf.int64), [None]) if name in _INDICES else field
        for name, field in graph.items()
    }
    nodes, edges = (tf.shape(fields[name], tf.int64)[0] for name in ("nodes", "source"))
    for size, name, limit in zip((nodes, edges), _LIMITS, limits, strict=False):
        _check(size <= limit, f"a graph cannot fit in {name}={limit}; it has", size)
    for name in {"target", "edges"} & set(fields):
        rows = tf.shape(fields[name], tf.int64)[0]
        _check(rows == edges, f"{name} must be as long as source; they have", rows, edges)
    for name in ("source", "target"):
        _check(
            fields[name] < nodes, f"{name} must be below the number of nodes in its graph,", nodes
        )
    fields["graph"] = tf.zeros([nodes], tf.int64)
    if "labels" in fields:
        fields["labels"] = tf.expand_dims(fields["labels"], 0)
    return tf.stack([nodes, edges, np.int64(1)]), fields


def _add(
    pile: _Pile, sizes: tf.Tensor, fields: Tensors, limits: np.ndarray
) -> tuple[_Pile, tuple[tf.Tensor, _Pile]]:
    """The next pile; and whether this one is complete, as the graph does not fit on it."""
    fits = tf.reduce_all(pile.used + sizes <= limits)
    used = pile.used * tf.cast(fits, tf.int64)
    nodes, _, graphs = tf.unstack(used)
    fields = fields | {"graph": fields["graph"] + graphs}
    for name in ("source", "target"):
        fields[name] = tf.where(fields[name] < 0, np.int64(-1), fields[name] + nodes)
    at = tf.cast(graphs, tf.int32)
    added = {name: array.write(at, fields[name]) for name, array in pile.fields.items()}
    return _Pile(used + sizes, added), (~fits & (pile.used[2] > 0), pile)


def _batch(pile: _Pile, rows: dict[str, tf.TensorSpec], limits: np.ndarray) -> Any:
    inputs = {}
    for name, row in rows.items():
        used, limit = pile.used[_COUNTED_BY[name]], limits[_COUNTED_BY[name]]
        padding = tf.zeros([limit - used, *map(np.int64, row.shape)], row.dtype)
        padding = padding - 1 if name in _INDICES else padding
        padded = tf.concat([pile.fields[name].concat()[:used], padding], 0)
        inputs[name] = tf.ensure_shape(padded, [limit, *row.shape])
    if "labels" not in inputs:
        return inputs
    labels = inputs.pop("labels")
    return inputs, labels, tf.cast(np.arange(limits[2]) < pile.used[2], tf.float32)


@as_written
def batch_graphs(
    dataset: tf.data.Dataset, *, nodes: int, edges: int, graphs: int, name: str | None = None
) -> tf.data.Dataset:
    """Pack graphs, in order, into batches of one fixed shape, so that XLA compiles once.

    Args:
        dataset: Of dicts: `nodes` [n, ...], `source` and `target` [e], and optionally `edges`
            [e, ...] and `labels`, one for the graph.
        nodes, edges, graphs: The sizes of a batch. It ends when the next graph would pass one.
            A graph that cannot fit alone raises.
        name: A name for the dataset.

    Returns:
        A dataset of `(inputs, labels, sample_weight)`, or of `inputs` if there are no labels.
        `inputs` has the graphs' other keys, with shifted int64 indices, and `graph`: each node's
        graph. Indices pad with -1 and data with 0, and an unused graph has weight 0.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"dataset is a {type(dataset).__name__}; it must be a tf.data.Dataset")
    limits = np.array(list(map(_convert.attribute, _LIMITS, (nodes, edges, graphs))))
    for limit, value, least in zip(_LIMITS, limits, (0, 0, 1), strict=True):
        if not least <= value < 2**31:
            raise ValueError(f"{limit} is {value}; it must be from {least} to 2**31 - 1")
    rows = _row_specs(dataset.element_spec)

    empty = {field: tf.zeros([0, *row.shape], row.dtype) for field, row in rows.items()}
    arrays = {
        field: tf.TensorArray(
            row.dtype, 1, dynamic_size=True, element_shape=[None, *row.shape], infer_shape=False
        ).write(0, empty[field])
        for field, row in rows.items()
    }
    # A last graph that fits nowhere completes the last batch.
    closing = tf.data.Dataset.from_tensors((limits + 1, empty))
    checked = dataset.map(as_written(lambda graph: _fields_of(dict(graph), limits)))
    piles = checked.concatenate(closing).scan(
        _Pile(tf.zeros([3], tf.int64), arrays),
        as_written(lambda pile, graph: _add(pile, graph[0], graph[1], limits)),
    )
    complete = piles.filter(as_written(lambda is_complete, _: is_complete))
    return complete.map(as_written(lambda _, pile: _batch(pile, rows, limits)), name=name)
