"""Every strategy of the bilateral kernels, against the reference."""

import itertools

import numpy as np
import pytest

import harness
from bilateral import reference
from bilateral.inputs import HARD_NUMBERS, Scene
from harness import FLOATS, Call, Steering
from harness.plans import assert_every_strategy_ran, check_every_plan
from tolerance import assert_within

SCENES = {
    "small": Scene((2, 8, 5), (6, 3, 7)),
    "rgb": Scene((2, 35, 71), (4, 5, 8)),
    "long rows": Scene((1, 3, 1301), (2, 16, 8)),
    "tall cells": Scene((1, 300, 13), (2, 2, 19)),
    "very deep": Scene((1, 15, 20), (2, 2, 100), 1, 1),
    "one node": Scene((3, 17, 47), (1, 1, 1), 6, 2, False),
    "one pixel": Scene((5, 1, 1), (3, 2, 4)),
    "one row": Scene((1, 1, 200), (3, 2, 4), 4, 1),
    "finer grid": Scene((1, 6, 7), (20, 25, 3), 3, 9),
    "offset alone": Scene((1, 20, 21), (2, 2, 2), 0, 5),
    "no output": Scene((2, 20, 20), (2, 2, 2), 3, 0),
    "slice 12": Scene((2, 25, 77), (5, 4, 8), None, 12),
    "slice 5": Scene((1, 37, 41), (3, 2, 6), None, 5),
    "slice 300": Scene((1, 5, 30), (2, 2, 2), None, 300),
    "slice 0": Scene((2, 20, 20), (2, 2, 2), None, 0),
}


def calls(data, with_splat=False, **attributes):
    """The slice and its gradient, each with the outputs that it must give."""
    op = "FastopsBilateralSlice" + "Apply" * ("input" in data)
    inputs = {name: array for name, array in data.items() if name != "backprop"}
    unchecked = attributes | {"validate": False}
    yield Call(op, inputs, unchecked), reference.forward(**data, **attributes)
    yield Call(f"{op}Grad", data, unchecked), reference.gradients(**data, **attributes)
    if with_splat:
        nodes, align = data["grid"].shape[1:4], {"align_corners": attributes["align_corners"]}
        sizes = dict(zip(["grid_height", "grid_width", "grid_depth"], nodes, strict=True))
        inputs = {"values": data["backprop"]} | {
            n: data[n] for n in data.keys() & {"guide", "coords"}
        }
        expected = reference.splat(**inputs, nodes=nodes, **align)
        yield Call("FastopsBilateralSplat", inputs, sizes | align), expected


def matching(expected):
    def check(outputs):
        assert outputs.keys() == expected.keys()
        for name, output in outputs.items():
            assert_within(output, *expected[name])

    return check


def check_plans(data, on_gpu, **options):
    pairs = calls(data, **options)
    return set().union(*(check_every_plan(call, on_gpu, matching(e)) for call, e in pairs))


def check_usual_plan(data, on_gpu, **options):
    for call, expected in calls(data, **options):
        matching(expected)(harness.run(call, on_gpu).outputs)


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)
def test_every_strategy_in_every_dtype(on_gpu, dtype):
    choices = check_plans(Scene((2, 19, 37), (3, 3, 9)).draw(dtype), on_gpu)
    plain = Scene((3, 21, 23), (4, 2, 3), None, 4).draw(dtype)
    choices |= check_plans(plain, on_gpu, with_splat=True, align_corners=False)
    # `rgb_lanes` takes only float32 arithmetic, on a CPU with AVX2.
    rare = {"bilateral.cpu.rgb_lanes"}
    if np.dtype(dtype).itemsize == 2:  # these compute in the tensors themselves
        rare |= {"bilateral.cpu.rows", "bilateral.cuda.atomics"}
    assert_every_strategy_ran(
        [c._replace(options=c.options - (rare - c.possible)) for c in choices]
    )


@pytest.mark.parametrize("variant", ["centres", "corners", "coords", "bank"])
@pytest.mark.parametrize("name", SCENES)
def test_awkward_shapes(on_gpu, name, variant):
    scene, number = SCENES[name], list(SCENES).index(name)
    dtype = FLOATS[(number + len(variant)) % 4]
    data = scene.draw(dtype, variant == "coords", 3 if variant == "bank" else None)
    if variant == "bank":
        data["grid_index"] = np.resize([2, 2**40, 2, -1, 0], scene.pixels[0])
    align = variant == "corners" or (variant != "centres" and number % 2 == 1)
    splats = scene.inputs is None and variant == "coords"
    check_plans(data, on_gpu, with_splat=splats, align_corners=align, has_offset=scene.has_offset)


