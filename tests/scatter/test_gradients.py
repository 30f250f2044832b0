import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import check_all_gradients, gradients
from tolerance import assert_within

rng = np.random.default_rng(10)
INDEX = np.array([2, 0, -1, 2, 0, 2, 3])
SOURCE = np.array([1, 0, 2, -1, 2, 0, 1])
NARROW, WIDE = rng.normal(size=(2, 7)), rng.normal(size=(7, 8))
ZEROS = np.array([[0.0, 2, 5, 3, 0, 0, 0], [0, 0, 0, 2, 0, 3, 1]])


def reduction(reduce, index=INDEX, axis=-1):
    def function(src, initial=None):
        result = fo.scatter(src, index, axis, initial, 4, reduce)
        return tf.maximum(result, -50)  # an empty logsumexp is -inf

    return function


def messages(reduce, wrap=lambda index, count: index):
    def function(values, weights=None):
        return fo.gather_scatter(
            values, wrap(SOURCE, 3), wrap(INDEX, 4), 4, reduce, weights=weights
        )

    return function


def csr():
    return fo.Segments.from_offsets([0, 3, 3, 7])


CASES = {
    "prod at zeros": (reduction("prod"), [ZEROS, rng.normal(size=(2, 4))]),
    "biased std": (lambda x: fo.scatter_std(x, INDEX, unbiased=False), [NARROW]),
    "softmax": (lambda x: fo.scatter_softmax(x, INDEX), [NARROW]),
    "wide softmax": (lambda x: fo.scatter_softmax(x, INDEX, 0), [WIDE]),
    "log softmax": (lambda x: tf.maximum(fo.scatter_log_softmax(x, INDEX), -50), [NARROW]),
    "gather": (lambda x: fo.gather(x, INDEX, 0), [WIDE[:4]]),
    "offsets": (lambda x: fo.gather(fo.scatter_mean(x, csr(), 0), csr(), 0), [WIDE]),
    "segments": (lambda x: fo.scatter_max(x, fo.Segments.from_index(INDEX), 0)[0], [WIDE]),
    "messages, segments": (messages("sum", fo.Segments.from_index), [WIDE[:3], NARROW[0]]),
    "messages, offsets": (lambda x: fo.gather_scatter(x, SOURCE, csr()), [WIDE[:3]]),
}
for name in ["sum", "mean", "prod", "min", "max", "std", "logsumexp"]:
    CASES[name] = reduction(name), [NARROW]
    CASES[f"wide {name}"] = reduction(name, axis=0), [WIDE]
    CASES[f"{name} per item"] = reduction(name, np.stack([INDEX, SOURCE])), [NARROW]
for name in ["sum", "prod", "min", "max"]:
    CASES[f"{name} with initial"] = reduction(name), [NARROW, rng.normal(size=(2, 4))]
for name in ["sum", "mean", "min", "max"]:
    CASES[f"messages, {name}"] = messages(name), [WIDE[:3, :2]]
    CASES[f"messages, {name}, weights"] = messages(name), [WIDE[:3], NARROW[0]]
    CASES[f"messages, {name}, heads"] = messages(name), [WIDE[:3].reshape(3, 2, 4), NARROW.T]
FROM_ROUNDED_RESULTS = ["softmax", "wide softmax", "log softmax", "offsets"]


@pytest.mark.parametrize("case", CASES)
def test_against_finite_differences(device, case):
    check_all_gradients(*CASES[case], device)


@pytest.mark.parametrize("case", CASES)
def test_xla_agrees(device, case):
    function, inputs = CASES[case]

    def run(*args):
        return function(*args), *gradients(lambda *a: tf.sin(function(*a)), args)

    tensors = [tf.constant(value) for value in inputs]
    compiled = tf.function(run, jit_compile=True, autograph=False)
    for actual, expected in zip(compiled(*tensors), run(*tensors), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("narrow_type", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_sixteen_bit_gradients(device, case, narrow_type):
    function, inputs = CASES[case]
    tensors = [tf.cast(value, narrow_type) for value in inputs]
    exact = gradients(function, [tf.cast(tensor, tf.float64) for tensor in tensors])
    # Each term of these gradients is about 1. Some are made from a result in 16 bits.
    roundings = 2 * float(ml_dtypes.finfo(narrow_type.as_numpy_dtype).eps) / 2.0**-24
    for actual, expected in zip(gradients(function, tensors), exact, strict=True):
        assert actual.dtype == narrow_type
        assert_within(actual, expected, 1, roundings if case in FROM_ROUNDED_RESULTS else 200)


@pytest.mark.parametrize(
    "case", ["max", "mean", "wide std", "messages, mean", "messages, max, heads"]
)
def test_without_a_tape(device, case):
    """No tape tells the op to keep its arg or its count."""
    function, inputs = CASES[case]
    tensors = [tf.constant(value) for value in inputs]
    symbolic = tf.function(lambda *x: tf.gradients(function(*x), list(x)), autograph=False)
    for actual, expected in zip(symbolic(*tensors), gradients(function, tensors), strict=True):
        assert_within(actual, expected, 1)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_ops_as_saved_graphs_have_them(device, reduce):
    """They return their groupings, and message passing has a 64-bit arg."""
    library, nothing = tf.load_op_library(fo.library_path()), [[]] * 3

    def old(values, weights):
        rows = library.fastops_scatter(values, INDEX[:3], 3, [], *nothing, reduce, 0).output
        return library.fastops_gather_scatter(
            rows, SOURCE, INDEX, 4, [weights], *nothing, *nothing, reduce
        ).output

    def new(values, weights):
        return messages(reduce)(fo.scatter(values, INDEX[:3], 0, None, 3, reduce), weights)

    inputs = [tf.constant(WIDE[:3]), tf.constant(NARROW[0])]
    results = [[function(*inputs), *gradients(function, inputs)] for function in (old, new)]
    for actual, expected in zip(*results, strict=True):
        assert_within(actual, expected, 1)


def test_a_softmax_by_huge_ids_stores_nothing_for_each_segment(device, mode):
    """A table of their segments would take 27 GB."""
    src, index = tf.random.normal([100, 32]), tf.constant(np.arange(100) // 2 * 2**22)

    def with_gradient(index, count):
        def shares(x):
            return fo.scatter_softmax(x, index, 0, num_segments=count)

        return shares(src), gradients(shares, [src], src)[0]

    actual = mode(lambda index: with_gradient(index, 50 * 2**22))(index)
    np.testing.assert_allclose(actual, with_gradient(index // 2**22, 50), atol=1e-5)
