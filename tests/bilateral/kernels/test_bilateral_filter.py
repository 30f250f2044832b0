"""Every strategy of the bilateral filter, against its definition."""

import numpy as np
import pytest
import skimage.data

import harness
from bilateral import reference_photographs as reference
from bilateral.kernels.test_photographs import draw_image, each_type, image_matching, unit_type
from harness import Call, Steering

COPIES = {False: ["cpu.halo", "cpu.each_tap"], True: ["cuda.halo", "cuda.each_tap", "cuda.words"]}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def filter_call(image, sigma_space, sigma_range, guide=None, op="BilateralFilter", **attributes):
    inputs = {"image": image} | ({} if guide is None else {"guide": guide})
    inputs = {name: np.array(array, order="C") for name, array in inputs.items()}
    sigmas = {"sigma_space": str(sigma_space), "sigma_range": str(sigma_range)}
    return Call(f"Fastops{op}", inputs, sigmas | attributes)


def filtered(call, on_gpu, *strategies, **options):
    """The first strategy must be possible."""
    names = [f"bilateral.filter.{strategy}" for strategy in strategies]
    outcome = harness.run(call, on_gpu, steering=Steering(frozenset(names), **options))
    assert outcome.strategies.issuperset(names[:1])
    return outcome.outputs["output"]


@each_type
@pytest.mark.parametrize(
    ("channels", "guides"), [(3, 0), (1, 0), (2, 0), (4, 0), (5, 1), (1, 3), (3, 4)]
)
def test_the_window_is_the_definition(on_gpu, rng, dtype, channels, guides):
    for pixels in [(2, 35, 3), (1, 2, 133)]:
        image = draw_image(rng, (*pixels, channels), dtype)
        guide = rng.uniform(-3, -2, (*pixels, guides)).astype(unit_type(dtype)) if guides else None
        expected = reference.bilateral_filter(image, 1.25, 0.2, guide, radius=4.25)
        for copy in COPIES[on_gpu]:
            output = filtered(filter_call(image, 1.25, 0.2, guide), on_gpu, "window", copy)
            image_matching(expected, 1, 64)({"output": output})


@each_type
@pytest.mark.parametrize(("channels", "guide"), [(3, "luma"), (1, "own"), (5, "given")])
def test_the_grid_is_near_the_definition(on_gpu, rng, dtype, channels, guide):
    image = draw_image(rng, (3, 37, 9, channels), dtype)
    given = rng.uniform(-3, -2, image.shape[:3]).astype(unit_type(dtype))
    given = given if guide == "given" else None
    call = filter_call(image, 3.25, 0.2, given, "Filter" if guide == "luma" else "BilateralFilter")
    guide = reference.unit(image) @ reference.LUMA if guide == "luma" else given
    expected = reference.bilateral_filter(image, 3.25, 0.2, guide, every=2)
    whole = filtered(call, on_gpu, "grid")
    for output in (whole, filtered(call, on_gpu, "window")):
        assert reference.psnr(output[:, ::2, ::2], expected) > 40
    in_parts = filtered(call, on_gpu, "grid", small_parts=True)
    assert reference.psnr(in_parts, reference.unit(whole)) > 70


@pytest.mark.parametrize("sigma_space", [2.5, 3, 5, 12, 30])
@pytest.mark.parametrize("sigma_range", [0.03, 0.1, 0.7])
def test_the_spiral_is_near_the_definition_on_a_photograph(on_gpu, sigma_space, sigma_range):
    image = skimage.data.astronaut()[None, 100:300, 100:300]
    call = filter_call(image, sigma_space, sigma_range)
    outputs = [filtered(call, on_gpu, "spiral", copy) for copy in COPIES[on_gpu]]
    expected = reference.bilateral_filter(image, sigma_space, sigma_range, every=13)
    assert reference.psnr(outputs[0][:, ::13, ::13], expected) > 40
    assert np.abs(outputs[0].astype(int) - outputs[1:]).max() <= 1


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 700), (1, 90, 1), (2, 2, 2), (1, 70, 80)])
@pytest.mark.parametrize("sigma_space", [3, 100, 1e30])
@pytest.mark.parametrize("channels", [1, 3])
def test_noise_on_awkward_shapes(on_gpu, rng, shape, sigma_space, channels):
    image = draw_image(rng, (*shape, channels), np.float32)
    expected = reference.bilateral_filter(image, min(sigma_space, 1e9), 0.3, every=5)
    # The spiral suits noise only on an image that is smaller than the window.
    for strategy in ["window", *(["grid"] if channels == 1 else ["spiral"] * (sigma_space > 3))]:
        output = filtered(filter_call(image, sigma_space, 0.3), on_gpu, strategy)
        assert reference.psnr(output[:, ::5, ::5], expected) > 40


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["float32", "float64"])
@pytest.mark.parametrize(("shape", "sigma"), [((2, 93, 431), 5), ((1, 2, 9000), 150)])
def test_the_grid_has_no_seams(on_gpu, rng, dtype, shape, sigma):
    image = draw_image(rng, (*shape, 1), dtype)
    wide, tall = (
        filtered(filter_call(x, sigma, 0.03), on_gpu, "grid") for x in (image, image.swapaxes(1, 2))
    )
    np.testing.assert_allclose(wide, tall.swapaxes(1, 2), atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("strategy", "guides"), [("window", 1), ("grid", 1), ("spiral", 3)])
