"""In a traced function, each index is checked once, and grouped at most once."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import gradients, rejected
from tf_fastops._scatter import sharing
from tolerance import assert_within

NODES = 5
rng = np.random.default_rng(12)
X = tf.constant(rng.normal(size=(NODES, 8)))
SOURCE, TARGET = (tf.constant(rng.integers(-1, NODES, 20)) for _ in range(2))


@pytest.fixture(params=[False, True], ids=["plain", "grouped"])
def groups(request, monkeypatch):
    monkeypatch.setattr(sharing, "_WIDE", 1)
    monkeypatch.setattr(sharing, "MANY_ELEMENTS", 1 if request.param else 10**6)
    return request.param


def convolution(x, source, target, count):
    return tf.tanh(x + fo.gather_scatter(x, source, target, count))


def attention(x, source, target, count):
    scores = fo.gather(x, source, 0) * fo.gather(x, target, 0)
    shares = fo.scatter_softmax(scores, target, 0, num_segments=count)
    return fo.scatter(shares * scores, target, 0, num_segments=count, reduce="max")


def step(layer):
    def network(x, source, target):
        for _ in range(3):
            x = layer(x, source, target, x.shape[0] or tf.shape(x)[0])
        return x

    return lambda x, *ends: gradients(lambda x: network(x, *ends), [x])[0]


def traced(function, known, **options):
    specs = [
        tf.TensorSpec(t.shape if known else [None, *t.shape[1:]], t.dtype)
        for t in (X, SOURCE, TARGET)
    ]
    return tf.function(function, specs, autograph=False, **options)


def has_to_check(op):
    counts = {name: attribute.i for name, attribute in op.node_def.attr.items()}
    ends = [end for end in ("", "source_") if f"num_{end}keys" in counts]
    is_known = [counts[f"num_{end}keys"] or counts[f"num_{end}receipt"] for end in ends]
    return op.get_attr("validate") and not (ends and all(is_known))


def nodes_of(function):
    operations = function.get_concrete_function().graph.get_operations()
    return [op for op in operations if op.type.startswith("Fastops")]


@pytest.mark.parametrize("known", [True, False], ids=["known sizes", "unknown sizes"])
@pytest.mark.parametrize("layer", [convolution, attention])
def test_each_end_is_checked_and_grouped_once(device, groups, layer, known):
    nodes = nodes_of(traced(step(layer), known))
    assert sum(op.type == "FastopsSegments" for op in nodes) <= 2 * groups
    assert 1 <= sum(map(has_to_check, nodes)) <= 2 + 2 * groups
    expected = step(layer)(X, SOURCE, TARGET)
    for jit_compile in (False, True):
        assert_within(
            traced(step(layer), known, jit_compile=jit_compile)(X, SOURCE, TARGET), expected, 10
        )


@pytest.mark.parametrize("known", [True, False], ids=["known sizes", "unknown sizes"])
@pytest.mark.parametrize("layer", [convolution, attention])
def test_bad_index_raises_though_only_the_gradient_is_used(device, mode, groups, layer, known):
    run = mode(traced(step(layer), known))
    for ends in ((SOURCE + 1, TARGET), (SOURCE, TARGET + 1)):
        with rejected("is 5 at position"):
            run(X, *ends).numpy()


def test_one_index_with_two_counts_that_tracing_cannot_tell_apart(device, groups):
    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)] * 2)
    def twice(first, second):
        return [fo.gather_scatter(X, SOURCE, TARGET, count) for count in (first, second)]

    for counts in ((5, 5), (5, 7), (7, 5)):
        for actual, count in zip(twice(*counts), counts, strict=True):
            assert_within(actual, fo.gather_scatter(X, SOURCE, TARGET, count), 10)
    with rejected("target is 4 .* there are 4 segments"):
        twice(5, 4)


def test_an_unchecked_use_does_not_excuse_a_checked_one(device, groups):
    @tf.function
    def both(target):
        return [fo.gather_scatter(X, SOURCE, target, 4, validate=check) for check in (False, True)]

    with rejected("target is 4"):
        both(TARGET)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_inference_computes_nothing_for_a_gradient(groups, reduce):
    def layer(x, source, target):
        pooled = fo.gather_scatter(x, source, target, NODES, reduce)
        return fo.scatter(fo.gather(pooled, source, 0), target, 0, None, NODES, reduce)

    nodes = nodes_of(traced(layer, True))
    assert sum(op.type == "FastopsSegments" for op in nodes) == groups
    side_outputs = [t for op in nodes if op.type != "FastopsSegments" for t in op.outputs[1:]]
    assert all(tensor.shape.num_elements() == 0 for tensor in side_outputs)
