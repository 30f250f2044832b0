"""Every strategy of the Hadamard kernels, against the reference."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import harness
from hadamard import reference
from hadamard.inputs import HARD_NUMBERS, small_integers, spikes
from harness import FLOATS, Call
from harness.plans import assert_every_strategy_ran, check_every_plan
from tolerance import assert_within

every_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)
OTHER_SIZES = [
    12,
    20,
    24,
    36,
    44,
    48,
    80,
    96,
    172,
    192,
    252,
    384,
    576,
    640,
    768,
    1600,
    3584,
    5120,
    10944,
]
OTHER_SIZES += [11008, 14336, 18944, 24576, 29568]


def call_of(x, signs=None, scale=1.0, base=None, **attributes):
    text = "" if base is None else "".join(np.where(np.ravel(base) > 0, "+", "-"))
    inputs = {"x": x} if signs is None else {"x": x, "signs": signs}
    return Call("FastopsHadamard", inputs, attributes | {"scale": repr(scale), "base": text})


def check_plans(on_gpu, x, roundings=None, **options):
    wanted, magnitude, usual = reference.expected(x, **options)

    def check(outputs):
        assert_within(outputs["y"], wanted, magnitude, usual if roundings is None else roundings)

    return check_every_plan(call_of(x, **options), on_gpu, check)


def check_noise(on_gpu, shape, dtype, signed=False, **options):
    rng = np.random.default_rng(4)
    signs = rng.normal(size=shape[options.get("axis", -1)]).astype(dtype) if signed else None
    x = rng.normal(size=shape).astype(dtype)
    return check_plans(on_gpu, x, signs=signs, scale=0.3, normalize=True, **options)


def test_every_strategy(on_gpu):
    choices = check_noise(on_gpu, (9, 768 if on_gpu else 24), np.float32)
    if on_gpu:  # tensor cores take a GPU and a build for compute capability 8.0
        assert {c.taken for c in choices} == set().union(*(c.possible for c in choices))
    else:
        assert_every_strategy_ran(choices)


@every_dtype
@pytest.mark.parametrize("bits", range(17))
def test_powers_of_two(on_gpu, dtype, bits):
    check_noise(on_gpu, ((5000 >> bits) + 1, 2**bits), dtype)


@every_dtype
@pytest.mark.parametrize("n", OTHER_SIZES)
def test_other_sizes(on_gpu, dtype, n):
    check_noise(on_gpu, (5000 // n + 1, n), dtype, transpose=dtype in FLOATS[::2])


@pytest.mark.parametrize("signs", ["none", "before", "after"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 1), {}),
        ((7, 2), {}),
        ((70, 128), {}),
        ((5, 8192), {}),
        ((1, 32768), {}),
        ((9, 768), {}),
        ((4, 30), {"block_size": 2}),
        ((40, 120), {"block_size": 24}),
        ((1, 24576), {"block_size": 8192}),
        ((301, 12), {}),
        ((155, 20, 2), {"axis": 1}),
        ((7, 1032), {"block_size": 344}),
        ((29, 68, 2), {"axis": 1}),
        ((5, 64, 3), {"axis": 1}),
        ((3, 256, 35), {"axis": 1}),
        ((3, 48, 4), {"axis": -2}),
        ((2048, 20), {"axis": 0}),
        ((3, 160, 37), {"axis": 1}),
        ((344, 40), {"axis": 0}),
        ((3, 96, 7), {"axis": 1, "block_size": 32}),
    ],
)
def test_axes_blocks_and_signs(on_gpu, shape, options, signs):
    for dtype in [np.float32, FLOATS[{"none": 0, "before": 1, "after": 3}[signs]]]:
        check_noise(on_gpu, shape, dtype, signs != "none", transpose=signs == "after", **options)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=["float16", "bfloat16"])
@pytest.mark.parametrize(("n", "blocks"), [(192, 3), (640, 1), (3584, 2), (10944, 1)])
def test_16_bit_data_under_signs(on_gpu, dtype, n, blocks):
    """A GPU applies signs of ±1 to the stored bits, and must notice any other."""
    x, signs = (array.astype(dtype) for array in small_integers((5, n * blocks)))
    for last, transpose in [(1, False), (0.7, False), (0.7, True)]:
        signs[-1] = last
        check_plans(on_gpu, x, signs=signs, block_size=n, transpose=transpose, normalize=True)


def test_one_long_16_bit_row_keeps_to_the_scratch_bound_of_a_gpu():
    """The last two take several passes only where shared memory is small."""
    for shape in [(2**25,), (12 << 21,), (172 << 17,), (1024, 2**15), (640, 2**16)]:
        x = np.empty(shape, np.float16)  # never touched
        assert harness.plan(call_of(x, axis=0), gpu=True).scratch_bytes <= 2 * x.nbytes


@pytest.mark.parametrize("shape", [(1, 2**16), (1, 12 << 13), (1, 640, 64)])
def test_one_16_bit_row_of_several_passes(on_gpu, shape):
    for transpose in (False, True):
        check_noise(on_gpu, shape, np.float16, True, axis=1, transpose=transpose)


@pytest.mark.parametrize("factor", [1, 32])
@pytest.mark.parametrize(
    "base",
    [[[-1]], [[1, 1], [-1, 1]], reference.construct(12)[::-1], reference.construct(444)],
    ids=len,
)
def test_own_base(on_gpu, base, factor):
    for transpose in (False, True):
        check_noise(on_gpu, (2, len(base) * factor), np.float32, base=base, transpose=transpose)


def test_sizes_up_to_two(on_gpu):
    rng = np.random.default_rng(0)
    flags = [False, True]
    for *shape, block_size, signed, transpose in itertools.product(*[range(3)] * 4, flags, flags):
        if block_size and shape[1] % block_size:
            continue
        dtype = FLOATS[rng.integers(4)]
        x, signs = rng.normal(size=shape).astype(dtype), rng.normal(size=shape[1]).astype(dtype)
        options = {"axis": 1, "block_size": block_size, "transpose": transpose}
        options["signs"] = signs if signed else None
        y = harness.run(call_of(x, **options), on_gpu).outputs["y"]
        assert_within(y, *(reference.expected(x, **options) if x.size else [x]))


# On either side of a vector, a tensor core's run and rows, a warp's share, and one pass.
THRESHOLDS = [8, 16, 12 * 16, 12 * 32, 20 * 32, 1024, 2048, 4096, 8192, 172 * 32]


@pytest.mark.parametrize("n", THRESHOLDS)
def test_hard_numbers(on_gpu, n):
    order = len(reference.base_for(n))
    for dtype, (kind, draw) in itertools.product([np.float16, np.float32], HARD_NUMBERS.items()):
        # Terms of one sign make each partial sum of the product as large as it can be.
        roundings = 16 + np.log2(n) + order if kind == "large_mean" else None
        check_plans(on_gpu, draw(n, ml_dtypes.finfo(dtype)).astype(dtype), roundings)


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@every_dtype
@pytest.mark.parametrize("n", [16, 12, 12 * 32, 20 * 32, 8192])
def test_a_single_value_keeps_every_bit(on_gpu, dtype, n):
    x = spikes(n, ml_dtypes.finfo(dtype)).astype(dtype)
    wanted = reference.expected(x)[0]

    def check(outputs):
        np.testing.assert_array_equal(outputs["y"].astype(np.float64), wanted)

    check_every_plan(call_of(x), on_gpu, check)
