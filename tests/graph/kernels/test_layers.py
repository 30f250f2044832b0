"""Both passes of attention and of messages with edge terms, by every plan."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import harness
from graph import reference
from harness import FLOATS, Call
from harness.plans import assert_every_strategy_ran, check_every_plan
from tolerance import assert_within

SCORES = ("dot", "additive", "gatv2")
REDUCTIONS = ("sum", "mean", "min", "max")
SOURCES, TARGETS = 7, 9


def skewed_ends(rng, edges, sources=SOURCES, targets=TARGETS):
    """Mostly one node at each end, with padding of both kinds, and with the last node unused."""
    return [
        rng.choice([-1, 2**40, *range(n - 1), *[n // 2] * 9], edges) for n in (sources, targets)
    ]


def edge_inputs(source, target, sources, targets):
    inputs = {"source": source.copy(), "target": target.copy()}  # aligned
    for prefix, index, count in (("source_", source, sources), ("", target, targets)):
        keys = np.where((index >= 0) & (index < count), index, 2**32 - 1).astype(np.uint32)
        order = np.argsort(keys, kind="stable").astype(np.uint32)
        in_order = np.array_equal(order, np.arange(len(order)))
        inputs[f"{prefix}order"] = order[:0] if in_order else order
        inputs[f"{prefix}keys"] = keys[order]
        inputs[f"{prefix}offsets"] = np.searchsorted(keys[order], np.arange(count + 1))
    return inputs


def exactly(arrays):
    return {name: array.astype(np.float64) for name, array in arrays.items()}


def check_both_passes(forward, backward_of, expected, on_gpu, roundings=None):
    """`backward_of` makes the gradient's call from the forward op's outputs."""

    def check(outputs):
        for name in outputs.keys() & expected.keys():
            if name.removesuffix("_grad") in (*forward.inputs, "output"):
                assert_within(outputs[name], *expected[name], (roundings or {}).get(name, 200))

    backward = backward_of(harness.run(forward, on_gpu).outputs)
    return set().union(
        *(check_every_plan(call, on_gpu, check, None, False) for call in (forward, backward))
    )


def check_attention(floats, backprop, source, target, score, on_gpu):
    edges = edge_inputs(source, target, len(floats["key"]), len(floats["query"]))
    options = {"score": score, "negative_slope": "0.25", "with_residuals": True}
    expected = reference.attention(
        **exactly(floats | {"backprop": backprop}),
        source=source,
        target=target,
        score=score,
        negative_slope=0.25,
    )
    # The gradient of the scores reads the output as two numbers of 16 bits.
    eps = float(ml_dtypes.finfo(backprop.dtype).eps)
    roundings = 200 + eps**2 * 2**23 * (backprop.itemsize == 2)
    through_scores = ("query_grad", "key_grad", "attention_grad", "bias_grad")
    return check_both_passes(
        Call("FastopsGraphAttention", floats | edges, options),
        lambda outputs: Call(
            "FastopsGraphAttentionGrad", floats | edges | outputs | {"backprop": backprop}, options
        ),
        expected,
        on_gpu,
        dict.fromkeys(through_scores, roundings),
    )


def attention_floats(
    rng,
    score,
    dtype,
    edges,
    heads,
    depth,
    width,
    terms=("weights", "bias"),
    nodes=(SOURCES, TARGETS),
):
    scored = (heads,) if score == "additive" else (heads, depth)
    shapes = {
        "query": (nodes[1], *scored),
        "key": (nodes[0], *scored),
        "value": (nodes[0], heads, width),
    }
    shapes |= dict.fromkeys(terms, (edges, heads)) | {"backprop": (nodes[1], heads, width)}
    floats = {name: rng.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    if score == "gatv2":
        floats["attention"] = rng.normal(0, max(depth, 1) ** -0.5, scored).astype(dtype)
    return floats, floats.pop("backprop")


# Heads, depth and width: in vectors or not, less than a warp, several slices, and wide heads.
HEAD_SHAPES = [
    (4, 32, 32),
    (1, 4, 8),
    (3, 5, 7),
    (8, 8, 8),
    (11, 16, 12),
    (40, 1, 1),
    (2, 132, 8),
    (1, 8, 260),
    (2, 35, 33),
]


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("shape", HEAD_SHAPES, ids=str)
def test_attention(shape, score, on_gpu):
    rng, choices = np.random.default_rng(0), set()
    terms = itertools.cycle([("weights",), ("bias",), ("weights", "bias"), ()])
    for dtype in np.roll(np.array(FLOATS, object), sum(shape)):
        floats, backprop = attention_floats(rng, score, dtype, 150, *shape, next(terms))
        choices |= check_attention(floats, backprop, *skewed_ends(rng, 150), score, on_gpu)
    if on_gpu:
        assert_every_strategy_ran(choices)


@pytest.mark.parametrize("score", SCORES)
def test_attention_of_every_tiny_size(score, on_gpu):
    rng = np.random.default_rng(1)
    for number, (sources, targets, edges, *shape) in enumerate(
        itertools.product(range(3), repeat=6)
    ):
        if number % 5 == SCORES.index(score):  # coprime with 3, so every pair of sizes meets
            floats, backprop = attention_floats(
                rng, score, np.float32, edges, *shape, nodes=(sources, targets)
            )
            check_attention(floats, backprop, *rng.integers(-1, 2, (2, edges)), score, on_gpu)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("width", [3, 4, 132])
def test_attention_with_hard_scores(score, width, on_gpu):
    rng = np.random.default_rng(2)
    source, target = skewed_ends(rng, 90)
    floats, backprop = attention_floats(rng, score, np.float32, 90, 2, width, width)
    floats["query"][:] = floats["key"][:] = 0  # so that a large bias costs the scores no digits
    bias = floats["bias"]
    bias[target == 0], bias[target == 1, 0] = -np.inf, np.finfo(np.float32).min
    bias[target == 2] += 1e4
    bias[target == 3] *= 1e30
    bias[target == 4] = np.where(
        rng.random((np.sum(target == 4), 2)) < 0.5, -np.inf, bias[target == 4] - 300
    )
    for term in (bias, floats["weights"]):
        term[(source < 0) | (target < 0)] = np.nan
    floats["value"][-1] = floats["key"][-1] = floats["query"][-1] = np.nan  # no edge has these
    check_attention(floats, backprop, source, target, score, on_gpu)


@pytest.mark.parametrize("score", ["dot", "gatv2"])
@pytest.mark.parametrize("depth", [32, 37, 260])
def test_both_passes_round_a_huge_score_alike(score, depth, on_gpu):
    """Else the winning edge's probability would be 0 or infinite in the gradient."""
    rng = np.random.default_rng(3)
    floats, backprop = attention_floats(rng, score, np.float32, 40, 2, depth, 4, ())
    floats["query"] *= 1e9
    floats["key"] *= 1e9
    source, target = np.arange(35) % SOURCES, np.arange(35) // SOURCES
    inputs = floats | edge_inputs(source, target, SOURCES, TARGETS)
    outputs = harness.run(Call("FastopsGraphAttention", inputs, {"score": score}), on_gpu).outputs
    backward = Call(
        "FastopsGraphAttentionGrad", inputs | outputs | {"backprop": backprop}, {"score": score}
    )
    expected = reference.attention(
        **exactly(floats), source=source, target=target, backprop=backprop, score=score
    )
    assert_within(harness.run(backward, on_gpu).outputs["value_grad"], *expected["value_grad"])


