import numpy as np
import tensorflow as tf

import tf_fastops as fo
from integration.calls.call import Call, uniform_draws

INDEX = np.array([2, 0, -1, 2, 0, 2, 4])  # with padding, a lone element and empty segments
SOURCE = np.array([1, 3, 0, -1, 2, 0, 1])
_uniform = uniform_draws()


def _finite(tensor):
    return tf.maximum(tensor, -50)


def _reduction(reduce):
    return Call(
        lambda src, index: _finite(fo.scatter(src, index, 0, None, 5, reduce)),
        _uniform((7, 2)),
        (INDEX,),
    )


def _messages(reduce, values, weights):
    return Call(
        lambda values, weights, source, target: fo.gather_scatter(
            values, source, target, 5, reduce, weights=weights
        ),
        _uniform(values, weights),
        (SOURCE, INDEX),
    )


def _attention(score, scored):
    def attend(query, key, value, bias, *others):
        *attention, source, target = others
        options = {"attention": attention[0]} if attention else {"weights": tf.square(bias)}
        return fo.graph_attention(
            query, key, value, source, target, score=score, bias=bias, **options
        )

    shapes = [(5, *scored), (4, *scored), (4, 2, 3), (7, 2), *[scored] * (score == "gatv2")]
    return Call(attend, _uniform(*shapes), (SOURCE, INDEX))


def _edge_terms(reduce, weights, bias):
    return Call(
        lambda values, weights, bias, source, target: fo.gather_scatter(
            values, source, target, 5, reduce, weights=weights, bias=bias - 0.5, activation="relu"
        ),
        _uniform((4, 2, 3), weights, bias),
        (SOURCE, INDEX),
    )


CALLS = {
    **{name: _reduction(name) for name in ("sum", "mean", "prod", "min", "std", "logsumexp")},
    "max_initial": Call(
        lambda src, initial, index: fo.scatter_max(src, index, 1, initial)[0],
        _uniform((2, 7, 2), (2, 5, 2)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "softmax": Call(
        lambda src, index: fo.scatter_softmax(src, index, num_segments=5),
        _uniform((2, 7)),
        (INDEX,),
    ),
    "log_softmax": Call(
        lambda src, index: _finite(fo.scatter_log_softmax(src, index, num_segments=5)),
        _uniform((2, 7)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "gather": Call(fo.gather, _uniform((2, 5)), (INDEX,)),
    "messages_mean": _messages("mean", (4, 2, 3), (7, 2)),
    "messages_max": _messages("max", (4, 3), (7,)),
    "from_index": Call(
        lambda src, index: fo.scatter_sum(src, fo.Segments.from_index(index, 5), 0),
        _uniform((7, 2)),
        (INDEX,),
    ),
    "from_sorted_index": Call(
        lambda src, index: fo.scatter_mean(src, fo.Segments.from_sorted_index(index, 5)),
        _uniform((7,)),
        (np.sort(INDEX),),
    ),
    "from_offsets": Call(
        lambda src, offsets: fo.scatter_softmax(src, fo.Segments.from_offsets(offsets)),
        _uniform((7,)),
        (np.array([0, 3, 3, 7]),),
    ),
    "edge_dot": Call(fo.edge_dot, _uniform((4, 2, 3), (5, 2, 3)), (SOURCE, INDEX)),
    "edge_terms_mean": _edge_terms("mean", (7, 2, 3), (7, 2)),
    "edge_terms_max": _edge_terms("max", (7, 1, 3), (7, 2, 3)),
    "attention_dot": _attention("dot", (2, 4)),
    "attention_additive": _attention("additive", (2,)),
    "attention_gatv2": _attention("gatv2", (2, 4)),
}
