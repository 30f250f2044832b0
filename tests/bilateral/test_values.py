"""Outputs and gradients of the public functions, native and portable, against the reference."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from bilateral.checks import check_slice, check_splat
from bilateral.inputs import HARD_NUMBERS, Scene
from support import assert_repeats, gradients

RGB, PLAIN = Scene((2, 35, 71), (4, 5, 8)), Scene((2, 25, 37), (3, 2, 6), None, 5)
NO_OFFSET = Scene((2, 31, 33), (2, 3, 4), 6, 2, False)


@pytest.mark.parametrize("coords", [False, True], ids=["pixels", "coords"])
@pytest.mark.parametrize("align", [False, True], ids=["centres", "corners"])
@pytest.mark.parametrize("scene", [RGB, PLAIN, NO_OFFSET], ids=["rgb", "plain", "no offset"])
def test_matches_reference(device, dtype, scene, align, coords):
    data = scene.draw(dtype.as_numpy_dtype, coords)
    check_slice(data, scene.has_offset, align)
    if scene is PLAIN:
        check_splat(data, align)


@pytest.mark.parametrize("pixels", [(6, 40, 50), (400, 1, 1)])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_bank(device, pixels, index_type):
    data = Scene(pixels, (3, 4, 5)).draw(np.float64, bank=7)
    data["grid_index"] = np.random.default_rng(2).choice([0, 2, 6], (pixels[0], 1))
    check_slice(data | {"grid_index": data["grid_index"].astype(index_type)})


@pytest.mark.parametrize("form", [contextlib.nullcontext, fo.portable], ids=["native", "portable"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=["float16", "float32"])
@pytest.mark.parametrize("coords", [False, True], ids=["pixels", "coords"])
@pytest.mark.parametrize("kind", HARD_NUMBERS)
def test_hard_numbers(device, kind, coords, dtype, form):
    with form():
        check_slice(Scene((2, 9, 15), (2, 3, 4)).harden(kind, dtype, coords))
        check_splat(Scene((2, 9, 15), (2, 3, 4), None).harden(kind, dtype, coords))


@pytest.mark.parametrize("form", [contextlib.nullcontext, fo.portable], ids=["native", "portable"])
def test_infinite_positions_with_one_aligned_node(device, form):
    data = Scene((2, 3, 5), (1, 2, 1), None).harden("infinite_positions", np.float32, coords=True)
    with form():
        check_slice(data, align=True)
        check_splat(data, align=True)


def test_six_axes_and_guide_with_channel(device):
    data = Scene((2, 8, 5), (6, 3, 7)).draw(np.float32)
    grid, guide, image = data["grid"], data["guide"], data["input"]
    matrices = tf.reshape(grid, [2, 6, 3, 7, 3, 4])
    np.testing.assert_array_equal(
        fo.bilateral_slice_apply(matrices, guide[..., None], image),
        fo.bilateral_slice_apply(grid, guide, image),
    )
    np.testing.assert_array_equal(
        fo.bilateral_slice(matrices, guide),
        tf.reshape(fo.bilateral_slice(grid, guide), [2, 8, 5, 3, 4]),
    )


@pytest.mark.parametrize("coords", [False, True])
def test_gradients_repeat(device, deterministic, coords):
    data = Scene((2, 70, 131), (4, 5, 8)).draw(np.float32, coords)
    backprop = tf.constant(data.pop("backprop"))

    def function(*args):
        return fo.bilateral_slice_apply(**dict(zip(data, args, strict=True)))

    assert_repeats(lambda: gradients(function, data.values(), backprop))
