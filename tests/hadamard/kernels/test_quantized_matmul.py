"""Every strategy of the product with packed weights, against float64."""

import ml_dtypes
import numpy as np
import pytest

import harness
from hadamard import reference_quantization as reference
from harness import Call
from harness.plans import check_every_plan

DTYPES = [ml_dtypes.bfloat16, np.float16, np.float32]
every_format = pytest.mark.parametrize("format", reference.FORMATS)


def drawn_call(format, dtype, rows, units, length, group, block, signed=True):
    rng = np.random.default_rng(rows + units)
    inputs = {"x": rng.normal(size=(rows, length)).astype(dtype)}
    inputs["codes"], inputs["scales"] = reference.any_bytes(format, units, length, group)
    if signed:
        inputs["signs"] = rng.uniform(-2, 2, length).astype(np.float32)
    return Call("FastopsQuantizedMatmul", inputs, {"format": format, "block_size": block})


def check_plans(on_gpu, call):
    expected = reference.product(**call.inputs, **call.attributes)
    choices = check_every_plan(
        call, on_gpu, lambda out: reference.assert_product(out["y"], *expected), None, False
    )
    return {choice.taken.rsplit(".", 1)[1] for choice in choices if ".matmul." in choice.taken}


def test_every_strategy(on_gpu):
    taken = check_plans(on_gpu, drawn_call("int4", np.float32, 2, 40, 256, 32, 0))
    on_cpu = {"for_each_row", "for_each_tile", "by_vectors", "one_by_one"}
    assert taken >= (
        {"plain", "by_transform", "rotated_in_each_block", "rotated_once"} if on_gpu else on_cpu
    )


@every_format
@pytest.mark.parametrize("rows", [1, 3, 8, 13, 27, 64, 150])
def test_rows(on_gpu, format, rows):
    for turn, dtype in enumerate(DTYPES):
        check_plans(
            on_gpu,
            drawn_call(format, dtype, rows, 137 - turn, 1152, (128, 32, 96)[(turn + rows) % 3], 0),
        )


@every_format
@pytest.mark.parametrize(
    ("units", "length", "group", "block"),
    [
        (1, 2, 2, 0),
        (5, 6, 3, 1),
        (70, 8, 8, 0),
        (33, 32, 32, 0),
        (9, 48, 16, 48),
        (64, 120, 24, 0),
        (300, 576, 576, 576),
        (7000, 64, 32, 0),
        (35, 4096, 128, 0),
        (3, 14336, 128, 0),
        (6, 16384, 32, 0),
        (2, 65536, 256, 65536),
    ],
)
def test_sizes(on_gpu, format, units, length, group, block):
    turn = units + reference.FORMATS.index(format)
    for rows in (1, 11):
        call = drawn_call(format, DTYPES[turn % 3], rows, units, length, group, block, turn % 2)
        check_plans(on_gpu, call)


@every_format
def test_what_is_not_finite_spoils_only_its_row_or_unit(on_gpu, format):
    call = drawn_call(format, np.float32, 5, 37, 96, 32, 0)
    call.inputs["x"][2, 95] = np.nan
    call.inputs["scales"][[4, 36], [0, 2]] = 255 if format == "mxfp4" else np.nan
    check_plans(on_gpu, call)


def test_rows_of_no_values_give_zeros(on_gpu):
    empty = {"x": np.float32, "codes": np.int8, "scales": np.float32}
    call = Call("FastopsQuantizedMatmul", {n: np.empty((3, 0), t) for n, t in empty.items()})
    np.testing.assert_array_equal(harness.run(call, on_gpu).outputs["y"], np.zeros((3, 3)))


@pytest.mark.parametrize("for_gpu", [False, True], ids=["cpu", "gpu"])
@pytest.mark.parametrize(("rows", "length", "block"), [(10**6, 32, 0), (5000, 14336, 14336)])
def test_scratch_is_within_64_mb(for_gpu, rows, length, block):
    shapes = {"x": (rows, length), "codes": (64, length), "scales": (64, 1)}
    types = {"x": np.float32, "codes": np.int8, "scales": np.float32}
    inputs = {name: np.empty(shape, types[name]) for name, shape in shapes.items()}  # never touched
    call = Call("FastopsQuantizedMatmul", inputs, {"block_size": block})
    assert harness.plan(call, for_gpu).scratch_bytes <= 64e6