@pytest.mark.parametrize("edges", [5_000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_hubs_that_span_many_pieces(edges, on_gpu):
    rng = np.random.default_rng(4)
    source, target = skewed_ends(rng, edges)
    floats, backprop = attention_floats(rng, "gatv2", np.float32, edges, 2, 4, 4)
    check_attention(floats, backprop, source, np.sort(target), "gatv2", on_gpu)
    floats, backprop = message_floats(rng, np.float32, (4,), weights=(edges, 4), bias=(1, 4))
    check_messages(floats, backprop, np.sort(source), target, "mean", True, on_gpu)


def message_floats(rng, dtype, features, nodes=(SOURCES, TARGETS), **terms):
    """In eighths, so that ties and zeros are common, and the same in every type."""
    shapes = {"values": (nodes[0], *features), **terms, "backprop": (nodes[1], *features)}
    floats = {
        name: (rng.integers(-12, 13, shape) / 8).astype(dtype) for name, shape in shapes.items()
    }
    return floats, floats.pop("backprop")


def check_messages(floats, backprop, source, target, reduce, relu, on_gpu):
    options = {"reduce": reduce, "relu": relu}
    expected = reference.messages(
        **exactly(floats | {"backprop": backprop}), source=source, target=target, **options
    )
    options["validate"] = False

    def by(edges):
        def backward_of(outputs):
            given = {"kept": outputs["kept"][..., None].view(np.uint16), "backprop": backprop}
            return Call("FastopsGatherScatterGrad", floats | edges | given, options)

        counted = options | {"num_segments": len(backprop), "num_kept": 1}
        forward = Call("FastopsGatherScatterV2", floats | edges, counted)
        return check_both_passes(forward, backward_of, expected, on_gpu)

    grouped = edge_inputs(source, target, len(floats["values"]), len(backprop))
    return by(grouped) | by({end: grouped[end] for end in ("source", "target")})


E = 120
# Features, weights, bias
TERM_SHAPES = [
    ((128,), None, (E, 128)),
    ((128,), (E, 128), None),
    ((8,), None, None),
    ((), (E,), (1,)),
    ((7,), (E, 7), (E, 7)),
    ((260,), (E,), (E, 260)),
    ((3, 8), (E, 3), (E, 1, 8)),
    ((4, 3), (E, 1, 3), (1, 4)),
    ((2, 1, 3, 4), (1, 2, 1, 1, 4), (E, 1, 1, 3)),
    ((37,), (1,), (1, 37)),
]


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("shapes", TERM_SHAPES, ids=str)
def test_messages(shapes, reduce, on_gpu):
    rng, choices = np.random.default_rng(5), set()
    terms = {
        name: shape for name, shape in zip(("weights", "bias"), shapes[1:], strict=True) if shape
    }
    for number, dtype in enumerate(FLOATS, REDUCTIONS.index(reduce)):
        floats, backprop = message_floats(rng, dtype, shapes[0], **terms)
        source, target = skewed_ends(rng, E)
        for name in terms:
            if len(floats[name]) == E:
                floats[name][(source < 0) | (target < 0)] = np.nan
        choices |= check_messages(floats, backprop, source, target, reduce, number % 2 == 0, on_gpu)
    if on_gpu:
        assert_every_strategy_ran({c for c in choices if c.taken.startswith("graph.")})


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_messages_of_every_tiny_size(reduce, on_gpu):
    rng = np.random.default_rng(6)
    for sources, targets, edges, width in itertools.product(range(3), repeat=4):
        for weights, bias in [((edges, width), (1, width)), ((edges,), (edges, width))]:
            floats, backprop = message_floats(
                rng, np.float32, (width,), (sources, targets), weights=weights, bias=bias
            )
            check_messages(floats, backprop, *rng.integers(-1, 2, (2, edges)), reduce, True, on_gpu)


@pytest.mark.parametrize("field", ["order", "keys", "offsets"])
def test_a_forged_grouping_stays_in_bounds(field, on_gpu):
    """The sanitizers watch this. The walk by source does not use it, and stays right."""
    rng = np.random.default_rng(7)
    floats, backprop = attention_floats(rng, "dot", np.float32, 90, 2, 4, 4)
    source, target = skewed_ends(rng, 90)
    inputs = floats | edge_inputs(source, target, SOURCES, TARGETS)
    inputs |= harness.run(Call("FastopsGraphAttention", inputs), on_gpu).outputs
    expected = reference.attention(
        **exactly(floats), source=source, target=target, backprop=backprop
    )
    for _ in range(8):
        junk = rng.choice([0, 1, 3, 50, 89, 90, 91, 2**31, 2**32 - 1, -5], inputs[field].shape)
        forged = inputs | {field: junk.astype(inputs[field].dtype), "backprop": backprop}
        check_every_plan(
            Call("FastopsGraphAttentionGrad", forged),
            on_gpu,
            lambda outputs: assert_within(outputs["key_grad"], *expected["key_grad"]),
        )
