"""Drawn shapes, types and options against the reference."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_fastops as fo
from reference import bilateral as reference
from strategies import floats, generators, integers, modes, shapes, sizes
from support import assert_close, gradients, rounded


def check(actual, expected, nodes):
    """A position among n nodes is rounded to n units in the last place, in the reference too."""
    assert_close(actual, expected, extra_roundings=4 * max(nodes))


@st.composite
def scenes(draw):
    """The pixels, the nodes, and the tensor and the array of a guide and of coordinates."""
    pixels = (draw(st.integers(1, 3)), *draw(shapes(2, 3000)))
    nodes, dtype, rng = draw(shapes(3, 130)), draw(floats), draw(generators)
    # Multiples of 2^-7 meet each kink exactly, in every dtype.
    unit = [rounded(rng.integers(-16, 144, size) / 128, dtype) for size in (pixels, (*pixels, 2))]
    return pixels, nodes, unit[0], unit[1] if draw(st.booleans()) else (None, None)


# Input channels (None for a plain slice), output channels and offset. RGB has kernels of its own.
channels = st.one_of(
    st.just((3, 3, True)),
    st.tuples(st.none(), sizes(40), st.just(False)),
    st.tuples(sizes(9), sizes(9), st.booleans()),
)


@given(scenes(), channels, st.booleans(), generators, modes)
def test_slice(device, scene, channels, align, rng, mode):
    pixels, nodes, guide, coords = scene
    inputs, outputs, offset = channels
    grid, image, backprop = (
        rounded(rng.normal(size=size), guide[0].dtype)
        for size in (
            (pixels[0], *nodes, outputs * ((inputs or 1) + offset)),
            (*pixels, inputs or 1),
            (*pixels, outputs),
        )
    )
    tensors, arrays = zip(*[grid, guide, image][: 2 if inputs is None else 3], strict=True)
    if inputs is None:
        op, forward, backward = fo.bilateral_slice, reference.slice_grid, reference.slice_gradients
        flags = []
    else:
        op = fo.bilateral_slice_apply
        forward, backward = reference.slice_apply, reference.slice_apply_gradients
        flags = [offset]

    def function(*args):
        where = args[-1] if len(args) > len(arrays) else None
        return op(*args[: len(arrays)], *flags, align_corners=align, coords=where)

    def run(backprop, *args):
        return function(*args), *gradients(function, args, backprop)

    output, *grads = mode(run)(backprop[0], *tensors, *[coords[0]] * (coords[0] is not None))
    check(output, forward(*arrays, *flags, align, coords[1]), nodes)
    expected = backward(*arrays, backprop[1], *flags, align, coords[1])
    for actual, wanted in zip(grads, expected, strict=False):
        check(actual, wanted, nodes)


@given(scenes(), sizes(40), st.booleans(), generators, modes)
def test_splat(device, scene, channels, align, rng, mode):
    pixels, nodes, guide, coords = scene
    values, array = rounded(rng.normal(size=(*pixels, channels)), guide[0].dtype)
    splat = mode(
        lambda v, g: fo.bilateral_splat(v, g, nodes, align_corners=align, coords=coords[0])
    )
    check(splat(values, guide[0]), reference.splat(array, guide[1], nodes, align, coords[1]), nodes)


@given(scenes(), sizes(5), integers, generators)
def test_bank(device, scene, grids, index_type, rng):
    pixels, nodes, guide, coords = scene
    bank, array = rounded(rng.normal(size=(grids, *nodes, 4)), guide[0].dtype)
    backprop = rounded(rng.normal(size=(*pixels, 4)), guide[0].dtype)
    index = rng.integers(0, grids, pixels[0])

    def function(bank):
        chosen = tf.constant(index, index_type)
        return fo.bilateral_slice(bank, guide[0], coords=coords[0], grid_index=chosen)

    check(function(bank), reference.slice_grid(array[index], guide[1], coords=coords[1]), nodes)
    expected = np.zeros_like(array)
    np.add.at(expected, index, reference.splat(backprop[1], guide[1], nodes, coords=coords[1]))
    check(gradients(function, [bank], backprop[0])[0], expected, nodes)
