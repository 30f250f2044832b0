"""The public functions on whole images. kernels/ holds their arithmetic to the reference."""

import cv2
import numpy as np
import pytest
import skimage.data
import tensorflow as tf

import tf_fastops as fo
from bilateral import reference_photographs as reference
from support import (
    assert_repeats,
    check_all_gradients,
    check_gradient_eagerly,
    check_second_derivative,
    gradients,
    rejected,
)
from tf_fastops._bilateral.apply_hdrnet import apply_hdrnet

rng = np.random.default_rng(4)
IMAGE, COORDS, GUIDE = rng.random((2, 2, 3, 3)), rng.random((2, 2, 3, 2)), rng.random((2, 2, 3))
GRID, TABLE = np.eye(3, 4).ravel() + rng.normal(0, 0.2, (2, 1, 2, 2, 12)), rng.random((2, 3, 2, 3))
DENSE = [rng.normal(0.2, 0.3, shape) for shape in [(3, 3), 3, (3, 1), 1]]
KNOTS, WIDE = rng.random((3, 4)), rng.random((1, 1, 1, 1))
LARGE = rng.random((1, 30, 30, 1))
TALL = rng.random((1, 17, 17, 3))
ASTRONAUT = skimage.data.astronaut()[None]

EDITS = {
    "grid": lambda image: fo.apply_bilateral_grid(GRID[:1], image),
    "lut": lambda image: fo.apply_lut(TABLE, image),
    "filter": lambda image: fo.bilateral_filter(image, 0.6, 0.3),
    "curves": lambda image: apply_hdrnet(GRID, image, *DENSE, KNOTS),
    "pointwise": lambda image: apply_hdrnet(GRID, image, *DENSE),
}
DIFFERENTIABLE = {
    "grid": (fo.apply_bilateral_grid, [GRID, IMAGE]),
    "shared grid": (fo.apply_bilateral_grid, [GRID[:1].reshape(1, 1, 2, 2, 3, 4), IMAGE]),
    "bank and coords": (
        lambda grid, image, coords: fo.apply_bilateral_grid(
            grid, image, align_corners=True, coords=coords, grid_index=[1, 1]
        ),
        [GRID, IMAGE, COORDS],
    ),
    "lut": (fo.apply_lut, [TABLE, IMAGE]),
    "tetrahedra": (lambda *x: fo.apply_lut(*x, interpolation="tetrahedral"), [TABLE, IMAGE]),
    "filter by a spiral": (
        lambda x: fo.bilateral_filter(x * TALL, 2.5, 0.3)[:, 8, 8],
        [IMAGE[:1, :1, :1]],
    ),
    "luts": (fo.apply_lut, [np.stack([TABLE, TABLE**2]), IMAGE]),
    "filter": (lambda image: fo.bilateral_filter(image, 1, 0.3), [IMAGE]),
    "joint filter": (
        lambda image, guide: fo.bilateral_filter(image, 1, 0.3, guide),
        [COORDS, GUIDE],
    ),
    "filter by a grid": (
        lambda image: fo.bilateral_filter(image * LARGE, 20, 0.3)[:, 9, 9],
        [WIDE],
    ),
    "variation": (fo.total_variation, [GRID.reshape(1, 2, 2, 3, 8)]),
    "curves": (apply_hdrnet, [GRID[:1], IMAGE, *DENSE, KNOTS]),
    "pointwise": (apply_hdrnet, [GRID[:1], IMAGE, *DENSE]),
}


@pytest.mark.parametrize(
    "case",
    [
        "bank and coords",
        "lut",
        "tetrahedra",
        "filter by a grid",
        "filter by a spiral",
        "variation",
        "curves",
    ],
)
def test_second_derivatives(device, case):
    check_second_derivative(*DIFFERENTIABLE[case])


@pytest.mark.slow
@pytest.mark.parametrize("case", DIFFERENTIABLE)
def test_gradients_against_finite_differences(device, case):
    check_all_gradients(*DIFFERENTIABLE[case], device)


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_integers_are_rounded_and_saturated(device, edit, dtype):
    full = np.iinfo(dtype).max
    image = (IMAGE * full).astype(dtype)
    expected = np.clip(edit(image / full), 0, 1) * full
    with fo.portable():
        portable = edit(image)
    for result in (edit(image), portable):
        assert result.dtype == dtype
        tolerance = 0.52 if result is not portable or "CPU" in device else 0.5 + full / 200  # TF32
        assert np.abs(result.numpy() - expected).max() <= tolerance


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_16_bit_images_are_rounded_once(device, edit, dtype):
    image = tf.cast(IMAGE, dtype)
    wide = tf.cast(image, tf.float32)
    for narrow, exact in [
        (edit(image), edit(wide)),
        (*gradients(edit, [image]), *gradients(edit, [wide])),
    ]:
        assert narrow.dtype == dtype
        np.testing.assert_array_equal(
            tf.cast(narrow, tf.float32), tf.cast(tf.cast(exact, dtype), tf.float32)
        )


