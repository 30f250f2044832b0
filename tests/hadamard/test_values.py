"""Outputs and gradients of the public function, native and portable, against the reference."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

import tf_fastops as fo
from hadamard import reference
from hadamard.inputs import HARD_NUMBERS, spikes
from support import check_all_gradients, gradients, rounded
from tolerance import assert_within

MODEL_SIZES = [384, 576, 768, 3584, 5120, 10944, 11008, 13824, 14336, 18944, 29568]
both_forms = pytest.mark.parametrize(
    "form", [contextlib.nullcontext, fo.portable], ids=["native", "portable"]
)


def check(shape, dtype, signed=False, **options):
    rng = np.random.default_rng(4)
    x, array = rounded(rng.normal(size=shape), dtype)
    length = shape[options.get("axis", -1)]
    signs, factors = rounded(rng.normal(size=length), dtype) if signed else (None, None)
    actual = fo.hadamard_transform(x, 0.3, normalize=True, signs=signs, **options)
    assert actual.dtype == dtype
    assert_within(actual, *reference.expected(array, factors, 0.3, True, **options))


@pytest.mark.parametrize("n", [2**17, 2**18, 12 << 14, pytest.param(2**21, marks=pytest.mark.slow)])
def test_several_passes(device, dtype, n):
    check((2, n), dtype)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("n", [20, *MODEL_SIZES, 28672])
def test_model_sizes(device, dtype, n, transpose):
    check((2, n), dtype, transpose=transpose)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 16384), {}),
        ((2, 65536), {}),
        ((40, 192), {"block_size": 64}),
        ((4096, 64), {"axis": 0}),
        ((2, 1280, 37), {"axis": -2}),
        ((3, 24), {"base": reference.construct(12)[::-1]}),
    ],
)
def test_axes_blocks_bases_and_signs(device, dtype, shape, options, transpose):
    check(shape, dtype, True, transpose=transpose, **options)


@both_forms
@pytest.mark.parametrize("n", [16, 12, 640, 8192])
def test_hard_numbers(device, dtype, n, form):
    limits = ml_dtypes.finfo(dtype.as_numpy_dtype)
    for kind, draw in HARD_NUMBERS.items():
        x, array = rounded(draw(n, limits), dtype)
        wanted, magnitude, roundings = reference.expected(array, normalize=True)
        with form():
            y = fo.hadamard_transform(x, normalize=True)
        assert_within(y, wanted, magnitude, roundings + (kind == "large_mean") * 20)


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@both_forms
@pytest.mark.parametrize("n", [16, 640])
def test_a_single_value_keeps_every_bit(device, dtype, n, form):
    x, array = rounded(spikes(n, ml_dtypes.finfo(dtype.as_numpy_dtype)), dtype)
    with form():
        y = fo.hadamard_transform(x)
    np.testing.assert_array_equal(y.numpy().astype(np.float64), reference.transform(array))


def test_is_sylvester(device):
    np.testing.assert_array_equal(fo.hadamard_transform(np.eye(256)), scipy.linalg.hadamard(256))


@pytest.mark.parametrize("shape", [(70000, 4), (8193, 64)])
def test_many_rows(device, shape):
    check(shape, tf.float32)


@pytest.mark.parametrize("n", [20, 80, 1024])
def test_transpose_inverts(device, n):
    x, signs = np.random.default_rng(0).normal(size=(3, n)), fo.random_signs(n, 1).tolist()
    rotated = fo.hadamard_transform(x, normalize=True, signs=signs)
    back = fo.hadamard_transform(rotated, normalize=True, signs=signs, transpose=True)
    assert_within(back, x, np.abs(x).sum(1, keepdims=True), roundings=20)


@pytest.mark.parametrize("n", [20, 80])
def test_gradient_is_the_adjoint(device, mode, n):
    x, g = tf.constant(np.random.default_rng(0).normal(size=(2, n)))
    (grad,) = mode(lambda x, g: gradients(fo.hadamard_transform, [x], g))(x, g)
    assert np.dot(fo.hadamard_transform(x), g) == pytest.approx(np.dot(x, grad))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [((2, 8), {}), ((20,), {"normalize": True}), ((24, 2), {"axis": 0, "block_size": 12})],
)
def test_gradients(device, shape, options, transpose):
    rng = np.random.default_rng(6)

    def function(x, signs):
        return fo.hadamard_transform(x, 0.1, signs=signs, transpose=transpose, **options)

    inputs = [rng.normal(size=shape), rng.normal(size=shape[options.get("axis", -1)])]
    check_all_gradients(function, inputs, device)


@both_forms
def test_tensor_scale_has_a_gradient(device, mode, dtype, form):
    def function(x, scale):
        return fo.hadamard_transform(x, scale, normalize=True)

    def run(*inputs):
        return function(*inputs), *gradients(function, inputs, tf.constant([1, 2, 0, 0], dtype))

    with form():
        y, to_x, to_scale = mode(run)(tf.constant([1, 2, 3, 4], dtype), tf.constant(3.0))
    assert y.dtype == dtype and y.numpy().tolist() == [15, -3, -6, 0]
    assert to_x.numpy().tolist() == [4.5, -1.5, 4.5, -1.5] and to_scale.numpy() == 3


def test_scale_may_be_a_variable_or_an_integer_tensor(device):
    scale = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = fo.hadamard_transform([1.0, 2.0], scale)
    assert y.numpy().tolist() == [6, -2] and tape.gradient(y, scale).numpy() == 2
    assert fo.hadamard_transform([1.0, 2.0], tf.constant(2, tf.int64)).numpy().tolist() == [6, -2]


@pytest.mark.huge
@pytest.mark.parametrize("rows", [1, 9])
def test_largest_size(device, rows):
    """Nine rows are more than 2^31 elements. Row k of the matrix transforms to n at position k."""
    n = 2**28
    row = tf.tile(tf.constant([1, -1], tf.bfloat16), [n // 2])
    last = fo.hadamard_transform(tf.broadcast_to(row, [rows, n]))[-1].numpy()
    assert last[1] == n and np.count_nonzero(last) == 1
