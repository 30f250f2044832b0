"""Neighbour lists by count."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike, optional
from .._internals import as_written
from .._native import ops
from .._primitive import Known, Primitive
from .points import graph_of


@as_written
def knn_graph(
    points: TensorLike,
    k: int,
    *,
    graph: TensorLike = None,
    queries: TensorLike = None,
    query_graph: TensorLike = None,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Give each query its k nearest points: nearest first, and ties to the lower position.

    The answer is exact for any number of features. Beyond 3, the time may be quadratic.

    Args:
        points: [N, features].
        k: The number of neighbours.
        graph: [N] or a `Segments`. Neighbours come from one graph, and a negative entry has none.
        queries: [Q, features]. By default each point asks, and leaves itself out.
        query_graph: [Q] or a `Segments`, if there are both `graph` and `queries`.
        name: A name for the op.

    Returns:
        `source`, which counts points, and `target`, which counts queries: int64 [Q * k], query by
        query. Both are -1 where a graph has too few points.

    Example:
        >>> [end.numpy().tolist() for end in fo.knn_graph([[0.0], [3.0], [1.0]], 1)]
        [[2, 2, 0], [0, 1, 2]]
    """
    points, queries = _convert.data(FLOATS, points=points, queries=queries)
    return KnnGraph.native(
        points,
        graph_of("graph", graph, points),
        queries,
        graph_of("query_graph", query_graph, points if queries is None else queries),
        k=_convert.attribute("k", k),
        name=name,
    )


class KnnGraph(Primitive, op="FastopsKnnGraph"):
    known: ClassVar = {
        "knn_graph": Known(lambda points: knn_graph(points, 1)[0], [[0], [3], [1]], [2, 2, 0], [])
    }

    @staticmethod
    def native(
        points: tf.Tensor, *others: tf.Tensor | None, **options: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        source, target = ops.fastops_knn_graph(points, *map(optional, others), **options)
        return source, target
