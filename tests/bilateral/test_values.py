"""Outputs and gradients against the reference, on shapes that reach every kernel."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from reference import bilateral as reference
from support import assert_close, assert_repeats, gradients, rounded

# image, grid, input channels (None for a plain slice), output channels, offset
SHAPES = {
    "small": ((2, 8, 5), (6, 3, 7), 3, 3, True),
    "rgb": ((2, 70, 131), (4, 5, 8), 3, 3, True),
    "long rows": ((1, 5, 1301), (2, 16, 8), 3, 3, True),
    "tall cells": ((1, 300, 67), (2, 2, 3), 3, 3, True),
    "deep": ((1, 61, 90), (3, 4, 19), 3, 3, True),
    "very deep": ((1, 30, 40), (2, 2, 100), 3, 3, True),
    "grey": ((3, 33, 47), (3, 3, 4), 1, 1, True),
    "3 to 9": ((1, 40, 50), (3, 4, 5), 3, 9, True),
    "no offset": ((2, 31, 33), (2, 3, 4), 6, 2, False),
    "offset alone": ((1, 20, 21), (2, 2, 2), 0, 5, True),
    "one node": ((2, 17, 19), (1, 1, 1), 2, 3, True),
    "one pixel": ((5, 1, 1), (3, 2, 4), 3, 3, True),
    "one row": ((1, 1, 200), (3, 2, 4), 3, 3, True),
    "finer grid": ((1, 6, 7), (20, 25, 3), 4, 1, True),
    "slice 12": ((2, 45, 77), (4, 4, 8), None, 12, False),
    "slice 5": ((1, 37, 41), (3, 2, 6), None, 5, False),
    "slice 300": ((1, 9, 30), (2, 2, 2), None, 300, False),
}


def draw(shape, dtype, with_coords):
    pixels, nodes, inputs, outputs, offset = SHAPES[shape]
    rng = np.random.default_rng(1)
    channels = outputs * (1 if inputs is None else inputs + offset)

    def unit(*size):  # multiples of 2^-7 meet each kink exactly, in every dtype
        return rng.integers(-16, 144, size) / 128

    arrays = [rng.normal(size=(pixels[0], *nodes, channels)), unit(*pixels)]
    arrays += [] if inputs is None else [rng.normal(size=(*pixels, inputs))]
    arrays += [unit(*pixels, 2)] if with_coords else []
    arrays += [rng.normal(size=(*pixels, outputs))]
    return zip(*(rounded(array, dtype) for array in arrays), strict=True)


@pytest.mark.parametrize("with_coords", [False, True], ids=["pixels", "coords"])
@pytest.mark.parametrize("align", [False, True], ids=["centres", "corners"])
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_reference(device, dtype, shape, align, with_coords):
    (*tensors, backprop), (*arrays, backprop_array) = draw(shape, dtype, with_coords)
    options = {"align": align, "coords": arrays.pop() if with_coords else None}
    if SHAPES[shape][2] is None:
        op, forward, backward = fo.bilateral_slice, reference.slice_grid, reference.slice_gradients
        extra = {}
    else:
        op = fo.bilateral_slice_apply
        forward, backward = reference.slice_apply, reference.slice_apply_gradients
        options["offset"] = SHAPES[shape][4]
        extra = {"has_offset": options["offset"]}

    def function(*args):
        coords = args[-1] if with_coords else None
        return op(*args[: len(arrays)], align_corners=align, coords=coords, **extra)

    assert_close(function(*tensors), forward(*arrays, **options))
    expected = backward(*arrays, backprop_array, **options)
    for actual, wanted in zip(gradients(function, tensors, backprop), expected, strict=False):
        assert_close(actual, wanted)


@pytest.mark.parametrize("with_coords", [False, True])
@pytest.mark.parametrize("shape", ["slice 12", "slice 5"])
def test_splat(device, dtype, shape, with_coords):
    (_, guide, *coords, values), (_, guide_array, *rest) = draw(shape, dtype, with_coords)
    nodes = SHAPES[shape][1]
    actual = fo.bilateral_splat(values, guide, nodes, coords=coords[0] if coords else None)
    expected = reference.splat(rest[-1], guide_array, nodes, coords=rest[0] if coords else None)
    assert_close(actual, expected)


@pytest.mark.parametrize("pixels", [(6, 40, 50), (400, 1, 1)])
@pytest.mark.parametrize("index_type", [tf.int32, tf.int64])
def test_bank(device, pixels, index_type):
    rng = np.random.default_rng(2)
    bank, guide = rng.normal(size=(7, 3, 4, 5, 12)), rng.random(pixels)
    image, backprop = rng.normal(size=(2, *pixels, 3))
    index = rng.choice([0, 2, 6], pixels[0])

    def function(*args):
        return fo.bilateral_slice_apply(*args, grid_index=tf.constant(index[:, None], index_type))

    assert_close(function(bank, guide, image), reference.slice_apply(bank[index], guide, image))
    per_item, *rest = reference.slice_apply_gradients(bank[index], guide, image, backprop)
    to_bank = np.zeros_like(bank)
    np.add.at(to_bank, index, per_item)
    actual = gradients(function, [bank, guide, image], tf.constant(backprop))
    for grad, wanted in zip(actual, [to_bank, *rest], strict=False):
        assert_close(grad, wanted)


def test_six_axes_and_guide_with_channel(device):
    (grid, guide, image, _), _ = draw("small", tf.float32, False)
    matrices = tf.reshape(grid, [2, 6, 3, 7, 3, 4])
    np.testing.assert_array_equal(
        fo.bilateral_slice_apply(matrices, guide[..., None], image),
        fo.bilateral_slice_apply(grid, guide, image),
    )
    np.testing.assert_array_equal(
        fo.bilateral_slice(matrices, guide),
        tf.reshape(fo.bilateral_slice(grid, guide), [2, 8, 5, 3, 4]),
    )


@pytest.mark.parametrize("with_coords", [False, True])
def test_gradients_repeat(device, deterministic, with_coords):
    (*tensors, backprop), _ = draw("rgb", tf.float32, with_coords)

    def function(grid, guide, image, coords=None):
        return fo.bilateral_slice_apply(grid, guide, image, coords=coords)

    assert_repeats(lambda: gradients(function, tensors, backprop))
