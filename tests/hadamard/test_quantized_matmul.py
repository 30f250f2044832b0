import contextlib
import sys

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from hadamard import reference_quantization as reference
from support import gradients, rejected, rounded

MODULE = sys.modules[fo.quantized_matmul.__module__]


@pytest.fixture(autouse=True)
def without_tensor_float_32():
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(was_on)


def noise(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def check(function, x, weights):
    y = function(x, weights)
    assert y.dtype == x.dtype
    stored = (*map(np.asarray, weights), weights.format, weights.block_size, weights.signs)
    y = tf.cast(y, tf.float32) if y.dtype == tf.float64 else y
    reference.assert_product(y, *reference.product(x, *stored))


@pytest.mark.parametrize("form", [contextlib.nullcontext, fo.portable], ids=["native", "portable"])
@pytest.mark.parametrize("format", reference.FORMATS)
def test_every_dtype(device, dtype, format, form):
    weights = fo.hadamard_quantize(noise(20, 192), format, group_size=32)
    with form():
        check(fo.quantized_matmul, rounded(noise(2, 3, 192), dtype)[0], weights)


@pytest.mark.parametrize("shape", [(64,), (0, 64), (300, 64)])
def test_values_and_gradient_in_every_mode(device, mode, shape):
    x, weights = tf.constant(noise(*shape)), fo.hadamard_quantize(noise(9, 64), "int4")
    check(mode(fo.quantized_matmul), x, weights)
    backprop = noise(*shape[:-1], 9)
    (got,) = mode(lambda x: gradients(lambda x: fo.quantized_matmul(x, weights), [x], backprop))(x)
    np.testing.assert_allclose(got, backprop @ fo.hadamard_dequantize(weights).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("signature", "xla"),
    [([tf.TensorSpec([None, None, 64])], False), (None, True)],
    ids=["graph", "xla"],
)
def test_many_rows_decode_the_weights_in_pieces(device, monkeypatch, signature, xla):
    """As on a GPU. Without XLA, the number of rows may be known only when the function runs."""
    monkeypatch.setattr(MODULE, "_most_packed_rows", lambda x, weights: 4)
    monkeypatch.setattr(MODULE, "_PIECE", 4 * 64)
    weights = fo.hadamard_quantize(noise(9, 64), "int4")

    @tf.function(input_signature=signature, jit_compile=xla)
    def run(x):
        y = fo.quantized_matmul(x, weights)
        assert y.shape.as_list() == [*x.shape[:-1], 9]
        return y, gradients(lambda x: fo.quantized_matmul(x, weights), [x])[0]

    for rows in (2, 3):
        check(lambda x, _: run(x)[0], x := tf.constant(noise(2, rows, 64)), weights)
        sums = tf.reduce_sum(fo.hadamard_dequantize(weights), 0)
        np.testing.assert_allclose(run(x)[1], tf.broadcast_to(sums, x.shape), atol=1e-5)


X = np.ones((2, 8), np.float32)
BAD = {
    "weights is a tuple": lambda: fo.quantized_matmul(X, tuple(fo.hadamard_quantize(X))),
    "does not tell how": lambda: fo.quantized_matmul(X, fo.Quantized(*fo.hadamard_quantize(X))),
    "its last size must be 8": lambda: fo.quantized_matmul(X[:, :4], fo.hadamard_quantize(X)),
    "must be a matrix": lambda: fo.quantized_matmul(X, fo.hadamard_quantize(X[0])),
    "x is a scalar": lambda: fo.quantized_matmul(1.0, fo.hadamard_quantize(X)),
    "x has dtype int8": lambda: fo.quantized_matmul(X.astype(np.int8), fo.hadamard_quantize(X)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(device, message):
    with rejected(message):
        BAD[message]()
