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


@pytest.mark.parametrize("case", CASES)
def test_modes_agree(device, mode, case):
    function, inputs = CASES[case]

    def run(*args):
        return function(*args), *gradients(lambda *a: function(*a) ** 2, args)

    tensors = [tf.constant(value) for value in inputs]
    for actual, expected in zip(mode(run)(*tensors), run(*tensors), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)