@pytest.mark.parametrize(("read", "write"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_orders_are_derivatives_and_transposes(on_gpu, rng, strategy, guides, read, write):
    image, other, guide = (rng.random((1, 20, 21, channels)) for channels in (5, 5, guides))

    def sums(values, guide, read, write, *copy):
        orders = {"normalize": False, "read_order": read, "write_order": write}
        output = filtered(filter_call(values, 3, 0.3, guide, **orders), on_gpu, strategy, *copy)
        return output.reshape(20, 21, -1, values.shape[3])

    exact = sums(image, guide, read, write)
    np.testing.assert_allclose(
        np.einsum("yxc,yxtc->t", other[0], exact),
        np.einsum("yxc,yxtc->t", image[0], sums(other, guide, write, read)),
    )
    for copy in COPIES[on_gpu]:
        single = sums(np.float32(image), np.float32(guide), read, write, copy)
        np.testing.assert_allclose(single, exact, atol=2e-5 * np.abs(exact).max())
    step = 1e-7 * rng.normal(size=(1, 20, 21, 1))
    moved = step * (np.arange(guides) == guides - 1)
    change = sums(image, guide + moved, read, write) - sums(image, guide - moved, read, write)
    slope = step[0, ..., None] * sums(image, guide, read + 1, write)
    slope += sums(step * image, guide, read, write + 1)
    np.testing.assert_allclose(change / 2, slope[:, :, -(guides ** (read + write)) :], atol=1e-12)


@pytest.mark.parametrize(
    ("strategy", "channels", "guides"),
    [
        ("window", 1, 0),
        ("grid", 1, 0),
        ("grid", 3, 1),
        ("window", 3, 1),
        ("spiral", 3, 0),
        ("spiral", 2, 3),
    ],
)
def test_a_hole_stays_in_its_pixel(on_gpu, rng, strategy, channels, guides):
    image = draw_image(rng, (1, 12, 12, channels), np.float32)
    guide = draw_image(rng, (1, 12, 12, guides), np.float32) if guides else image
    holes = rng.random((1, 12, 12)) < 0.2
    expected = reference.bilateral_filter(image, 3, 0.2, np.where(holes[..., None], 1e3, guide))
    for i, at in enumerate(np.argwhere(holes)):
        (image, guide)[i % 2][(*at, -1)] = [np.nan, np.inf, -np.inf][i % 3]
    call = filter_call(image, 3, 0.2, guide if guides else None)
    for copy in COPIES[on_gpu]:
        output = filtered(call, on_gpu, strategy, copy, small_parts=True)
        assert np.isnan(output[holes]).all()
        assert reference.psnr(output[~holes], expected[~holes]) > 40


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["float32", "float64"])
@pytest.mark.parametrize(("offset", "far"), [(0, -9999), (0, -3.4e38), (0, 1e30), (1e5, 0)])
def test_far_guides_cost_the_grid_nothing(on_gpu, rng, dtype, offset, far):
    image = draw_image(rng, (1, 100, 100, 1), dtype)
    guide = image + dtype(offset)
    guide[0, 49:52, 49:52] = far
    outcome = harness.run(filter_call(image, 16, 0.1, guide), on_gpu)
    assert outcome.strategies == {"bilateral.filter.grid"}
    expected = reference.bilateral_filter(image, 16, 0.1, guide, every=10)
    assert reference.psnr(outcome.outputs["output"][:, ::10, ::10], expected) > 40


def test_an_image_of_holes(on_gpu):
    holes = np.full((1, 40, 40, 1), np.nan, np.float32)
    assert np.isnan(filtered(filter_call(holes, 8, 0.1), on_gpu, "grid")).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32], ids=["uint8", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("sigmas", [(1, 1e-9), (8, 1e-12), (1e9, 1e-9), (8, 1e-300)])
def test_a_tiny_sigma_range_returns_the_image(on_gpu, rng, dtype, channels, sigmas):
    image = draw_image(rng, (1, 60, 70, channels), dtype)
    outcome = harness.run(filter_call(image, *sigmas), on_gpu)
    np.testing.assert_allclose(outcome.outputs["output"], image, 1e-6)
    assert sigmas[0] == 1 or "bilateral.filter.spiral" in outcome.strategies


def test_what_would_not_end_is_refused(on_gpu, rng):
    image, guide = rng.random((2, 1, 600, 600, 1), np.float32)
    with pytest.raises(RuntimeError, match="sigma_range is 1e-09"):
        harness.run(filter_call(image, 1e9, 1e-9, guide), on_gpu)
