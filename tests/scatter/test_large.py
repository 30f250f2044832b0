"""Sizes at which the kernels change their ways, to stay within the caches."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import rounded
from tolerance import assert_within

ROWS, WIDTH, SEGMENTS = 2**22, 9, 5000
pytestmark = pytest.mark.slow


@functools.cache
def problem():
    """Segments of every length from none to a quarter of the rows, with padding and ties."""
    rng = np.random.default_rng(3)
    index = rng.integers(-50, SEGMENTS - 10, ROWS)
    index[rng.random(ROWS) < 0.25] = 77
    index[index % 100 == 1] = 200
    return rng.integers(-99, 100, (ROWS, WIDTH), np.int8), index


@functools.cache
def expected(reduce):
    """With the arg of the maximum, and 0 for an empty segment."""
    values, index = problem()
    order = np.argsort(index, kind="stable")
    bounds = np.searchsorted(index[order], np.arange(SEGMENTS + 1))
    result, arg = np.zeros((SEGMENTS, WIDTH)), np.full((SEGMENTS, WIDTH), -1)
    for segment, rows in enumerate(np.split(order, bounds)[1:-1]):
        if len(rows):
            members = values[rows].astype(np.longdouble)
            result[segment], arg[segment] = getattr(np, reduce)(members, 0), rows[members.argmax(0)]
    return result, arg


@pytest.mark.parametrize("grouped", [False, True], ids=["index", "Segments"])
@pytest.mark.parametrize(
    ("reduce", "dtype"),
    [("sum", tf.float32), ("mean", tf.float16), ("std", tf.float64), ("max", tf.int32)],
)
def test_reduction(device, reduce, dtype, grouped):
    values, index = problem()
    index = fo.Segments.from_index(index, SEGMENTS) if grouped else index
    options = {"unbiased": False} if reduce == "std" else {}
    op = getattr(fo, f"scatter_{reduce}")
    results = op(rounded(values, dtype)[0], index, 0, num_segments=SEGMENTS, **options)
    for actual, wanted in zip(tf.nest.flatten(results), expected(reduce), strict=False):
        assert_within(actual, wanted)


def test_initial_and_softmax(device):
    values, index = problem()
    src, initial = tf.constant(values, tf.float32), np.full((SEGMENTS, WIDTH), 98.5)
    assert_within(
        fo.scatter_max(src, index, 0, initial)[0], np.maximum(expected("max")[0], initial)
    )
    shares = fo.scatter_softmax(tf.cast(src, tf.float64) / 50, index, 0).numpy()
    totals = np.bincount(index[index >= 0], shares[index >= 0, -1], SEGMENTS)
    np.testing.assert_allclose(totals, expected("max")[1][:, 0] >= 0, atol=1e-9)


def test_more_segments_than_one_table_holds(device):
    values, segments = problem()[0], 2**20
    index = np.random.default_rng(5).integers(0, segments, ROWS)
    sums = np.stack([np.bincount(index, column, segments) for column in values.T], 1)
    assert_within(fo.scatter(values.astype(np.float32), index, 0, num_segments=segments), sums)


def test_forged_segments_stay_inside_the_buffers(device):
    junk = np.random.default_rng(0).choice([0, 1, 2, 5, ROWS, 2**32 - 1], (3, ROWS))
    forged = fo.Segments(*junk.astype(np.uint32), np.zeros(4, np.int64))
    values, arg = fo.scatter_max(tf.ones((ROWS, WIDTH)), forged, 0)
    assert values.shape == (3, WIDTH) and np.isin(values, [0, 1]).all()
    assert np.all((arg >= -1) & (arg < ROWS))  # by the order or by the index, as the plan has it


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("cells", [2**19, 2**21, 2**23 + 5])
def test_narrow_rows_into_many_segments(device, cells, width):
    """A GPU collects a table of a few times its L2 cache in parts."""
    rng, segments = np.random.default_rng(4), cells // width
    index = np.append(rng.integers(-1, segments, 2**18), [0, segments - 1, segments // 2] * 2)
    values = rng.integers(1, 100, (len(index), width)).astype(np.float32)
    sums, maxima = np.zeros((2, segments + 1, width), np.float32)  # padding lands in the last
    np.add.at(sums, index, values)
    np.maximum.at(maxima, index, values)
    counts = np.bincount(index[index >= 0])[:, None]
    means = sums[:-1] / np.maximum(counts, 1)
    for reduce, wanted in (("sum", sums[:-1]), ("mean", means), ("max", maxima[:-1])):
        assert_within(fo.scatter(values, index, 0, reduce=reduce), wanted)
