"""Hard numbers, at widths on both sides of each threshold, under every plan."""

import itertools

import numpy as np
import pytest

from scatter.kernels import calls

inf, nan = np.inf, np.nan
LOWEST = float(np.finfo(np.float32).min)
STEPS = np.linspace(0, 1, 8000)
# Each list is a segment.
HARD = {
    "sum": [48.85 + STEPS / 100, [0.1] * 5000, [1e-30] * 3, [1e37, 1e37], [inf, 1], [inf, -inf]],
    "mean": [1e4 + np.sin(99 * STEPS), [1e-36] * 7, [-inf, 3], [nan, 1]],
    "prod": [
        [1e30, 1e30, 0],
        [1e30] * 12 + [1e-30] * 12,
        [1e-30] * 12 + [1e30] * 12,
        [1e30] * 12 + [0, 0],
        1 + np.sin(99 * STEPS) / 1000,
        [1e30, -1e30],
        [1e-30, 1e-30],
        [inf, 0],
        [-inf, 2],
    ],
    "std": [
        48.85 + STEPS / 100,
        [0, 1e20],
        [0, 1e-25],
        [1e6] * 100,
        [1e6, *STEPS],
        [inf, 1],
        [nan],
    ],
    "logsumexp": [
        STEPS,
        -80 * STEPS,
        [1e30, 1e30],
        [-inf, -inf],
        [inf, inf, 0],
        [nan, 1],
        [-1e4, -1e4],
    ],
    "max": [[-inf], [LOWEST, -inf], [5, nan, 1, nan], [-0.0, 0.0], [1] * 999, [inf, inf]],
    "min": [[inf], [-LOWEST, inf], [5, nan, 1, nan], [0.0, -0.0], [1] * 999, -STEPS],
    "softmax": [
        [LOWEST, -inf],
        [-LOWEST, LOWEST],
        STEPS,
        80 * STEPS,
        [1e30, 1e30],
        [-inf, -inf],
        [nan, 1],
        [inf, 0],
    ],
}
# Atomics and scalar tables end at 8, a GPU's vectors need a multiple of 4, and a CPU's block ends
# at 256.
each_width = pytest.mark.parametrize("width", [1, 7, 8, 9, 260])


def segments_of(lists, width, dtype):
    """Rows that hold the lists in their first and last columns, and their index."""
    lists = [values[:300] if width > 9 else values for values in lists]
    index = np.repeat(np.arange(len(lists)), [len(values) for values in lists])
    column = np.concatenate([np.array(values, dtype) for values in lists])
    src = np.ones((len(index), width), dtype)
    src[:, 0] = src[:, -1] = column
    return src, index, 0, len(lists)


@each_width
@pytest.mark.parametrize("reduce", HARD)
def test_float32(on_gpu, reduce, width):
    problem = segments_of(HARD[reduce], width, np.float32)
    if reduce == "softmax":
        for log, grouped in itertools.product([False, True], repeat=2):
            calls.softmax_by_every_plan(on_gpu, *problem, log, grouped)
    else:
        calls.reduce_by_every_plan(on_gpu, *problem, reduce)


@pytest.mark.parametrize("width", [7, 8])
@pytest.mark.parametrize(
    ("reduce", "lists"),
    [
        ("prod", [[1e300, 1e300, 0], [1e300, 1e300, 1e-300, 1e-300], [1e-300, 1e-300, 1e300]]),
        ("mean", [[1e308, 1e308], [-1e308] * 300, [1e-300] * 7, [inf, 1]]),
        ("std", [1e9 + STEPS / 100, [0, 1e150], [0, 1e-150]]),
        ("logsumexp", [STEPS, [1e300, 1e300], [-700, 0]]),
    ],
    ids=["prod", "mean", "std", "logsumexp"],
)
def test_float64(on_gpu, reduce, lists, width):
    calls.reduce_by_every_plan(on_gpu, *segments_of(lists, width, np.float64), reduce)


@pytest.mark.parametrize("width", [7, 8])
@pytest.mark.parametrize("reduce", ["mean", "min", "max"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(on_gpu, dtype, reduce, width):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    lists = [[high // 5] * 6, [high] * 300, [low] * 300, [low, high], [low, low, 1], [-1, -2], [0]]
    calls.reduce_by_every_plan(on_gpu, *segments_of(lists, width, dtype), reduce)
