"""Outputs against the reference, through TensorFlow. kernels/ forces each strategy."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from scatter import reference
from scatter.checks import reduction_check, softmax_check
from support import assert_repeats, gradients, rounded
from tolerance import assert_within

REDUCTIONS = ["sum", "mean", "prod", "min", "max", "std", "logsumexp"]
SEGMENTS = 11
# src, index, axis
LAYOUTS = {
    "vector": ((9000,), (9000,), 0),
    "long vector": ((70000,), (70000,), 0),
    "width 3": ((3000, 3), (3000,), 0),
    "width 4": ((3000, 4), (3000,), 0),
    "width 64": ((2500, 64), (2500,), 0),
    "width 21": ((700, 3, 7), (700,), 0),
    "width 300": ((600, 300), (600,), 0),
    "last axis": ((9, 500), (500,), -1),
    "middle axis": ((2, 400, 12), (400,), 1),
    "per item": ((3, 300, 8), (3, 300), 1),
    "per element": ((200, 5), (200, 5), 0),
    "mixed": ((2, 3, 60, 2, 3, 9), (2, 1, 60, 1, 3), 2),
    "few rows": ((5, 16), (5,), 0),
}


def skewed_index(rng, shape):
    """Mostly one segment, with padding, and with two segments empty."""
    return rng.choice([-1, 0, 1, 2, 4, 5, 6, 7, 8, 9, *[5] * 20], shape)


def draw(layout, dtype, reduce="sum"):
    shape, index_shape, axis = LAYOUTS[layout]
    rng = np.random.default_rng(7)
    if reduce == "prod":  # exact, however many there are
        values = rng.choice([1.0, -1.0], shape)
        values.flat[:4] = [2, 3, 2, 0]
    else:
        values = rng.normal(size=shape) * (100 if dtype.is_integer else 1)
    tensor, array = rounded(values, dtype)
    array = array.astype(np.int64) if dtype.is_integer else array
    return tensor, array, skewed_index(rng, index_shape), axis


def check_reduction(layout, dtype, reduce, wrap=lambda index: index):
    src, array, index, axis = draw(layout, dtype, reduce)
    actual = fo.scatter(src, wrap(index), axis, num_segments=SEGMENTS, reduce=reduce)
    assert actual.dtype == dtype
    check = reduction_check(array, index, axis, SEGMENTS, reduce)
    check(actual)
    if reduce in ("min", "max"):
        check(*getattr(fo, f"scatter_{reduce}")(src, wrap(index), axis, num_segments=SEGMENTS))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_floats(device, dtype, layout, reduce):
    check_reduction(layout, dtype, reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS[:5])
@pytest.mark.parametrize("integer", [tf.int32, tf.int64], ids=["int32", "int64"])
@pytest.mark.parametrize("layout", ["vector", "width 64", "mixed"])
def test_integers(device, integer, layout, reduce):
    check_reduction(layout, integer, reduce, lambda index: tf.constant(index, integer))


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("layout", ["vector", "width 64", "last axis"])
def test_segments_of_an_index(device, layout, reduce):
    check_reduction(layout, tf.float32, reduce, lambda i: fo.Segments.from_index(i, SEGMENTS))


@pytest.mark.parametrize("layout", ["vector", "width 64"])
@pytest.mark.parametrize("kind", ["padding first", "padding last", "offsets"])
def test_sorted_segments(device, mode, layout, kind):
    src, array, index, axis = draw(layout, tf.float32)
    index = np.sort(np.abs(index) if kind == "offsets" else index)
    index = np.roll(index, -np.sum(index < 0)) if kind == "padding last" else index
    offsets = np.searchsorted(index, np.arange(SEGMENTS + 1))

    def run(src, index, offsets):
        if kind == "offsets":
            segments = fo.Segments.from_offsets(offsets)
        else:
            segments = fo.Segments.from_sorted_index(index, SEGMENTS)
        counts = segments.offsets[1:] - segments.offsets[:-1]
        return fo.scatter_mean(src, segments, axis), fo.scatter_softmax(src, segments, axis), counts

    mean, softmax, counts = mode(run)(src, tf.constant(index), tf.constant(offsets))
    reduction_check(array, index, axis, SEGMENTS, "mean")(mean)
    softmax_check(array, index, axis, SEGMENTS, log=False)(softmax)
    assert_within(counts, np.bincount(index[index >= 0], minlength=SEGMENTS))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_softmax_and_gather(device, dtype, layout):
    src, array, index, axis = draw(layout, dtype)
    for log, op in enumerate([fo.scatter_softmax, fo.scatter_log_softmax]):
        softmax_check(array, index, axis, SEGMENTS, log)(op(src, index, axis))
    values, held = rounded(reference.scatter(array, index, axis, SEGMENTS, "max"), dtype)
    np.testing.assert_array_equal(
        fo.gather(values, index, axis).numpy().astype(float),
        reference.gather(held, index, axis, array),
    )


@pytest.mark.parametrize("layout", ["vector", "width 64", "mixed"])
def test_max_gradient_goes_to_the_arg(device, dtype, layout):
    src, array, index, axis = draw(layout, dtype)
    (grad,) = gradients(lambda x: fo.scatter_max(x, index, axis)[0], [src])
    arg = reference.gather(
        reference.arg(array, index, axis, SEGMENTS, "max"), index, axis, array, -1
    )
    assert_within(grad, 1.0 * (arg == np.indices(array.shape)[axis]))


@pytest.mark.parametrize("layout", ["vector", "width 64"])
@pytest.mark.parametrize("reduce", ["sum", "prod", "min", "max"])
def test_initial_is_one_more_element(device, layout, reduce):
    src, array, index, _ = draw(layout, tf.float64, reduce)
    initial = 3 * np.random.default_rng(8).normal(size=(SEGMENTS, *array.shape[1:]))
    joined = np.concatenate([array, initial]), np.concatenate([index, np.arange(SEGMENTS)])
    actual = fo.scatter(src, index, 0, initial, reduce=reduce)
    reduction_check(*joined, 0, SEGMENTS, reduce)(actual)


def test_biased_std(device):
    src, array, index, _ = draw("width 3", tf.float32)
    expected = reference.scatter(array, index, 0, 10, "std", unbiased=False)
    assert_within(fo.scatter_std(src, index, 0, unbiased=False), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(
    ("shape", "weights"),
    [((), None), ((), ()), ((64,), None), ((64,), ()), ((3, 2), (3,)), ((5, 60), (5,))],
)
def test_gather_scatter(device, dtype, shape, weights, reduce):
    rng = np.random.default_rng(9)
    source, target = rng.integers(-1, 40, 1500), skewed_index(rng, 1500)
    values, array = rounded(rng.normal(size=(40, *shape)), dtype)
    factors, factor_array = (
        (None, None) if weights is None else rounded(rng.normal(size=(1500, *weights)), dtype)
    )
    check = reduction_check(
        *reference.messages(array, source, target, factor_array), 0, SEGMENTS, reduce
    )
    grouped = fo.Segments.from_index(source, 40), fo.Segments.from_index(target, SEGMENTS)
    for ends in ((source, target), grouped):
        check(fo.gather_scatter(values, *ends, SEGMENTS, reduce, weights=factors))


@pytest.mark.parametrize("layout", ["long vector", "width 64"])
def test_results_repeat(device, deterministic, mode, layout):
    src, _, index, axis = draw(layout, tf.float32)

    @mode
    def run(src):
        def function(x):
            return fo.gather(fo.scatter_sum(x, index, axis), index, axis) * x

        return function(src), gradients(function, [src])

    assert_repeats(lambda: run(src))
