"""What the functions that make a graph from points share."""

import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._scatter.segments import Segments, resolve


def graph_of(name: str, graph: TensorLike, points: tf.Tensor) -> tf.Tensor | None:
    """Each point's graph as int64."""
    if graph is None:
        return None
    if not isinstance(graph, Segments):
        return tf.cast(_convert.indices(name, graph), tf.int64)
    index = resolve(name, graph, True, lambda: _convert.length("the points", points, 0))
    return tf.cast(tf.cast(index.values, tf.int32), tf.int64)  # its padding becomes -1