def test_a_grid_keeps_its_type_and_a_list_its_precision(device):
    image = IMAGE.astype(np.float32)
    (to_grid,) = gradients(
        lambda grid: fo.apply_bilateral_grid(grid, image), [GRID.astype(np.float16)]
    )
    assert to_grid.dtype == tf.float16
    np.testing.assert_array_equal(fo.apply_lut(TABLE.tolist(), IMAGE), fo.apply_lut(TABLE, IMAGE))


def test_bytes_to_bytes_in_every_mode(device, mode):
    def edits(image):
        return [edit(image) for edit in EDITS.values()] + [fo.bilateral_filter(image, 5, 0.2)]

    image = tf.constant(ASTRONAUT[0, :40, :50].reshape(2, 20, 50, 3))
    np.testing.assert_array_equal(mode(edits)(image), edits(image))


def test_results_and_gradients_repeat(device, deterministic):
    image = tf.constant(ASTRONAUT[:, :200, :200] / 255, tf.float32)
    for edit in (EDITS["grid"], EDITS["lut"], lambda x: fo.bilateral_filter(x, 6, 0.1)):
        assert_repeats(lambda edit=edit: [edit(image), *gradients(edit, [image], image)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: fo.bilateral_slice(GRID, x[..., 0]),
        lambda x: fo.bilateral_slice_apply(GRID, GUIDE, x, grid_index=[1, 1]),
        lambda x: fo.apply_lut(TABLE, x, interpolation="tetrahedral"),
        lambda x: fo.bilateral_filter(x, 1, 0.3, GUIDE),
    ],
)
def test_vectorized_map_needs_no_loop(function):
    stack = tf.constant(np.stack([IMAGE, IMAGE**2, 1 - IMAGE]))
    mapped = tf.vectorized_map(function, stack, fallback_to_while_loop=False)
    np.testing.assert_allclose(mapped, [function(image) for image in stack], atol=1e-12)


def test_a_grid_fitted_at_a_quarter_of_the_size_upsamples_a_local_edit(device):
    def resized(image, side):
        shrinks = side < image.shape[1]
        return cv2.resize(
            image[0], (side, side), None, 0, 0, cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        )[None]

    photo = ASTRONAUT / 255
    lighting = fo.bilateral_filter((photo @ reference.LUMA)[..., None], 16, 0.15).numpy()
    edited = np.clip(0.8 * photo * (lighting + 0.02) ** -0.45, 0, 1)
    grid = fo.fit_bilateral_grid(resized(ASTRONAUT, 128), resized(edited, 128))
    assert (grid.shape, grid.dtype) == ((1, 16, 16, 8, 12), tf.float32)
    assert reference.psnr(fo.apply_bilateral_grid(grid, ASTRONAUT), edited) > 38
    assert reference.psnr(resized(resized(edited, 128), 512), edited) < 26


def test_a_fit_carries_one_matrix_to_colours_that_it_never_saw(device):
    seen, unseen = np.random.default_rng(0).uniform(0.2, 0.8, (2, 2, 12, 12, 3))
    matrices = GRID[:, :1, :1, :1]
    grid = fo.fit_bilateral_grid(seen, fo.apply_bilateral_grid(matrices, seen))
    expected = fo.apply_bilateral_grid(matrices, unseen).numpy()
    assert reference.psnr(fo.apply_bilateral_grid(grid, unseen), expected) > 45


