"""The part of this family's catalogue for neighbour lists, typed products and edge features."""

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from case import Case, uniform_draws
from graph import reference_neighbours as reference
from scatter.cases import INDEX, SOURCE

_uniform = uniform_draws()
_GRAPH = np.array([1, 0, -1, 1, 0, 1, 1])
_MOST_EDGES = 40
_DIGITS = np.array([7 * 125, 125, 25, 5, 1], np.float32)  # make one number of a pair


def _pairs(positions, cell, graph):
    source, target, shifts = fo.radius_graph(
        positions, 0.7, graph=graph, cell=cell, max_edges=_MOST_EDGES
    )
    rows = [target[:, None], source[:, None], shifts]
    codes = tf.reduce_sum(tf.concat([tf.cast(x, tf.float32) for x in rows], 1) * _DIGITS, 1)
    return tf.sort(codes)


def _expected_pairs(positions, cell, graph):
    codes = reference.radius_graph(positions, 0.7, graph, cell) @ _DIGITS
    return np.sort(np.r_[codes, np.full(_MOST_EDGES - len(codes), -_DIGITS[:2].sum())])


def _nearest(function, stack):
    return lambda points, queries, graph, query_graph: stack(
        function(points, 3, graph=graph, queries=queries, query_graph=query_graph)
    )


def _typed(x, kernels):
    return Case(fo.segment_matmul, reference.segment_matmul, _uniform(x, kernels), (INDEX,))


def _with_edges(attend, join):
    def function(query, key, value, edge_key, edge_value, bias, source, target):
        terms = {"edge_key": edge_key, "edge_value": edge_value, "bias": bias}
        output, shares = attend(query, key, value, source, target, **terms, return_weights=True)
        return join([output[..., 0], shares], 0)

    return function


CASES = {
    "attention_with_edges": Case(
        _with_edges(fo.graph_attention, tf.concat),
        _with_edges(reference.attention_by_edges, np.concatenate),
        _uniform((5, 2, 3), (4, 2, 3), (4, 2, 1), (7, 2, 3), (7, 2, 1), (7,)),
        (SOURCE, INDEX),
    ),
    "radius_graph": Case(
        _pairs,
        _expected_pairs,
        [*_uniform((7, 3)), np.eye(3) + _uniform((2, 3, 3))[0] / 8],
        (_GRAPH,),
        prepares_data=True,
    ),
    "knn_graph": Case(
        _nearest(fo.knn_graph, tf.stack),
        _nearest(reference.knn_graph, np.stack),
        _uniform((7, 4), (5, 4)),
        (_GRAPH, np.array([0, 1, 1, -1, 2])),
        prepares_data=True,
    ),
    "segment_matmul": _typed((7, 3), (5, 3, 2)),
    "segment_matmul_of_few": _typed((7, 6), (5, 6, 2)),
}

RAW_CALLS = []
FREE_AXES = {
    "FastopsRadiusCount": "cell:0",
    "FastopsRadiusGraph": "cell:0",
    "FastopsSegmentMatmul": "kernels:0 kernels:2",
    "FastopsSegmentOuter": "x:1 y:1",
}
