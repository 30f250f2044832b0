"""Attention where 16 bits, or a NaN that is left out, could spoil it."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import gradients, rounded

# Narrow heads are made of three ops, and wide ones are one.
each_width = pytest.mark.parametrize("width", [6, 64])


def graph(nodes, width, dtype):
    rng = np.random.default_rng(4)
    rows = [rounded(rng.normal(size=(nodes, 1, width)), dtype) for _ in range(4)]
    return *zip(*rows, strict=True), rng.integers(0, nodes, (2, 8 * nodes))


def error(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)


@each_width
@pytest.mark.parametrize("spoilt", ["key", "value"])
def test_a_bias_of_minus_infinity_leaves_a_nan_out(device, mode, width, spoilt):
    rows = {name: np.ones((2, 1, width), np.float32) for name in ("query", "key", "value")}
    rows[spoilt][1] = np.nan

    def attend(query, key, value, bias):
        return fo.graph_attention(query, key, value, [0, 1], [0, 0], bias=bias)

    inputs = [*rows.values(), np.float32([[0], [-np.inf]])]
    output, grads = mode(lambda *x: (attend(*x), gradients(attend, x)))(*map(tf.constant, inputs))
    np.testing.assert_array_equal(output[:, 0, 0], [1, 0])
    assert all(np.isfinite(grad).all() for grad in grads)


@each_width
def test_a_tensor_scale_is_as_exact_as_a_number(device, width):
    (*halves, _), (*exact, _), ends = graph(200, width, tf.float16)
    expected = fo.graph_attention(*exact, *ends, scale=0.3)
    by_number = error(fo.graph_attention(*halves, *ends, scale=0.3), expected)
    assert (
        error(fo.graph_attention(*halves, *ends, scale=tf.constant(0.3)), expected)
        < 1.1 * by_number
    )


def test_the_gradient_of_a_scale_may_pass_float16s_range(device):
    (query, key, _, _), (exact_query, exact_key, _, _), ends = graph(3000, 64, tf.float16)

    def of_scale(query, key, scale):
        return gradients(
            lambda s: fo.graph_attention(query, key, key, *ends, scale=s), [scale], query
        )[0]

    expected = of_scale(*map(tf.constant, (exact_query, exact_key, np.float64(0.03))))
    assert expected > tf.float16.max
    assert error(of_scale(query, key, np.float32(0.03)), expected) < 1e-3


@each_width
def test_an_offset_of_the_values_costs_the_gradient_no_digits(device, mode, width):
    (query, key, _, backprop), exact, ends = graph(100, width, tf.bfloat16)
    value, exact_value = rounded(exact[2] + 100, tf.bfloat16)

    def of_scores(query, key, value, backprop):
        return gradients(lambda *x: fo.graph_attention(*x, value, *ends), [query, key], backprop)

    expected = of_scores(*map(tf.constant, (*exact[:2], exact_value, exact[3])))
    for actual, wanted in zip(mode(of_scores)(query, key, value, backprop), expected, strict=True):
        assert error(actual, wanted) < 0.004
