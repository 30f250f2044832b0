import numpy as np
import pytest
import skimage.data
import tensorflow as tf

import tf_fastops as fo
from bilateral import reference_photographs as reference
from support import gradients, rejected
from tf_fastops._native import ops

ASTRONAUT = skimage.data.astronaut()[None]
FACE = ASTRONAUT[:, 80:120, 150:190] / np.float32(255)


def _stripes(period):
    return np.broadcast_to((np.arange(96) % period < period / 2)[:, None], (1, 96, 96, 1)) * 1.0


@pytest.mark.parametrize("sigma_space", [0.5, 2, 4.7, 8, 40])
@pytest.mark.parametrize("sigma_range", [0.01, 0.1, 0.7])
def test_it_is_within_40_db_of_its_definition(device, sigma_space, sigma_range):
    noise = np.random.default_rng(0).random((1, 96, 96, 3 if sigma_space == 40 else 1), np.float32)
    stripes = [_stripes(1 + int(sigmas * sigma_space)) for sigmas in (0.8, 4)]
    for image in (ASTRONAUT[:, 80:176, 150:246], noise, *stripes):
        result = fo.bilateral_filter(image, sigma_space, sigma_range)
        expected = reference.bilateral_filter(image, sigma_space, sigma_range, every=7)
        assert reference.psnr(result[:, ::7, ::7], expected) > 40


def test_an_edge_between_colours_of_one_luma_stays(device):
    image = np.tile(np.uint8([[200, 60, 60], [40, 141, 62]]).repeat(40, 0), (1, 80, 1, 1))
    np.testing.assert_array_equal(fo.bilateral_filter(image, 8, 0.1), image)


def test_grey_in_three_channels_gives_what_one_does(device):
    grey = FACE[..., :1]
    three = fo.bilateral_filter(grey.repeat(3, 3), 1.5, 0.1)
    np.testing.assert_allclose(three[..., :1], fo.bilateral_filter(grey, 1.5, 0.1), atol=1e-5)


def test_a_guide_of_any_type_and_range(device):
    photo = ASTRONAUT[:, 80:144, 150:214]
    luma = photo @ reference.LUMA
    expected = reference.bilateral_filter(photo, 5, 0.1, luma / 255, every=5)
    for guide, sigma in [(luma - 1000, 25.5), (luma.round().astype(np.uint8), 0.1)]:
        result = fo.bilateral_filter(photo, 5, sigma, guide)
        assert reference.psnr(result[:, ::5, ::5], expected) > 45
    by_itself = fo.bilateral_filter(photo, 5, 0.1).numpy().astype(int)
    assert np.abs(fo.bilateral_filter(photo, 5, 0.1, photo).numpy() - by_itself).max() <= 1


@pytest.mark.parametrize(("channels", "guided"), [(1, False), (3, False), (3, True), (7, True)])
def test_a_hole_spoils_no_other_pixel_or_gradient(device, channels, guided):
    image = np.random.default_rng(0).random((1, 9, 10, channels))
    guide = image[..., 0].copy() if guided else None
    image[0, 4, 4, -1] = np.nan

    def edit(image):
        return fo.bilateral_filter(image, 0.5, 0.2, guide)

    result, (slopes,) = edit(image), gradients(lambda x: edit(x)[:, :4], [image])
    assert np.isnan(result[0, 4, 4]).all() and np.isnan(result).sum() == channels
    assert np.isfinite(slopes).all() and not np.any(slopes[0, 4, 4])
    with fo.portable():
        np.testing.assert_allclose(edit(image), result)


@pytest.mark.parametrize("known", ["nothing", "ranks"])
def test_a_trace_checks_what_an_eager_call_does(known):
    def traced(*tensors):
        specs = [tf.TensorSpec([None] * t.ndim if known == "ranks" else None) for t in tensors]
        return tf.function(both_passes, specs, autograph=False)(*tensors)

    def both_passes(*tensors):
        return gradients(lambda x, *guide: fo.bilateral_filter(x, 1, 0.2, *guide) ** 2, tensors)

    for tensors in ([FACE], [FACE, FACE[..., 0]], [FACE, FACE[..., :2]]):
        for actual, expected in zip(traced(*tensors), both_passes(*tensors), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)
    for guide in (FACE.repeat(2, 3), FACE[:, :1], FACE.repeat(2, 0)):
        with rejected("guide has shape"):
            traced(FACE, guide)


@pytest.mark.parametrize(
    ("image", "sigma_space"),
    [(FACE, 3), (FACE[..., :1], 3), (FACE[:, :4, :5], 50)],
    ids=["spiral", "levels", "window"],
)
def test_the_portable_form_of_a_large_sigma(image, sigma_space):
    def both_passes(image):
        def edit(image):
            return fo.bilateral_filter(image, sigma_space, 0.1)

        return edit(image), gradients(edit, [image], image)[0]

    with fo.portable():
        portable = tf.function(both_passes, autograph=False)(tf.constant(image))
    for actual, native in zip(portable, both_passes(image), strict=True):
        assert reference.psnr(actual, native.numpy()) > 45


def test_the_portable_form_steps_over_a_gap_in_the_guide():
    depth = FACE[..., :1].copy()
    depth[0, 5, 5], depth[0, 9, 9] = -9999, 3e38
    with fo.portable():
        result = fo.bilateral_filter(FACE, 3, 0.1, depth)
    assert reference.psnr(result, reference.bilateral_filter(FACE, 3, 0.1, depth)) > 55


def test_a_stored_filter_still_takes_the_luma(device):
    def stored(image):
        return ops.fastops_filter(image, [], sigma_space="4", sigma_range="0.1")

    def today(image):
        return fo.bilateral_filter(image, 4, 0.1, tf.reduce_sum(image * reference.LUMA, -1))

    image = FACE.astype(np.float64)
    np.testing.assert_allclose(stored(image), today(tf.constant(image)))
    np.testing.assert_allclose(
        *(gradients(f, [image], image)[0] for f in (stored, today)), 1e-6, 1e-9
    )
