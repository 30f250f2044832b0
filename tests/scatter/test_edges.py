"""Known values, special values and bad input. `width` picks the narrow or the wide kernels."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import gradients, rejected

inf, nan = np.inf, np.nan
equal = np.testing.assert_array_equal


@pytest.fixture(params=[1, 16], ids=["narrow", "wide"])
def run(request, device):
    """Calls an op on a vector that is repeated over some columns, and returns the last column."""

    def call(op, src, index, dtype=np.float32, grad=False, **options):
        def columns(values):
            return tf.constant(np.repeat(np.array(values, dtype)[:, None], request.param, 1))

        def function(x):
            return op(x, index, 0, **options)

        if "initial" in options:
            options["initial"] = columns(options["initial"])
        if grad:
            result = gradients(lambda x: tf.nest.flatten(function(x))[0], [columns(src)])[0]
        else:
            result = function(columns(src))
        return tf.nest.map_structure(lambda tensor: tensor.numpy()[:, -1], result)

    return call


def test_extremes_need_no_sentinel(run):
    equal(run(fo.scatter_max, [-0.1, -0.2, -0.3], [0, 1, 0], np.float64), [[-0.1, -0.2], [0, 1]])
    equal(run(fo.scatter_max, [-inf, -inf], [0, 0]), [[-inf], [0]])
    equal(run(fo.scatter_min, [2**31 - 1], [0], np.int32), [[2**31 - 1], [0]])
    equal(run(fo.scatter_min, [-(2**63), 0], [1, 1], np.int64), [[0, -(2**63)], [-1, 0]])


@pytest.mark.parametrize("op", [fo.scatter_min, fo.scatter_max])
def test_first_nan_wins(run, op):
    for src in itertools.permutations([7, nan, 2]):
        equal(run(op, [*src, nan], [0] * 4), [[nan], [np.isnan(src).argmax()]])


def test_ties(run):
    equal(run(fo.scatter_max, [3, 3, 1], [0, 0, 1], initial=[3, 2]), [[3, 2], [0, -1]])
    equal(run(fo.scatter_min, [1] * 5000, [0] * 5000, grad=True), [1] + [0] * 4999)


def test_product_gradient_at_zero(run):
    equal(run(fo.scatter_prod, [2, 0, 3], [0, 0, 0], grad=True), [0, 6, 0])
    equal(run(fo.scatter_prod, [2.0**-90] * 2, [0, 0], grad=True), [2.0**-90] * 2)


def test_product_gradient_beside_an_overflow(run):
    equal(run(fo.scatter_prod, [0, 0] + [1e30] * 12, [0] * 14, grad=True), [0] * 14)
    equal(run(fo.scatter_prod, [0] + [1e30] * 12, [0] * 13, grad=True), [inf] + [0] * 12)


@pytest.mark.parametrize("op", [fo.scatter_logsumexp, fo.scatter_softmax, fo.scatter_log_softmax])
def test_unused_segment_of_minus_infinity_gets_no_gradient(run, op):
    def last(*args):
        return op(*args)[-1]

    expected = {fo.scatter_logsumexp: [0.5, 0.5], fo.scatter_softmax: [-0.25, 0.25]}
    slope = run(last, [-inf, -inf, 0, 0], [0, 0, 1, 1], grad=True)
    np.testing.assert_allclose(slope, [0, 0, *expected.get(op, [-0.5, 0.5])], 1e-6)


@pytest.mark.parametrize("src", [48.85 + np.linspace(0, 0.01, 8000), [0, 1e20], [0, 1e-25]])
def test_std_and_its_gradient_on_hard_numbers(run, src):
    held, index = np.float32(src).astype(float), [0] * len(src)
    np.testing.assert_allclose(run(fo.scatter_std, src, index), [held.std(ddof=1)], 1e-6)
    slope = (held - held.mean()) / held.std(ddof=1) / (len(src) - 1)
    actual = run(fo.scatter_std, src, index, grad=True)
    np.testing.assert_allclose(actual, slope, 1e-5, 1e-6 / len(src))


def test_mean_of_many_messages_has_a_float16_gradient(device):
    ends, upstream = np.zeros(100_000, int), tf.constant([[1e-3]], tf.float16)
    for weights in (None, tf.ones(100_000, tf.float16)):
        mean = functools.partial(
            fo.gather_scatter, source=ends, target=ends, reduce="mean", weights=weights
        )
        equal(gradients(mean, [tf.ones([1, 1], tf.float16)], upstream)[0], upstream)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_one_edge(device, mode, reduce):
    equal(mode(fo.gather_scatter)([[1.0], [2.0], [4.0]], [2], [0], reduce=reduce), [[4], [0], [0]])


@pytest.mark.parametrize(
    "op", [fo.gather, lambda table, ids, _: fo.gather_scatter(table, ids, ids, 2)]
)
def test_variable_is_not_copied_after_tf_gather_has_read_it(device, mode, op):
    table, ids = tf.Variable(tf.ones([2**14, 64])), tf.constant([0, 1], tf.int64)
    tf.gather(table, ids)
    equal(mode(lambda: op(table, ids, 0))(), np.ones((2, 64)))
    if "CPU" in device:
        addresses = {
            np.asarray(memoryview(read)).ctypes.data for read in (table.value(), table.value())
        }
        assert len(addresses) == 1


def test_logsumexp_and_softmax_limits(run):
    src, index = [-inf, -inf, nan, 1, inf, inf, 1e30, 1e30, -inf], [0, 0, 1, 1, 2, 2, 4, 4, 4]
    equal(run(fo.scatter_logsumexp, src, index), np.float32([-inf, nan, inf, -inf, 1e30]))
    np.testing.assert_allclose(run(fo.scatter_softmax, src, index), [nan] * 6 + [0.5, 0.5, 0], 1e-6)


def test_half_sums_in_float32(run):
    equal(run(fo.scatter_mean, [0] * 50000 + [1] * 50000, [0] * 100000, np.float16), [0.5])


def test_std(run):
    np.testing.assert_allclose(run(fo.scatter_std, [5, 1, 3], [0, 1, 1]), [0, 2**0.5], 1e-6)
    slope = run(fo.scatter_std, [5, 1, 3, 0.1, 0.1], [0, 1, 1, 2, 2], grad=True)
    np.testing.assert_allclose(slope, [0, -(0.5**0.5), 0.5**0.5, 0, 0], 1e-6)
    np.testing.assert_allclose(run(fo.scatter_std, [1e6, 1e6 + 1, 1e6 + 2], [0] * 3), [1], 1e-6)


def test_integer_mean_rounds_down(run):
    equal(
        run(fo.scatter_mean, [-1, -2, 2**31 - 1, 2**31 - 2], [0, 0, 1, 1], np.int32),
        [-2, 2**31 - 2],
    )


@pytest.mark.parametrize(
    "name", ["sum", "mean", "prod", "min", "max", "std", "logsumexp", "softmax", "log_softmax"]
)
@pytest.mark.parametrize("padding", [-1, -(2**40), 2, 2**32])
def test_padding_is_left_out(run, name, padding):
    op, options = getattr(fo, f"scatter_{name}"), {"num_segments": 2, "validate": padding < 0}
    padded, clean = ([1, 3, 2, nan], [0, 0, 1, padding]), ([1, 3, 2], [0, 0, 1])
    expected = run(op, *clean)
    if "softmax" in name:
        expected = [*expected, -inf if "log" in name else 0]
    equal(run(op, *padded, **options), expected)
    equal(run(op, *padded, grad=True, **options), [*run(op, *clean, grad=True), 0])


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "std", "logsumexp"])
def test_empty(device, mode, reduce):
    scatter, fill = mode(fo.scatter), {"prod": 1, "logsumexp": -inf}.get(reduce, 0)
    equal(scatter(np.ones((4, 5, 0)), [], num_segments=6, reduce=reduce), np.full((4, 5, 6), fill))
    equal(scatter(np.ones((0, 9)), [], 0, num_segments=2, reduce=reduce), np.full((2, 9), fill))
    assert scatter(np.ones((2, 0)), [0, 2], 0, reduce=reduce).shape == (3, 0)
    assert scatter(np.ones((0, 2)), [0, 2], reduce=reduce).shape == (0, 3)
    assert scatter(np.ones((2, 9)), [-1, -1], 0, reduce=reduce).shape == (0, 9)


def test_aliases_and_default_count(device):
    assert fo.scatter([1, 2, 3], [0, 2, 2], reduce="add").numpy().tolist() == [1, 0, 5]
    assert fo.scatter([1, 2, 3], [0, 2, 2], reduce="mul").numpy().tolist() == [1, 1, 6]
    assert fo.scatter([1.0], [0], num_segments=tf.constant(2)).numpy().tolist() == [1, 0]
    assert fo.scatter([], []).shape == (0,)


SRC = np.ones((3, 8), np.float32)
segments = fo.Segments
BAD = {
    "index is 5 at position 1, but there are 4 segments": lambda: fo.scatter(
        SRC, [0, 5, 9], 0, num_segments=4
    ),
    "index is 3 at position 0": lambda: fo.gather(SRC, [3], 0),
    "index is 2 at position 2": lambda: fo.scatter_softmax(SRC, [0, 1, 2], 0, num_segments=2),
    "index is 7 at": lambda: segments.from_index([7], 2),
    "source is 3 at position 0": lambda: fo.gather_scatter(SRC, [3], [0]),
    "target is 3 at position 0": lambda: fo.gather_scatter(SRC, [0], [3], 3),
    "on axis 1 it must have size 8": lambda: fo.scatter(SRC, [0, 1, 2]),
    "on axis 0 it must have size 3 or 1": lambda: fo.scatter(SRC, np.zeros((2, 8), int)),
    "on axis 0 it must have size 1": lambda: fo.scatter(SRC[:1], np.zeros((2, 8), int)),
    "line up with the leading": lambda: fo.scatter(SRC[None], [[0, 0, 0]]),
    "index is a scalar": lambda: fo.scatter(SRC, 0),
    "axis is 2": lambda: fo.scatter(SRC, [0], 2),
    "index has dtype float": lambda: fo.scatter(SRC, [0.0, 1.0, 2.0], 0),
    "reduce is 'median'": lambda: fo.scatter(SRC, [0, 1, 2], 0, reduce="median"),
    "reduce is 'prod'": lambda: fo.gather_scatter(SRC, [0], [0], reduce="prod"),
    "src has dtype int32": lambda: fo.scatter_std(tf.constant([1]), [0]),
    "initial was given": lambda: fo.scatter(SRC, [0, 1, 2], 0, SRC, reduce="mean"),
    "initial has shape": lambda: fo.scatter(SRC, [0, 1, 2], 0, SRC, 4),
    "initial has dtype float": lambda: fo.scatter(tf.constant([1]), [0], initial=[0.5]),
    "num_segments is -1": lambda: fo.scatter(SRC, [0, 1, 2], 0, num_segments=-1),
    "num_segments is 2.0": lambda: fo.scatter(SRC, [0, 1, 2], 0, num_segments=2.0),
    "have 1099511627776 segments": lambda: fo.scatter([1.0], [0], num_segments=2**40),
    "have 1000000000001 segments": lambda: fo.scatter([1.0], [10**12]),
    "not sorted: it is 0 at position 2": lambda: segments.from_sorted_index([0, 1, 0]),
    "offsets is 1 at position 2": lambda: segments.from_offsets([0, 2, 1]).offsets,
    "offsets is 1 at position 0": lambda: segments.from_offsets([1, 2]).offsets,
    "offsets is empty": lambda: segments.from_offsets([]),
    "length of the data, 3": lambda: fo.scatter(SRC, segments.from_offsets([0, 2]), 0),
    "has 3 segments but the output has 5": lambda: fo.scatter(
        SRC, segments.from_index([0, 1, 2]), 0, num_segments=5
    ),
    "has 2 segments but values has 3": lambda: fo.gather(SRC, segments.from_index([1]), 0),
    "target has shape": lambda: fo.gather_scatter(SRC, [0, 1], [0]),
    "weights has shape": lambda: fo.gather_scatter(SRC, [0], [0], weights=[[1.0, 2.0]]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(device, message):
    with rejected(message):
        BAD[message]()


@pytest.mark.parametrize("message", [message for message in BAD if " at position " in message])
def test_bad_index_in_a_traced_function(device, message):
    """There a node of its own checks the index."""
    for jit_compile in (False, True):
        with rejected(message):
            traced = tf.function(BAD[message], jit_compile=jit_compile, autograph=False)
            tf.nest.flatten(traced())[0].numpy()


@pytest.mark.parametrize("width", [1, 16])
def test_forged_segments_stay_in_bounds(device, width):
    """The results mean nothing, but an entry from outside the buffers would not be a small sum."""
    rng = np.random.default_rng(11)
    junk = rng.choice([0, 1, 2, 3, 2999, 3000, 2**31, 2**32 - 1], (3, 3000)).astype(np.uint32)
    forged = segments(*map(tf.constant, junk), tf.constant([5, -3, 2**50, 0], tf.int64))
    bad_offsets = segments.from_offsets([7, -2, 2**40, 5], validate=False)
    for index in (forged, bad_offsets):
        sums = fo.scatter_sum(tf.ones([3000, width]), index, 0, validate=False).numpy()
        assert sums.shape == (3, width) and np.isin(sums, np.arange(3001)).all()


def test_segments_pass_through_functions_and_datasets():
    dataset = tf.data.Dataset.from_tensors(([1.0, 2.0, 4.0], [1, 0, 1]))
    src, grouped = next(iter(dataset.map(lambda x, i: (x, segments.from_index(i, 2)))))
    assert tf.function(fo.scatter_sum)(src, grouped).numpy().tolist() == [2, 5]
    ragged = tf.ragged.constant([[1.0, 2.0], [], [4.0]])
    rows = segments.from_offsets(ragged.row_splits)
    assert tf.function(fo.scatter_sum)(ragged.values, rows).numpy().tolist() == [3, 0, 4]


@pytest.mark.huge
def test_over_two_billion_elements(device):
    src = tf.broadcast_to(tf.one_hot(2**24, 2**24 + 1, dtype=tf.float16)[:, None], [2**24 + 1, 128])
    values, arg = fo.scatter_max(src, tf.zeros(2**24 + 1, tf.int64), 0)
    assert (values.numpy() == 1).all() and (arg.numpy() == 2**24).all()


@pytest.mark.parametrize(("width", "segments"), [(2, 0), (0, 3), (0, 0)])
@pytest.mark.parametrize(
    "op",
    [
        lambda x, index, count: fo.scatter_sum(x, index, 0, num_segments=count),
        lambda x, index, count: fo.scatter_softmax(x, index, 0, num_segments=count),
        lambda x, index, count: fo.gather(x[:count], index, 0),
        lambda x, index, count: fo.gather_scatter(x, [0, 1, 2], index, count),
    ],
    ids=["sum", "softmax", "gather", "gather_scatter"],
)
def test_an_index_is_checked_though_a_tensor_is_empty(device, mode, op, width, segments):
    run = mode(lambda x, index: op(x, index, segments))
    with rejected("is 5 at position 1"):
        run(tf.ones([3, width]), tf.constant([-1, 5, -1], tf.int64)).numpy()


def test_without_a_count_messages_reach_as_many_rows_as_they_left(device, mode):
    x = tf.constant([[1.0], [2.0], [4.0]])
    equal(mode(lambda x: x + fo.gather_scatter(x, [1, 2], [0, 0]))(x), [[7], [2], [4]])
