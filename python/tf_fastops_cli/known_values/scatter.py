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