@pytest.mark.parametrize("derivative", range(1, 8))
def test_slopes(on_gpu, derivative):
    data = Scene((2, 9, 11), (3, 4, 5), 2, 2).draw(np.float64, coords=derivative > 1)
    check_plans(data, on_gpu, derivative=derivative)


@pytest.mark.parametrize("bank", [False, True], ids=["batch", "bank"])
@pytest.mark.parametrize("coords", [False, True], ids=["lattice", "coords"])
def test_sizes_up_to_two(on_gpu, coords, bank):
    """Every image and matrix. The grid's own sizes and the attributes are drawn for each."""
    rng = np.random.default_rng(0)
    for *pixels, inputs, outputs in itertools.product(*[range(3)] * 3, [None, 0, 1, 2], range(3)):
        align, offset, *nodes = rng.integers(0, 2, 5).tolist()
        scene = Scene(pixels, [1 + n for n in nodes], inputs, outputs, offset or inputs == 0)
        data = scene.draw(FLOATS[rng.integers(4)], coords, rng.integers(3) if bank else None)
        options = {"align_corners": bool(align), "has_offset": scene.has_offset}
        check_usual_plan(data, on_gpu, with_splat=inputs is None and not bank, **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=["float16", "float32"])
@pytest.mark.parametrize("coords", [False, True], ids=["lattice", "coords"])
@pytest.mark.parametrize("kind", HARD_NUMBERS)
def test_hard_numbers_on_every_path(on_gpu, kind, coords, dtype):
    check_plans(Scene((2, 17, 35), (2, 3, 4)).harden(kind, dtype, coords), on_gpu)


@pytest.mark.parametrize("strategy", ["sorted", "sorted_sparse"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64], ids=["float16", "float64"])
def test_pixels_sorted_in_several_rounds(gpu, strategy, dtype):
    """Small parts take three rounds. These cut across the items, and the last has padding."""
    data = Scene((2, 250, 401), (2, 3, 2), 1, 1).draw(dtype, coords=True, bank=3)
    _, (call, expected) = calls(data)
    forced = frozenset([f"bilateral.cuda.{strategy}"])
    outcome = harness.run(call, True, steering=Steering(forced, small_parts=True))
    matching(expected)(outcome.outputs)
    assert forced <= outcome.strategies
    if strategy == "sorted":  # one round would take 16 bytes a pixel; the other's sums hide that
        assert outcome.scratch_bytes < 16 * data["guide"].size


# Pairs on either side of where a plan changes its mind.
THRESHOLDS = {
    "as many nodes as columns": [Scene((2, 4, width), (2, 8, 2)) for width in (7, 8)],
    "16 nodes a pixel": [Scene((2, 4, 4), (2, 4, depth)) for depth in (16, 17)],
    "a run": [Scene((2, 1, width), (2, 3, 4), 2, 2) for width in (512, 513)],
    "a warp of pixels in a cell": [Scene((2, height, 8), (1, 2, 8)) for height in (7, 8)],
    "a slab": [Scene((2, 9, 16), (1, 1, depth), None, 4) for depth in (8, 9)],
    "eight slabs": [Scene((2, 16, 16), (1, 1, depth), None, 1) for depth in (64, 65)],
    "a piece": [Scene((2, 1, width), (1, 1, 2), None, 1) for width in (1024, 1025)],
}


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_hard_numbers_at_thresholds(on_gpu, threshold):
    for scene, kind in itertools.product(THRESHOLDS[threshold], HARD_NUMBERS):
        check_usual_plan(scene.harden(kind, np.float32, threshold == "a piece"), on_gpu)


@pytest.mark.parametrize("coords", [False, True], ids=["lattice", "coords"])
@pytest.mark.parametrize(
    ("name", "value"), [("grid", np.inf), ("backprop", -np.inf), ("guide", np.nan)]
)
def test_what_is_not_finite_shows_and_stays_in_its_item(on_gpu, name, value, coords):
    data = Scene((2, 12, 20), (2, 2, 3)).draw(np.float32, coords)
    clean = list(calls(data))
    data[name][1] = value
    unaffected = {"grid": "grid_grad", "backprop": "output"}.get(name)
    for call, expected in clean:

        def check(outputs, expected=expected):
            for key, output in outputs.items():
                wanted, magnitude, roundings = expected[key]
                items = slice(None) if key == unaffected else slice(1)
                assert_within(output[items], wanted[items], magnitude[items], roundings)
                finite = np.isfinite(output[1])
                assert key == unaffected or not (finite.all() if "grid" in key else finite.any())

        check_every_plan(call, on_gpu, check)
