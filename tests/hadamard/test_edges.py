"""Known values, frozen values and bad input."""

import hashlib

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from hadamard import reference
from support import rejected
from tf_fastops._hadamard.matrices import base_matrix
from tf_fastops._native import ops

ORDERS = [n for n in range(1, 257) if reference.base_for(n) is not None]


def test_every_matrix_follows_its_definition():
    for n in ORDERS:
        matrix = fo.hadamard_matrix(n)
        assert matrix.dtype == np.int8
        np.testing.assert_array_equal(matrix, reference.transform(np.eye(n), axis=0))
        np.testing.assert_array_equal(matrix.astype(int) @ matrix.T, n * np.eye(n))
    for n in set(range(1, 257)) - set(ORDERS):
        with rejected("no Hadamard transform"):
            fo.hadamard_matrix(n)


def test_orders_up_to_1024():
    def base_order(n):
        return len(base_matrix(n, ""))

    assert [base_order(n) for n in (1600, 2880, 10944, 29568)] == [200, 180, 684, 924]
    for n in (684, 924, 1020):
        np.testing.assert_array_equal(fo.hadamard_matrix(n), reference.construct(n))


def test_more_bases_than_are_kept():
    rng = np.random.default_rng(0)
    bases = [rng.permutation(fo.hadamard_matrix(12)) for _ in range(40)]
    for base in bases + bases[:2]:
        np.testing.assert_array_equal(fo.hadamard_transform(np.eye(12), axis=0, base=base), base)


def test_a_base_or_signs_changed_in_place_are_read_again():
    base, signs, x = fo.hadamard_matrix(2), np.ones(2), tf.constant([1.0, 2.0])
    assert fo.hadamard_transform(x, signs=signs, base=base).numpy().tolist() == [3, -1]
    base[0], signs[0] = -1, 3
    assert fo.hadamard_transform(x, signs=signs, base=base).numpy().tolist() == [-5, 1]


def test_an_empty_scale_is_refused():
    with rejected("scale is ''"):
        ops.fastops_hadamard(tf.ones(2), [], scale="")


def test_matrices_never_change():
    digest = hashlib.sha256(b"".join(fo.hadamard_matrix(n).tobytes() for n in ORDERS))
    assert digest.hexdigest() == "f919fba26ef45c4c5b6f01b1a321311737e60699de8b985e64bbea5ddfe5afaa"


def test_signs_never_change():
    signs = np.concatenate([fo.random_signs(1001, seed) for seed in (0, 1, -5, 2**70)])
    assert signs.dtype == np.float32 and set(signs) == {-1, 1} and abs(signs.mean()) < 0.05
    assert (
        hashlib.sha256(signs.tobytes()).hexdigest()
        == "c79b0d45ee9d89766eb5611da59c6ecfcab146cc6c33b82e4922ae4761842363"
    )


@pytest.mark.parametrize("n", [12, 24])
def test_transform_applies_the_matrix(device, n):
    np.testing.assert_array_equal(fo.hadamard_transform(np.eye(n), axis=0), fo.hadamard_matrix(n))


def test_small(device, mode):
    transform = mode(fo.hadamard_transform)
    output = transform([1, 2])
    assert output.dtype == tf.float32 and output.numpy().tolist() == [3, -1]
    assert transform(np.ones((5, 2))).numpy().tolist() == [[2, 0]] * 5
    assert transform([[7.5]]).numpy().tolist() == [[7.5]]
    assert transform(np.ones((0, 8))).shape == (0, 8)
    assert transform(np.ones((3, 0))).shape == (3, 0)


def test_half_does_not_overflow_on_the_way(device):
    output = fo.hadamard_transform(np.full(1024, 100, np.float16), tf.constant(1 / 32))
    assert output.dtype == tf.float16 and output.numpy().tolist() == [3200] + [0] * 1023
    output = fo.hadamard_transform(np.full(1024, 100, np.float16), normalize=True)
    assert output.numpy().tolist() == [3200] + [0] * 1023