@pytest.mark.parametrize("shape", [(1, 300, 300), (2, 1, 1), (1, 0, 4), (0, 2, 2)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_fit_of_a_flat_image_is_finite(device, shape, level):
    before, after = (np.full((*shape, 3), value, np.uint8) for value in (level, 90))
    grid = fo.fit_bilateral_grid(before, after, (2, 3, 4))
    assert grid.shape == (shape[0], 2, 3, 4, 12) and np.abs(grid).max(initial=0) < 2
    np.testing.assert_array_equal(fo.apply_bilateral_grid(grid, before), after)


@pytest.mark.parametrize("side", [0, 1])
def test_a_fit_leaves_a_hole_out(device, side):
    before = np.random.default_rng(0).random((1, 16, 16, 3))
    pair = [before.copy(), before / 2]
    pair[side][0, 3, 4, 1] = np.nan
    grid = fo.fit_bilateral_grid(*pair, (2, 2, 2))
    np.testing.assert_allclose(fo.apply_bilateral_grid(grid, before), before / 2, atol=2e-3)


@pytest.mark.slow
def test_a_fit_in_every_form(device, mode):
    def fit(before, after):
        return fo.fit_bilateral_grid(before, after, (1, 2, 2))

    inputs = [tf.constant(IMAGE), tf.constant(IMAGE**2)]
    with fo.portable():
        portable = fit(*inputs)
    for result in (portable, mode(fit)(*inputs)):
        np.testing.assert_allclose(result, fit(*inputs), atol=1e-9)


@pytest.mark.slow
def test_gradient_of_a_fit(device):
    inputs = [IMAGE[:1, :1, :2], IMAGE[1:, :1, :2]]
    check_gradient_eagerly(lambda *pair: tf.norm(fo.fit_bilateral_grid(*pair, (1, 1, 2))), inputs)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: fo.apply_bilateral_grid(GRID, COORDS), "must be RGB"),
        (lambda: fo.apply_bilateral_grid(GRID[..., :9], IMAGE), "grid has shape"),
        (lambda: fo.apply_bilateral_grid(GRID, IMAGE[:1]), "batch size 2 but image has 1"),
        (lambda: fo.apply_bilateral_grid(GRID, IMAGE.astype(np.int32)), "image has dtype int32"),
        (lambda: fo.apply_bilateral_grid(GRID, IMAGE, grid_index=[0, 2]), "grid_index is 2"),
        (
            lambda: fo.apply_bilateral_grid(GRID, IMAGE, coords=COORDS.astype(np.uint8)),
            "coords has",
        ),
        (lambda: fo.apply_lut(TABLE.astype(np.uint8), IMAGE), "table has dtype uint8"),
        (lambda: fo.apply_lut(TABLE[0], IMAGE), "table has shape"),
        (lambda: fo.apply_lut(TABLE[:0], IMAGE), "at least one node"),
        (lambda: fo.bilateral_filter(IMAGE[0], 1, 1), "image has shape"),
        (lambda: fo.bilateral_filter(np.tile(IMAGE, 2), 1, 1), "without a guide"),
        (lambda: fo.bilateral_filter(IMAGE, 1, 1, np.tile(IMAGE, 2)), "guide has shape"),
        (lambda: fo.apply_lut(TABLE, IMAGE, interpolation="cubic"), "interpolation is"),
        (lambda: fo.layers.LUT(interpolation=None), "interpolation is None"),
        (lambda: fo.bilateral_filter(IMAGE, 0, 1), "sigma_space is 0"),
        (lambda: fo.bilateral_filter(IMAGE, 1, np.nan), "sigma_range is nan"),
        (lambda: fo.bilateral_filter(IMAGE, "1", 1), "sigma_space is '1'"),
        (lambda: fo.fit_bilateral_grid(COORDS, COORDS), "before has shape"),
        (lambda: fo.fit_bilateral_grid(IMAGE, IMAGE[:1]), "after has shape"),
        (lambda: fo.fit_bilateral_grid(IMAGE, IMAGE, (4, 4)), "grid_shape"),
        (lambda: fo.total_variation(GRID[0]), "grids has shape"),
        (lambda: fo.layers.LUT(1), "size is 1"),
        (lambda: fo.layers.LUT(10**6), "size is too large"),
        (lambda: fo.layers.BilateralGrid(10**30), "num_grids is too large"),
        (lambda: fo.layers.BilateralGrid(1, (10**6,) * 3), "grid_shape is too large"),
        (lambda: fo.layers.BilateralGrid(1, tv_weight=10**400), "tv_weight is too large"),
        (lambda: fo.layers.BilateralGrid(1, tv_weight="1"), "tv_weight is '1'"),
        (lambda: fo.bilateral_filter(IMAGE, 10**400, 1), "sigma_space is too large"),
        (lambda: fo.bilateral_filter(IMAGE, 1, -(10**400)), "sigma_range is too large"),
        (lambda: fo.bilateral_splat(IMAGE, GUIDE, (2**40,) * 3), "grid_shape"),
        (lambda: fo.fit_bilateral_grid(IMAGE, IMAGE, (10**400, 1, 1)), "grid_shape"),
        (lambda: fo.fit_bilateral_grid(IMAGE, IMAGE, (10**6,) * 3), "grid_shape"),
        (lambda: fo.layers.BilateralGrid(1)([IMAGE[0, 0], np.zeros(3, int)]), "need coords"),
    ],
)
def test_bad_input_is_named(function, message):
    with rejected(message):
        function()
