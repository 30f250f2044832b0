"""The fields of a dataset of graphs, and how those of several graphs are joined."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

NODE, EDGE, GRAPH = range(3)  # what a field has a row for
ENDS = ("source", "target")
_ADDED = ("graph", "sizes")
_LEADERS = ("nodes", "source")  # the other fields of their level are held to their lengths


class Field(NamedTuple):
    path: tuple[Any, ...]  # its key, and within `labels` any more
    level: int
    row: list[int]

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_end(self) -> bool:
        return self.path[0] in ENDS


class Joined(NamedTuple):
    """Graphs in a row. `source` and `target` still count within their own graph."""

    counts: tf.Tensor  # [graphs, 3]: the rows of each at each level
    values: tuple[tf.Tensor, ...]  # for each field


def check(holds: tf.Tensor, *message: Any) -> tf.Operation:
    return tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=["batch_graphs:", *message])


def _names(argument: str, given: Any, present: set[Any]) -> set[str]:
    if isinstance(given, str) or not isinstance(given, Collection):
        raise TypeError(f"{argument} is {given!r}; it must be a list of keys")
    if missing := [name for name in given if not isinstance(name, str) or name not in present]:
        raise ValueError(f"{argument} has {missing[0]!r}, but no field or label has that key")
    return set(given)


def _paths(spec: Any, path: tuple[Any, ...] = ()) -> list[tuple[Any, ...]]:
    """In the order of `tf.nest.flatten`."""
    if isinstance(spec, Mapping):
        return [found for key in sorted(spec) for found in _paths(spec[key], (*path, key))]
    if isinstance(spec, tuple):
        return [found for key, part in enumerate(spec) for found in _paths(part, (*path, key))]
    return [path]


def fields_of(dataset: tf.data.Dataset, node_fields: Any, edge_fields: Any) -> list[Field]:
    spec = dataset.element_spec
    if not isinstance(spec, Mapping):
        raise ValueError(f"dataset has elements {spec}; each must be a dict of a graph's fields")
    if ("source" in spec) != ("target" in spec):
        raise ValueError(f"dataset has fields {list(spec)}; it needs source and target, or neither")
    if taken := [key for key in _ADDED if key in spec]:
        raise ValueError(f"dataset has a field {taken[0]}, which batch_graphs adds; rename it")
    paths = _paths(spec)
    keys = {key for path in paths for key in path}
    of_nodes = _names("node_fields", node_fields, keys) | {"nodes"}
    of_edges = _names("edge_fields", edge_fields, keys) | {"edges", *ENDS}
    if both := of_nodes & of_edges:
        raise ValueError(f"{both.pop()} cannot be in both node_fields and edge_fields")

    fields = []
    for at, (path, part) in enumerate(zip(paths, tf.nest.flatten(spec), strict=True)):
        level = NODE if of_nodes & set(path) else EDGE if of_edges & set(path) else GRAPH
        field = Field(path, level, [])
        if len(path) > 1 and path[0] != "labels":
            raise ValueError(f"{path[0]} is nested; only labels may be")
        fields.append(field._replace(row=_row_of(field, part, dataset, at)))
    if not any(field.level == NODE for field in fields):
        raise ValueError(f"dataset has fields {list(spec)}; it needs nodes, or one in node_fields")
    return fields


def _row_of(field: Field, spec: Any, dataset: tf.data.Dataset, at: int) -> list[int]:
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
        raise ValueError(f"{field.name} is a {spec.value_type.__name__}; it must be a dense tensor")
    if field.is_end:
        if not spec.dtype.is_integer or not spec.shape.is_compatible_with([None]):
            raise ValueError(f"{field.name} is {spec}; it must be a vector of integers")
        return []
    if field.level == GRAPH:
        if not spec.shape.is_fully_defined():
            raise ValueError(
                f"{field.name} has shape {spec.shape}, which varies. Name it in node_fields or "
                "edge_fields, or give its shape with tf.ensure_shape"
            )
        return list(spec.shape)
    row = spec.shape[1:] if spec.shape.rank else tf.TensorShape(None)
    if isinstance(spec, tf.RaggedTensorSpec) and not row.is_fully_defined():
        row = _first_row(dataset, at) if tf.executing_eagerly() else row
    if not row.is_fully_defined():
        raise ValueError(
            f"{field.name} has shape {spec.shape}; only the number of nodes and of edges may vary, "
            "along the first axis. Give the other sizes with tf.ensure_shape"
        )
    return list(row)


def _first_row(dataset: tf.data.Dataset, at: int) -> tf.TensorShape:
    """`tf.ragged.constant` leaves every axis ragged, so only the data tells a row's shape."""
    for graph in dataset.take(1000):
        rows, *row = tf.nest.flatten(graph)[at].bounding_shape().numpy()
        if rows:
            return tf.TensorShape(row)
    return tf.TensorShape(None)


def _rows(field: Field, batch: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """A field's rows from a ragged batch, and how many each graph has."""
    if isinstance(batch, tf.RaggedTensor):
        counts, *inner = (tf.cast(x, tf.int64) for x in batch.nested_row_lengths())
        for lengths, size in zip(inner, field.row, strict=False):
            check(tf.equal(lengths, size), f"every row of {field.name} must have shape {field.row}")
        batch = batch.flat_values
    else:
        shape = tf.shape(batch, tf.int64)
        counts = tf.fill(shape[:1], np.int64(1) if field.level == GRAPH else shape[1])
    length = -1 if math.prod(field.row) else tf.cast(tf.reduce_sum(counts), tf.int32)
    rows = tf.reshape(batch, [length, *field.row])
    return tf.cast(rows, tf.int64) if field.is_end else rows, counts


def join(fields: list[Field], batch: Any) -> Joined:
    """From a ragged batch."""
    parts = [_rows(*pair) for pair in zip(fields, tf.nest.flatten(batch), strict=True)]
    leaders: dict[int, tuple[str, tf.Tensor]] = {}
    checks = []
    named_first = sorted(zip(fields, parts, strict=True), key=lambda p: p[0].name not in _LEADERS)
    for field, (_, counts) in named_first:
        name, wanted = leaders.setdefault(field.level, (field.name, counts))
        if counts is not wanted and field.level != GRAPH:
            complaint = f"{field.name} must be as long as {name} in each graph"
            checks.append(check(tf.equal(counts, wanted), complaint))
    nodes = leaders[NODE][1]
    edges = leaders[EDGE][1] if EDGE in leaders else tf.zeros_like(nodes)
    with tf.control_dependencies(checks):
        return Joined(tf.stack([nodes, edges, tf.ones_like(nodes)], 1), tuple(x for x, _ in parts))
