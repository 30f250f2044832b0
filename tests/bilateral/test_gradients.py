import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import check_all_gradients, gradients

rng = np.random.default_rng(3)
GRID, GUIDE = rng.normal(size=(2, 2, 3, 3, 6)), rng.random((2, 2, 3))
IMAGE, COORDS = rng.normal(size=(2, 2, 3, 2)), rng.random((2, 2, 3, 2))
HDRNET = tf.load_op_library(fo.library_path())

CASES = {
    "slice": (fo.bilateral_slice, [GRID, GUIDE]),
    "slice, six axes": (fo.bilateral_slice, [GRID.reshape(2, 2, 3, 3, 2, 3), GUIDE[..., None]]),
    "slice, coords": (
        lambda grid, guide, coords: fo.bilateral_slice(grid, guide, coords=coords),
        [GRID, GUIDE, COORDS],
    ),
    "apply": (fo.bilateral_slice_apply, [GRID, GUIDE, IMAGE]),
    "apply, no offset, corners": (
        lambda *args: fo.bilateral_slice_apply(*args, False, align_corners=True),
        [GRID, GUIDE, IMAGE],
    ),
    "apply, coords, bank": (
        lambda *args: fo.bilateral_slice_apply(*args[:3], coords=args[3], grid_index=[1, 1]),
        [GRID, GUIDE, IMAGE, COORDS],
    ),
    "apply, input as coords": (
        lambda *args: fo.bilateral_slice_apply(*args, coords=args[2]),
        [GRID, GUIDE, COORDS],
    ),
    "splat": (lambda *args: fo.bilateral_splat(*args, (2, 2, 3)), [IMAGE, GUIDE]),
    "splat, coords": (
        lambda *args: fo.bilateral_splat(*args[:2], (2, 3, 2), coords=args[2], align_corners=True),
        [IMAGE, GUIDE, COORDS],
    ),
    "hdrnet slice": (HDRNET.bilateral_slice, [GRID, GUIDE]),
    "hdrnet apply": (HDRNET.bilateral_slice_apply, [GRID, GUIDE, IMAGE]),
}


@pytest.mark.parametrize("case", CASES)
def test_against_finite_differences(device, case):
    check_all_gradients(*CASES[case], device)


@pytest.mark.parametrize("jit_compile", [False, True], ids=["graph", "xla"])
@pytest.mark.parametrize("case", CASES)
def test_modes_agree(device, jit_compile, case):
    mode = tf.function(jit_compile=jit_compile, autograph=False)
    function, inputs = CASES[case]

    def run(*args):
        return function(*args), *gradients(lambda *a: function(*a) ** 2, args)

    tensors = [tf.constant(value) for value in inputs]
    for actual, expected in zip(mode(run)(*tensors), run(*tensors), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("case", ["slice, coords", "apply", "splat"])
def test_forward_mode_around_a_function(device, case):
    function, inputs = CASES[case]
    steps = [np.random.default_rng(4).normal(size=value.shape) for value in inputs]
    tensors = [tf.constant(value) for value in inputs]
    with tf.autodiff.ForwardAccumulator(tensors, [tf.constant(s) for s in steps]) as accumulator:
        output = tf.function(function, autograph=False)(*tensors)

    def moved(by):
        return function(*[value + by * step for value, step in zip(inputs, steps, strict=True)])

    np.testing.assert_allclose(
        accumulator.jvp(output), (moved(1e-6) - moved(-1e-6)) / 2e-6, 0, 1e-7
    )


def test_forward_mode_adds_the_slice_to_other_terms(device):
    grid, guide = tf.ones([1, 2, 2, 2, 1]), tf.ones([1, 2, 2])
    function = tf.function(lambda g: fo.bilateral_slice(g, guide) + 10 * g[0, 0], autograph=False)
    with tf.autodiff.ForwardAccumulator(grid, grid) as accumulator:
        output = function(grid)
    np.testing.assert_array_equal(accumulator.jvp(output), np.full((1, 2, 2, 1), 11))
