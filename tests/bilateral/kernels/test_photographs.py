"""Every strategy of the kernels on whole images, against the reference."""

import itertools

import numpy as np
import pytest

from bilateral import reference_photographs as reference
from bilateral.kernels.test_slicing import matching
from harness import FLOATS, Call
from harness.plans import assert_every_strategy_ran, check_every_plan
from tolerance import assert_within

IMAGE_TYPES = [*FLOATS, np.uint8, np.uint16]
each_type = pytest.mark.parametrize("dtype", IMAGE_TYPES, ids=lambda dtype: dtype.__name__)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def unit_type(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def draw_image(rng, shape, dtype):
    if np.dtype(dtype).kind == "u":
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.uniform(-0.1, 1.1, shape).astype(dtype)


def draw_grid(rng, shape, dtype):
    return (np.eye(3, 4).ravel() + rng.normal(0, 0.2, (*shape, 12))).astype(unit_type(dtype))


def image_matching(expected, magnitude, roundings):
    def check(outputs):
        if (output := outputs["output"]).dtype.kind != "u":
            return assert_within(output, expected, magnitude, roundings)
        full = np.iinfo(output.dtype).max
        error = np.abs(output - np.clip(np.nan_to_num(expected), 0, 1) * full)
        assert (error <= 0.5 + full * roundings * 2.0**-24 * np.nan_to_num(magnitude)).all()

    return check


def check_apply_grid(on_gpu, inputs, **attributes):
    unchecked = attributes | {"validate": False}
    check = image_matching(*reference.apply_grid(**inputs, **attributes))
    choices = check_every_plan(Call("FastopsApplyGrid", inputs, unchecked), on_gpu, check)
    if (image := inputs["image"]).dtype in (np.float32, np.float64):
        inputs = inputs | {"backprop": np.cos(50 * image)}
        check = matching(reference.apply_grid_gradients(**inputs, **attributes))
        check_every_plan(Call("FastopsApplyGridGrad", inputs, unchecked), on_gpu, check)
    return choices


@each_type
@pytest.mark.parametrize("variant", ["own", "shared", "bank", "coords"])
def test_apply_grid(on_gpu, rng, dtype, variant):
    grids = {"shared": 1, "bank": 5}.get(variant, 4)
    inputs = {"image": draw_image(rng, (4, 9, 43, 3), dtype)}
    inputs["grid"] = draw_grid(rng, (grids, 2, 3, 9), dtype)
    if variant == "bank":
        inputs["grid_index"] = np.array([3, 5, 0, 3])
    if variant == "coords":
        inputs["coords"] = draw_image(rng, (4, 9, 43, 2), unit_type(dtype))
    check_apply_grid(on_gpu, inputs, align_corners=variant in ("shared", "coords"))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32], ids=["uint8", "float32"])
@pytest.mark.parametrize(
    ("pixels", "nodes"),
    [
        ((1, 2, 1301), (2, 16, 8)),
        ((1, 70, 3), (3, 1, 1)),
        ((50, 1, 1), (2, 2, 2)),
        ((1, 4, 33), (1, 2, 40)),
        ((0, 4, 4), (2, 2, 2)),
        ((2, 0, 4), (2, 2, 2)),
    ],
)
def test_apply_grid_on_awkward_shapes(on_gpu, rng, dtype, pixels, nodes):
    image = draw_image(rng, (*pixels, 3), dtype)
    check_apply_grid(on_gpu, {"image": image, "grid": draw_grid(rng, (1, *nodes), dtype)})


@each_type
@pytest.mark.parametrize(("units", "knots"), [(3, 17), (2, 1), (16, None), (64, None), (64, 4)])
def test_hdrnet(on_gpu, rng, dtype, units, knots):
    shapes = {"kernel": (3, units), "bias": units, "output_kernel": (units, 1), "output_bias": 1}
    weights = {name: rng.uniform(-0.3, 0.7, shape) for name, shape in shapes.items()}
    weights["output_kernel"] *= 3 / units
    if knots:
        weights["knots"] = np.sort(rng.random((units, knots)))
    weights = {name: array.astype(unit_type(dtype)) for name, array in weights.items()}
    inputs = {"image": draw_image(rng, (2, 7, 75, 3), dtype)}
    inputs["grid"] = draw_grid(rng, (2, 2, 3, 8), dtype)
    guide = reference.hdrnet_guide(reference.unit(inputs["image"]), **weights)
    check = image_matching(*reference.apply_grid(**inputs, guide=guide))
    check_every_plan(Call("FastopsApplyHdrnet", inputs | weights), on_gpu, check)


@each_type
@pytest.mark.parametrize("tetrahedral", [False, True])
def test_apply_lut(on_gpu, rng, dtype, tetrahedral):
    expected = reference.apply_tetrahedral_lut if tetrahedral else reference.apply_lut
    choices = set()
    for pixels, table in [
        ((2, 9, 131), (5, 4, 7)),
        ((3, 5, 7), (3, 2, 3, 2)),
        ((2, 1, 1), (1, 1, 33, 1)),
        ((2, 0, 3), (2, 2, 2)),
    ]:
        inputs = {"image": draw_image(rng, (*pixels, 3), dtype)}
        inputs["table"] = draw_image(rng, (*table, 3), unit_type(dtype))
        check = image_matching(*expected(**inputs))
        call = Call("FastopsApplyLut", inputs, {"tetrahedral": tetrahedral})
        choices |= check_every_plan(call, on_gpu, check)
    assert_every_strategy_ran(choices)


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)
def test_total_variation(on_gpu, rng, dtype):
    tiny = itertools.product(range(3), *[(1, 2)] * 3, (0, 1, 4))
    for shape in [(3, 5, 4, 8, 12), (2, 3, 4, 5, 3, 3), (1, 2, 2, 3, 700), *tiny]:
        grids = rng.normal(3, 1, shape).astype(dtype)
        check = matching({"output": (reference.total_variation(grids), None, 32)})
        check_every_plan(Call("FastopsTotalVariation", {"grids": grids}), on_gpu, check)
        slopes, magnitude, roundings = reference.total_variation_gradient(grids)
        call = Call(
            "FastopsTotalVariationGrad", {"grids": grids, "backprop": np.array([-2], dtype)}
        )
        check_every_plan(call, on_gpu, matching({"output": (-2 * slopes, magnitude, roundings)}))
