"""This family's catalogue. See `catalogue`."""

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from case import Case, uniform_draws
from graph import reference
from raw_call import RawCall, floats, sizes_of
from scatter.cases import INDEX, RAW_INDEX, SOURCE, raw_grouping, raw_receipt

_uniform = uniform_draws()


def _sent(values, source, target, reduce, **terms):
    backprop = np.zeros((5, *values.shape[1:]))
    return reference.messages(values, source, target, backprop, reduce, **terms)["output"][0]


def _messages(reduce, values, weights):
    return Case(
        lambda values, weights, source, target: fo.gather_scatter(
            values, source, target, 5, reduce, weights=weights
        ),
        lambda values, weights, *ends: _sent(values, *ends, reduce, weights=weights),
        _uniform(values, weights),
        (SOURCE, INDEX),
    )


def _edge_terms(reduce, weights, bias):
    return Case(
        lambda values, weights, bias, source, target: fo.gather_scatter(
            values, source, target, 5, reduce, weights=weights, bias=bias - 0.5, activation="relu"
        ),
        lambda values, weights, bias, *ends: _sent(
            values, *ends, reduce, weights=weights, bias=bias - 0.5, relu=True
        ),
        _uniform((4, 2, 3), weights, bias),
        (SOURCE, INDEX),
    )


def _attention(score, scored, width=3):
    def by(function, square):
        def attend(query, key, value, bias, *others):
            *attention, source, target = others
            options = {"attention": attention[0]} if attention else {"weights": square(bias)}
            return function(query, key, value, source, target, score=score, bias=bias, **options)

        return attend

    def expected(*inputs, **options):
        return reference.attention(*inputs, np.zeros((5, 2, width)), **options)["output"][0]

    shapes = [(5, *scored), (4, *scored), (4, 2, width), (7, 2), *[scored] * (score == "gatv2")]
    functions = by(fo.graph_attention, tf.square), by(expected, np.square)
    return Case(*functions, _uniform(*shapes), (SOURCE, INDEX))


def _dots(left, right, source, target):
    return (left[source] * right[target]).sum(-1) * ((source >= 0) & (target >= 0))[:, None]


CASES = {
    "messages_mean": _messages("mean", (4, 2, 3), (7, 2)),
    "messages_max": _messages("max", (4, 3), (7,)),
    "edge_dot": Case(fo.edge_dot, _dots, _uniform((4, 2, 3), (5, 2, 3)), (SOURCE, INDEX)),
    "edge_terms_mean": _edge_terms("mean", (7, 2, 3), (7, 2)),
    "edge_terms_max": _edge_terms("max", (7, 1, 3), (7, 2, 3)),
    "attention_dot": _attention("dot", (2, 4)),
    "attention_wide": _attention("dot", (2, 4), 32),  # in one op
    "attention_additive": _attention("additive", (2,)),
    "attention_gatv2": _attention("gatv2", (2, 4)),
}


def _raw_calls():
    source = np.array([1, 3, 0, 0, 2, 1])
    ends = {"source": source, "target": RAW_INDEX}
    groupings = raw_grouping(RAW_INDEX) | raw_grouping(source, "source_")
    plain = floats(values=(4, 3, 5), weights=(6, 3)) | ends | sizes_of(num_segments=4)
    yield RawCall("FastopsGatherScatter", plain | groupings, {})
    winners = {"winners": np.zeros((4, 3, 5, 2), np.uint16)}
    yield RawCall("FastopsPassMessages", plain | groupings | winners, {})
    side = {"winning_edges": winners["winners"], "count": np.zeros((0, 2), np.uint16)}
    inputs = floats(values=(4, 3, 5), weights=(6, 3), bias=(6, 3, 5), backprop=(4, 3, 5))
    yield RawCall("FastopsEdgeMessagesGrad", inputs | ends | groupings | side, {"reduce": "max"})
    inputs = floats(left=(4, 3, 5), right=(4, 3, 5)) | ends | groupings
    yield RawCall("FastopsEdgeDot", inputs, {"per_head": True})
    yield RawCall("FastopsEdgeMessages", plain | groupings | floats(bias=(6, 3, 5)), {})

    known = groupings | raw_receipt() | raw_receipt("source_")
    yield RawCall("FastopsGatherScatterV2", plain | known, {})
    inputs = floats(values=(4, 3, 5), bias=(6, 3, 5), backprop=(4, 3, 5))
    yield RawCall("FastopsGatherScatterGrad", inputs | ends | known, {})
    inputs = floats(left=(4, 3, 5), right=(4, 3, 5))
    yield RawCall("FastopsEdgeDotV2", inputs | ends | known, {"Tout": tf.float32})


RAW_CALLS = list(_raw_calls())
FREE_AXES = {
    "FastopsEdgeDotV2": "left:0 receipt:0 right:0 source_receipt:0",
    "FastopsGatherScatter": "values:2",
    "FastopsGatherScatterGrad": "receipt:0 source_receipt:0 values:0 weights:1",
    "FastopsGatherScatterV2": "receipt:0 source_receipt:0 values:0 values:1 values:2 weights:1",
    "FastopsGraphAttention": "value:2",
}
