"""Where XLA's own ops stand in for ours, nothing but the speed changes."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import assert_same, gradients, our_ops, rejected
from tf_fastops._scatter import fusing

rng = np.random.default_rng(14)
SOURCE, TARGET = np.array([1, 3, 0, -1, 2, 1, -7]), np.array([2, 0, -1, 2, 0, 2, 3])
VALUES, WEIGHTS = (np.float32(rng.normal(size=(rows, 2, 16))) for rows in (4, 7))
VALUES[0] = WEIGHTS[[2, 3, 6]] = np.nan  # which only padding reads


@pytest.fixture(autouse=True)
def any_size_and_device(monkeypatch):
    monkeypatch.setattr(fusing, "_LEAST_ELEMENTS", 1)
    monkeypatch.setattr(fusing, "_has_gpu", lambda: True)


def look_up(values, _, source, target, validate):
    return fo.gather(values, tf.where(target < 0, target, source), 0, validate=validate)


def send(values, weights, *ends, validate):
    return fo.gather_scatter(values, *ends, weights=weights, validate=validate)


def step(layer, validate=True):
    def with_gradients(values, weights, source, target):
        def loss(*floats):
            return tf.sin(layer(*floats, source, target, validate=validate))

        found = gradients(loss, [values, weights])
        return loss(values, weights), [grad for grad in found if grad is not None]

    return with_gradients


@pytest.mark.parametrize("layer", [look_up, send])
def test_results_gradients_and_checks(device, layer):
    inputs = list(map(tf.constant, (VALUES, WEIGHTS, SOURCE, TARGET)))
    compiled = tf.function(step(layer), jit_compile=True, autograph=False)
    assert our_ops(compiled.get_concrete_function(*inputs).graph.as_graph_def()) == {
        "FastopsSegments"
    }
    assert_same(compiled(*inputs), step(layer)(*inputs))

    inputs[2] = tf.constant(np.where(SOURCE == 3, 2**32 + 1, SOURCE))
    with rejected(f"is {2**32 + 1} at position 1"):
        compiled(*inputs)[0].numpy()
    unchecked = step(layer, validate=False)
    assert_same(
        tf.function(unchecked, jit_compile=True, autograph=False)(*inputs), unchecked(*inputs)
    )
