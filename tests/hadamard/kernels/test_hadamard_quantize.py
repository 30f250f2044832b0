"""Every strategy of rotated quantisation, against the reference's bytes."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import harness
from hadamard import reference_quantization as reference
from hadamard.inputs import hard_groups, small_integers
from harness import Call
from harness.plans import check_every_plan
from tolerance import assert_within

DTYPES = [np.float16, ml_dtypes.bfloat16, np.float32]
every_format = pytest.mark.parametrize("format", reference.FORMATS)


def check_plans(on_gpu, x, format, block_size=0, group_size=0, signs=None):
    """Runs all three ops. Returns the strategies that they took."""
    codes, scales = reference.quantize(x, format, block_size, group_size, signs)
    restored = reference.dequantized(codes, scales, format, block_size, signs)
    signed = {} if signs is None else {"signs": signs}
    types = {"Ty": x.dtype, "Tcodes": codes.dtype, "Tscales": scales.dtype}
    options = {"format": format, "block_size": block_size, "group_size": group_size, **types}

    def check(outputs):
        if "y" in outputs:
            return assert_within(outputs["y"], *restored)
        assert outputs["scales"].tobytes() == scales.tobytes()
        np.testing.assert_array_equal(outputs["codes"], codes)

    calls = [
        Call("FastopsHadamardQuantize", {"x": x, **signed}, options),
        Call("FastopsHadamardFakeQuantize", {"x": x, **signed}, options),
        Call("FastopsHadamardDequantize", {"codes": codes, "scales": scales, **signed}, options),
    ]
    choices = [check_every_plan(call, on_gpu, check, every_combination=False) for call in calls]
    return {choice.taken for choice in set().union(*choices)}


def check_integers(on_gpu, shape, format, dtype, signed, **options):
    x, signs = small_integers(shape)
    return check_plans(
        on_gpu, x.astype(dtype), format, signs=signs.astype(dtype) if signed else None, **options
    )


def test_every_strategy(on_gpu):
    taken = check_integers(on_gpu, (3, 64), "int8", np.float32, False)
    assert {"hadamard.quantize.fused", "hadamard.quantize.in_steps"} <= taken


@every_format
@pytest.mark.parametrize("bits", range(1, 17))
def test_powers_of_two(on_gpu, format, bits):
    turn = bits + reference.FORMATS.index(format)
    check_integers(on_gpu, ((5000 >> bits) + 1, 2**bits), format, DTYPES[turn % 3], turn % 2)


@pytest.mark.parametrize(
    ("shape", "block_size", "group_size"),
    [
        ((9, 576), 0, 0),
        ((9, 576), 0, 576),
        ((50, 96), 4, 96),
        ((3, 2, 1024), 128, 512),
        ((3, 2048), 0, 16),
        ((2, 4096), 32, 2048),
        ((3, 5120), 0, 160),
        ((2, 11008), 0, 11008),
        ((2, 18944), 0, 18944),
        ((1, 40960), 0, 40960),
        ((7, 768), 768, 0),
        ((2, 12 << 11), 12 << 11, 64),
        ((1, 2**16), 2**16, 128),
        ((700, 6), 1, 3),
        ((500, 10), 0, 0),
    ],
)
def test_blocks_and_groups(on_gpu, shape, block_size, group_size):
    for turn, format in enumerate(reference.FORMATS, shape[0]):
        options = {"block_size": block_size, "group_size": group_size}
        check_integers(on_gpu, shape, format, DTYPES[turn % 3], turn % 2, **options)


def test_an_odd_length(on_gpu):
    check_integers(on_gpu, (3, 7), "int8", np.float16, True)


@every_format
@pytest.mark.parametrize("group_size", [8, 64])
def test_ties_and_hard_numbers(on_gpu, format, group_size):
    check_plans(on_gpu, hard_groups(group_size), format, 1, group_size)


@every_format
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_only_its_block(on_gpu, format, junk):
    x = small_integers((2, 192))[0].astype(np.float32)
    x[1, 70] = junk
    check_plans(on_gpu, x, format)


@pytest.mark.parametrize("format", ["int4", "mxfp4"])
def test_every_code_decodes(on_gpu, format):
    codes = np.arange(256, dtype=np.uint8).reshape(4, 64)
    scales = np.array([[3], [127], [200], [255]], np.uint8 if format == "mxfp4" else np.float32)
    options = {"format": format, "block_size": 1, "Ty": np.dtype(np.float32)}
    call = Call("FastopsHadamardDequantize", {"codes": codes, "scales": scales}, options)
    wanted = reference.decode(codes, scales, format)
    check_every_plan(call, on_gpu, lambda out: np.testing.assert_array_equal(out["y"], wanted))


@pytest.mark.parametrize("for_gpu", [False, True], ids=["cpu", "gpu"])
def test_scratch_is_within_64_mb(for_gpu):
    for length, group_size in itertools.product([10, 4096, 2**15, 2**20], [0, 1]):
        x = np.empty((2**26 // length, length), np.float16)  # never touched
        options = {"group_size": group_size, "block_size": length & -length}
        call = Call("FastopsHadamardFakeQuantize", {"x": x}, options)
        assert harness.plan(call, for_gpu).scratch_bytes <= 64e6
