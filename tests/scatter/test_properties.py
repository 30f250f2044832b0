"""Drawn shapes, types and options against the reference."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_fastops as fo
from scatter import reference
from scatter.checks import reduction_check, softmax_check
from strategies import floats, generators, integers, modes, shapes, sizes
from support import gradients, rounded
from tolerance import assert_within


def draw_index(draw, shape, segments):
    """Even or skewed, and with padding."""
    rng = draw(generators)
    weights = rng.dirichlet([draw(st.sampled_from([0.1, 10]))] * (segments + 1))
    return rng.choice(np.arange(-1, segments), shape, p=weights)


def draw_grouping(draw, index, segments):
    """Returns the index, sorted if need be, and what makes an argument of its tensor."""
    kind = draw(st.sampled_from(["plain", "grouped", "sorted"] if index.ndim == 1 else ["plain"]))
    if kind == "plain":
        return index, lambda tensor: tensor
    if kind == "grouped":
        return index, lambda tensor: fo.Segments.from_index(tensor, segments)
    return np.sort(index), lambda tensor: fo.Segments.from_sorted_index(tensor, segments)


@st.composite
def layouts(draw):
    """The shape of src, the axis, the number of segments, the index, and its wrapper."""
    rank, segments = draw(st.integers(1, 5)), draw(sizes(33))
    shape, axis = draw(shapes(rank, 20000)), draw(st.integers(-rank, rank - 1))
    at = axis % rank
    index_shape = [shape[at]]
    if draw(st.booleans()):
        lined = enumerate(shape[: draw(st.integers(at + 1, rank))])
        index_shape = [size if a == at or draw(st.booleans()) else 1 for a, size in lined]
    index = draw_index(draw, index_shape, segments)
    return shape, axis, segments, *draw_grouping(draw, index, segments)


def draw_values(rng, shape, dtype, reduce="sum"):
    """Few distinct values, so that ties are common and long sums and products are exact."""
    values = rng.choice([1, -1], shape) if reduce == "prod" else rng.integers(-9, 10, shape)
    tensor, array = rounded(values, dtype)
    return tensor, values if dtype.is_integer else array


reductions = st.one_of(
    st.tuples(st.sampled_from(["sum", "mean", "prod", "min", "max"]), floats | integers),
    st.tuples(st.sampled_from(["std", "logsumexp"]), floats),
)


@given(layouts(), reductions, integers, generators, modes)
def test_reduction(device, layout, reduction, index_type, rng, mode):
    (shape, axis, segments, index, wrap), (reduce, dtype) = layout, reduction
    src, array = draw_values(rng, shape, dtype, reduce)
    op = getattr(fo, f"scatter_{reduce}")
    run = mode(lambda src, index: op(src, wrap(index), axis, num_segments=segments))
    results = tf.nest.flatten(run(src, tf.constant(index, index_type)))
    reduction_check(array, index, axis, segments, reduce)(*results)


@given(layouts(), st.sampled_from(["sum", "prod", "min", "max"]), floats | integers, generators)
def test_initial(device, layout, reduce, dtype, rng):
    shape, axis, segments, index, wrap = layout
    src, array = draw_values(rng, shape, dtype, reduce)
    reduced = reference.scatter(array, index, axis, segments, reduce)
    initial, start = draw_values(rng, reduced.shape, dtype)
    join = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}[reduce]
    filled = reference.scatter(np.ones(shape), index, axis, segments, "sum") > 0
    actual = fo.scatter(src, wrap(index), axis, initial, reduce=reduce)
    assert_within(actual, np.where(filled, join(reduced, start), start))


@given(layouts(), floats, st.booleans(), generators, modes)
def test_softmax(device, layout, dtype, log, rng, mode):
    shape, axis, segments, index, wrap = layout
    src, array = rounded(3 * rng.normal(size=shape), dtype)
    op = fo.scatter_log_softmax if log else fo.scatter_softmax
    run = mode(lambda src, index: op(src, wrap(index), axis, num_segments=segments))
    softmax_check(array, index, axis, segments, log)(run(src, tf.constant(index)))


@given(layouts(), floats, generators, modes)
def test_gather_and_its_gradient(device, layout, dtype, rng, mode):
    shape, axis, segments, index, wrap = layout
    backprop, array = draw_values(rng, shape, dtype)
    summed = reference.scatter(array, index, axis, segments, "sum")
    values, values_array = draw_values(rng, summed.shape, dtype)

    def run(values, index, backprop):
        def gather(values):
            return fo.gather(values, wrap(index), axis)

        return gather(values), *gradients(gather, [values], backprop)

    gathered, gradient = mode(run)(values, tf.constant(index), backprop)
    assert_within(gathered, reference.gather(values_array, index, axis, array))
    assert_within(gradient, summed)


@given(st.data(), st.sampled_from(["sum", "mean", "min", "max"]), floats | integers, generators)
def test_gather_scatter(device, data, reduce, dtype, rng):
    nodes, segments, edges = (data.draw(sizes(most)) for most in (20, 20, 1100))
    row = data.draw(shapes(data.draw(st.integers(0, 2)), 300))
    (source, wrap_source), (target, wrap_target) = (
        draw_grouping(data.draw, draw_index(data.draw, edges, count), count)
        for count in (nodes, segments)
    )
    values, array = draw_values(rng, (nodes, *row), dtype)
    weighted = data.draw(st.sampled_from([None, [edges], [edges, *row[:1]]]))
    weights = draw_values(rng, weighted, dtype) if weighted else (None, None)

    def run(values, source, target):
        ends = wrap_source(source), wrap_target(target)
        return fo.gather_scatter(values, *ends, segments, reduce, weights=weights[0])

    actual = data.draw(modes)(run)(values, tf.constant(source), tf.constant(target))
    assert_within(
        actual, reference.gather_scatter(array, source, target, segments, reduce, weights[1])
    )