def test_input_is_left_alone(device, mode):
    function = mode(lambda x: fo.hadamard_transform(x) + x)
    assert function(tf.constant([1.0, 2.0])).numpy().tolist() == [4, 1]


def test_scale_keeps_float64_precision(device, mode):
    assert mode(lambda x: fo.hadamard_transform(x, 0.1))(tf.ones(1, tf.float64)).numpy() == 0.1


X = np.ones((2, 8), np.float32)
BAD = {
    "size 3; the next size that works is 4": lambda: fo.hadamard_transform([1, 2, 3]),
    "is 96, and the largest block_size that works is 4": lambda: fo.hadamard_transform([1] * 92),
    "works is 128, which is also fast": lambda: fo.hadamard_transform(np.ones(13696)),
    "works is 24; a fast one is 8": lambda: fo.hadamard_transform(np.ones(24 * 107)),
    "x has dtype int32": lambda: fo.hadamard_transform(tf.constant([1, 2])),
    "x has dtype int64": lambda: fo.hadamard_transform(np.array([1, 2])),
    "x is a scalar": lambda: fo.hadamard_transform(1.0),
    "axis is 2": lambda: fo.hadamard_transform(X, axis=2),
    "must divide the axis": lambda: fo.hadamard_transform(X, block_size=16),
    "block_size is 0": lambda: fo.hadamard_transform(X, block_size=0),
    "largest size is 268435456": lambda: fo.hadamard_transform(X, block_size=2**29),
    "signs has shape .4.": lambda: fo.hadamard_transform(X, signs=[1] * 4, block_size=4),
    "must be orthogonal": lambda: fo.hadamard_transform(X, base=np.ones((2, 2))),
    "1 or -1": lambda: fo.hadamard_transform(X, base=np.eye(2)),
    "square": lambda: fo.hadamard_transform(X, base=[1, 1]),
    "base has order 12": lambda: fo.hadamard_transform(X, base=fo.hadamard_matrix(12)),
    "scale is 'a'": lambda: fo.hadamard_transform(X, "a"),
    "scale is <tf.Tensor: shape=.8,.": lambda: fo.hadamard_transform(X, tf.ones(8)),
    "scale is <tf.Tensor: .*bool": lambda: fo.hadamard_transform(X, tf.constant(True)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with rejected(message):
        BAD[message]()


def test_every_mode_and_device_gives_the_same_message(device, mode):
    with rejected("must divide the axis"):
        mode(BAD["must divide the axis"])()


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("n is 268435456", lambda: fo.hadamard_matrix(2**28)),
        ("n is 10000000000000,", lambda: fo.random_signs(10**13, 0)),
        ("n is beyond", lambda: fo.random_signs(10**5000, 0)),
        ("units is", lambda: fo.layers.Fastfood(10**13)),
        ("the input's last size is", lambda: fo.layers.Fastfood(4).build((1, 2**50))),
        ("the input's axis is", lambda: fo.layers.Hadamard(signs_seed=0).build((1, 2**50))),
    ],
)
def test_sizes_beyond_any_memory(name, function):
    with pytest.raises(ValueError, match=f"{name}.* GiB of memory"):
        function()


@pytest.mark.parametrize("axis", [0, -2, 1])
def test_vectorized_map_needs_no_loop(axis):
    x, signs = tf.random.normal([3, 4, 4]), fo.random_signs(4, 0)

    def function(x):
        y = fo.hadamard_transform(x, axis=axis, signs=signs)
        back = fo.hadamard_dequantize(fo.hadamard_quantize(y))
        return back + fo.hadamard_fake_quantize(y, "int4")

    mapped = tf.vectorized_map(function, x, fallback_to_while_loop=False)
    np.testing.assert_array_equal(mapped, [function(each) for each in x])
