"""Helpers that every family's tests use."""

import numpy as np
import pytest
import tensorflow as tf


def rounded(values, dtype):
    """The values as a tensor of `dtype`, and what that tensor holds as float64."""
    stored = np.asarray(values).astype(dtype.as_numpy_dtype)
    return tf.constant(stored), stored.astype(np.float64)


def rejected(match):
    return pytest.raises((ValueError, TypeError, tf.errors.InvalidArgumentError), match=match)


def gradients(function, inputs, backprop=None):
    inputs = [tf.convert_to_tensor(value) for value in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    return tape.gradient(output, inputs, backprop)


def check_gradient_eagerly(function, inputs):
    inputs = [tf.constant(value, tf.float64) for value in inputs]
    for exact, numeric in zip(*tf.test.compute_gradient(function, inputs, 1e-6), strict=True):
        np.testing.assert_allclose(exact, numeric, rtol=1e-6, atol=1e-6)


def check_gradient_in_graph(function, inputs, device):
    config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
    with tf.Graph().as_default(), tf.device(device), tf.compat.v1.Session(config=config):
        tensors = [tf.constant(value, tf.float64) for value in inputs]
        holders = [tf.compat.v1.placeholder_with_default(t, t.shape) for t in tensors]
        output = function(*holders)
        for holder, value in zip(holders, inputs, strict=True):
            error = tf.compat.v1.test.compute_gradient_error(
                holder, value.shape, output, output.eval().shape, value.copy(), delta=1e-6
            )
            assert error < 1e-6


def check_second_derivative(function, inputs):
    """Compares the Hessian of a nonlinear loss, along one direction, with a finite difference."""
    rng = np.random.default_rng(5)
    steps = [rng.normal(size=value.shape) for value in inputs]

    def first(*tensors):
        return gradients(lambda *args: tf.sin(function(*args)), tensors)

    def along_steps(*tensors):
        return tf.add_n([tf.reduce_sum(g * s) for g, s in zip(first(*tensors), steps, strict=True)])

    def moved(by):
        return first(*[value + by * step for value, step in zip(inputs, steps, strict=True)])

    for exact, ahead, behind in zip(
        gradients(along_steps, inputs), moved(1e-6), moved(-1e-6), strict=True
    ):
        np.testing.assert_allclose(exact, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-5)


def check_all_gradients(function, inputs, device):
    check_gradient_eagerly(function, inputs)
    check_gradient_in_graph(function, inputs, device)
    check_second_derivative(function, inputs)


def assert_repeats(function):
    first = [tensor.numpy().tobytes() for tensor in tf.nest.flatten(function())]
    for _ in range(3):
        assert [tensor.numpy().tobytes() for tensor in tf.nest.flatten(function())] == first


def assert_same(actual, expected, tolerance=2e-5):
    for got, wanted in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(
            got.astype(float), wanted.astype(float), tolerance, tolerance, equal_nan=False
        )


def our_ops(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for nodes in bodies for node in nodes if node.op.startswith("Fastops")}
