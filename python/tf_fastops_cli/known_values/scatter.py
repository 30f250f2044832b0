import tf_fastops as fo

from .known import Known

KNOWN = {
    "scatter": Known(
        lambda src: fo.scatter(src, [0, 1, 0], reduce="max"), [3, 7, 5], [5, 7], [0, 1, 1]
    ),
    "scatter_softmax": Known(
        lambda src: fo.scatter_softmax(src, [0, 1, 0]), [3, 7, 3], [0.5, 1, 0.5], [0, 0, 0]
    ),
    "gather": Known(lambda values: fo.gather(values, [1, 0, 1]), [3, 7], [7, 3, 7], [1, 2]),
    "gather_scatter": Known(
        lambda weights: fo.gather_scatter([3, 7], [0, 1, 1], [1, 1, 0], weights=weights),
        [1, 2, 4],
        [28, 17],
        [3, 7, 7],
    ),
    "gather_scatter, bias": Known(
        lambda bias: fo.gather_scatter([3, 7], [0, 1, 1], [1, 1, 0], bias=bias, activation="relu"),
        [-4, 2, 4],
        [11, 9],
        [0, 1, 1],
    ),
    "edge_dot": Known(
        lambda left: fo.edge_dot(left, [[1, 2], [3, 4]], [0, 0], [0, 1]), [[5, 6]], [17, 39], [4, 6]
    ),
    # The scores are equal, so each of the two edges has half the weight.
    "graph_attention": Known(
        lambda key: fo.graph_attention([[[1]]], key, [[[2]], [[6]]], [0, 1], [0, 0]),
        [[[3]], [[3]]],
        [4],
        [-1, 1],
    ),
    "Segments.from_index": Known(
        lambda src: fo.scatter(src, fo.Segments.from_index([1, -1, 0])),
        [3, 7, 5],
        [5, 3],
        [1, 0, 1],
    ),
    "Segments.from_offsets": Known(
        lambda src: fo.scatter_mean(src, fo.Segments.from_offsets([0, 2, 3])),
        [3, 7, 6],
        [5, 6],
        [0.5, 0.5, 1],
    ),
}
