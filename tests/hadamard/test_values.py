"""Outputs against the reference, on shapes that reach every kind of pass."""

import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf

import tf_fastops as fo
from reference import hadamard as reference
from support import assert_close, check_all_gradients, gradients, rounded

MODEL_SIZES = [384, 576, 768, 3584, 5120, 11008, 13824, 14336, 18944]


def check(shape, dtype, signed=False, **options):
    rng = np.random.default_rng(4)
    x, array = rounded(rng.normal(size=shape), dtype)
    length = shape[options.get("axis", -1)]
    signs, factors = rounded(rng.normal(size=length), dtype) if signed else (None, 1.0)
    actual = fo.hadamard_transform(x, 0.3, normalize=True, signs=signs, **options)
    expected = reference.transform(array, signs=factors, **options)
    assert_close(actual, expected * 0.3 / np.sqrt(options.get("block_size", length)))


@pytest.mark.parametrize("bits", [*range(19), 21])
def test_powers_of_two(device, dtype, bits):
    check((3 if bits > 11 else (9000 >> bits) + 1, 2**bits), dtype)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("n", [12, 20, 24, 80, 172, 252, *MODEL_SIZES, 28672, 24576, 12 << 14])
def test_other_sizes(device, dtype, n, transpose):
    check((2 if n > 4000 else 9000 // n, n), dtype, transpose=transpose)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 1), {}),
        ((7, 2), {}),
        ((70, 128), {}),
        ((3, 16384), {}),
        ((2, 32768), {}),
        ((2, 65536), {}),
        ((9, 768), {}),
        ((4, 30), {"block_size": 2}),
        ((40, 192), {"block_size": 64}),
        ((40, 120), {"block_size": 24}),
        ((5, 64, 3), {"axis": 1}),
        ((3, 256, 100), {"axis": 1}),
        ((3, 48, 4), {"axis": -2}),
        ((4096, 64), {"axis": 0}),
        ((2, 1280, 37), {"axis": 1}),
        ((344, 40), {"axis": 0}),
        ((3, 96, 7), {"axis": 1, "block_size": 32}),
    ],
)
@pytest.mark.parametrize("signed", [False, True])
def test_axes_blocks_and_signs(device, dtype, shape, options, transpose, signed):
    check(shape, dtype, signed, transpose=transpose, **options)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    "base",
    [[[-1]], [[1, 1], [-1, 1]], reference.construct(12)[::-1], reference.construct(444)],
    ids=len,
)
@pytest.mark.parametrize("factor", [1, 32])
def test_own_base(device, base, factor, transpose):
    check((3, len(base) * factor), tf.float32, base=base, transpose=transpose)


def test_is_sylvester(device):
    np.testing.assert_array_equal(fo.hadamard_transform(np.eye(256)), scipy.linalg.hadamard(256))


@pytest.mark.parametrize("shape", [(70000, 4), (8193, 64)])
def test_many_rows(device, shape):
    check(shape, tf.float32)


@pytest.mark.parametrize("n", [20, 80, 1024])
def test_transpose_inverts(device, n):
    x, signs = np.random.default_rng(0).normal(size=(3, n)), fo.random_signs(n, 1).tolist()
    rotated = fo.hadamard_transform(x, normalize=True, signs=signs)
    assert_close(fo.hadamard_transform(rotated, normalize=True, signs=signs, transpose=True), x)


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


@pytest.mark.huge
@pytest.mark.parametrize("rows", [1, 9])
def test_largest_size(device, rows):
    """Nine rows are more than 2^31 elements. Row k of the matrix transforms to n at position k."""
    n = 2**28
    row = tf.tile(tf.constant([1, -1], tf.bfloat16), [n // 2])
    last = fo.hadamard_transform(tf.broadcast_to(row, [rows, n]))[-1].numpy()
    assert last[1] == n and np.count_nonzero(last) == 1
