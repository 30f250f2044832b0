"""Neighbour lists by a cutoff, with periodic cells."""

import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike, host_sizes, optional
from .._internals import as_written, under_xla
from .._native import ops
from .._primitive import Known, Primitive
from .points import graph_of


@as_written
def radius_graph(
    positions: TensorLike,
    cutoff: float,
    *,
    graph: TensorLike = None,
    cell: TensorLike = None,
    periodic: bool | Sequence[bool] = True,
    max_edges: TensorLike = None,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """List each pair with `‖positions[source] + shifts @ cell - positions[target]‖ < cutoff`.

    Both directions are listed, sorted by target. A point pairs with its own images, but not with
    itself. There is no gradient: compute the differences from `positions` and the lists.

    Args:
        positions: [N, 2] or [N, 3]. They may lie outside the cell.
        cutoff: A positive number. It may be larger than the cell.
        graph: [N] or a `Segments`. Pairs stay inside one graph, and a negative entry has none.
        cell: The lattice vectors as rows; with `graph`, there may be one cell for each.
        periodic: Whether the cell repeats; or that for each of its vectors.
        max_edges: Pad to this length with -1, and raise if there are more pairs. XLA needs it.
        name: A name for the op.

    Returns:
        `source` and `target`, int64 [E]; and `shifts`, int32 [E, 2 or 3]: 0 without a cell.

    Example:
        >>> edges = fo.radius_graph([[0.0, 0.0], [2.5, 0.0]], 1.0, cell=3 * np.eye(2))
        >>> [part.numpy().tolist() for part in edges]
        [[1, 0], [0, 1], [[-1, 0], [1, 0]]]
    """
    positions, cell = _floats(positions, cell)
    inputs = positions, graph_of("graph", graph, positions), cell
    options = {"cutoff": _cutoff_as_text(cutoff), "periodic": _flags_as_text(periodic)}
    if max_edges is None and under_xla():
        raise ValueError("max_edges is None; under XLA, the number of edges must be fixed")
    edges = None if max_edges is None else _convert.size("max_edges", max_edges)
    counts, order = RadiusCount.native(*inputs, **options)
    edges = tf.reduce_sum(counts) if edges is None else edges
    return RadiusGraph.native(*inputs, order, tf.cumsum(counts), edges, **options, name=name)


def _floats(positions: TensorLike, cell: TensorLike) -> list[tf.Tensor]:
    if _convert.is_tensor(positions) or _convert.is_tensor(cell) or cell is None:
        return _convert.data(FLOATS, positions=positions, cell=cell)
    # Arrays of two dtypes are common here, as `np.eye(3) * side` is float64.
    (positions,) = _convert.data(FLOATS, positions=positions)
    return _convert.data(FLOATS, positions=positions, cell=cell)


def _cutoff_as_text(cutoff: Any) -> str:
    value = tf.get_static_value(cutoff) if _convert.is_tensor(cutoff) else cutoff
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"cutoff is {cutoff!r}; it must be a number that is known now")
    return repr(float(min(value, 10**308) if isinstance(value, int) else value))


def _flags_as_text(periodic: Any) -> str:
    flags = _convert.array_of("periodic", periodic)
    if flags.dtype != bool or flags.shape not in ((), (2,), (3,)):
        raise TypeError(f"periodic is {periodic!r}; it must be a bool, or one for each axis")
    return "".join("01"[flag] for flag in flags.ravel().tolist())


class RadiusCount(Primitive, op="FastopsRadiusCount"):
    @staticmethod
    def native(
        positions: tf.Tensor, graph: tf.Tensor | None, cell: tf.Tensor | None, **options: Any
    ) -> Any:
        return ops.fastops_radius_count(positions, optional(graph), optional(cell), **options)


class RadiusGraph(Primitive, op="FastopsRadiusGraph"):
    known: ClassVar = {
        "radius_graph": Known(
            lambda positions: radius_graph(positions, 1, cell=5 * np.eye(2), max_edges=3)[0],
            [[0, 0], [2, 2], [4.5, 0]],
            [2, 0, -1],
            [],
        )
    }

    @staticmethod
    def native(
        positions: tf.Tensor,
        graph: tf.Tensor | None,
        cell: tf.Tensor | None,
        order: tf.Tensor,
        ends: tf.Tensor,
        edges: Size,
        **options: Any,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        inputs = positions, optional(graph), optional(cell), order, ends, *host_sizes(edges)
        source, target, shifts = ops.fastops_radius_graph(*inputs, **options)
        return source, target, shifts
