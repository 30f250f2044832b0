"""The kernels of segment_matmul and of its gradient, on both sides of every tile's edge."""

import numpy as np
import pytest

import harness
from graph import reference_neighbours as reference
from harness import FLOATS, Call, Steering
from tolerance import assert_within

SHAPES = [(1, 1), (3, 5), (64, 64), (40, 136), (129, 17), (200, 264), (0, 4), (4, 0)]


def grouping(index, segments, is_sorted):
    keys = np.where(index < 0, -1 if is_sorted else segments, index)
    order = np.argsort(keys, kind="stable")
    return {
        "indices": index.astype(np.uint32),
        "order": order[: 0 if is_sorted else None].astype(np.uint32),
        "offsets": np.searchsorted(keys[order], np.arange(segments + 1)),
    }


def check(on_gpu, index, segments, shape, dtype, is_sorted=False, tensor_float=False):
    rng = np.random.default_rng(0)
    sizes = [(len(index), shape[0]), (len(index), shape[1]), (segments + 1, *shape)]
    x, y, kernels = (rng.normal(size=size).astype(dtype) for size in sizes)
    x[index < 0] = y[index < 0] = np.nan
    calls = [
        ("Matmul", {"x": x, "kernels": kernels}, {}, ()),
        ("Outer", {"x": x, "y": y}, {"num_segments": segments + 1}, (segments + 1,)),
    ]
    for op, factors, attributes, count in calls:
        function, wide = getattr(reference, f"segment_{op.lower()}"), factors.values()
        wide = [factor.astype(np.float64) for factor in wide]
        expected, magnitude = (function(*f, index, *count) for f in (wide, map(np.abs, wide)))
        inputs = factors | grouping(index, segments, is_sorted)
        call = Call(f"FastopsSegment{op}", inputs, attributes | {"tensor_float": tensor_float})
        for steering in (Steering(threads=1), Steering(small_parts=True, threads=3)):
            for outcome in harness.run_every_plan(call, on_gpu, steering):
                roundings = 2**14 if tensor_float and on_gpu else 64
                assert_within(outcome.outputs["output"], expected, magnitude, roundings)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes(on_gpu, shape, dtype):
    index = np.repeat(np.arange(-1, 7), [130, 1, 0, 128, 193, 600, 5, 0])
    check(on_gpu, np.random.default_rng(1).permutation(index), 7, shape, dtype)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sorted_rows_in_tensor_float(on_gpu, shape):
    index = np.repeat(np.arange(-1, 3), [3, 256, 0, 129])
    check(on_gpu, index, 3, shape, np.float32, is_sorted=True, tensor_float=True)


@pytest.mark.parametrize(("rows", "segments"), [(0, 0), (0, 3), (5, 0), (300, 400), (9000, 2)])
def test_counts(on_gpu, rows, segments):
    index = np.random.default_rng(2).integers(-1, segments, rows)
    check(on_gpu, index, segments, (8, 3), np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_forged_groupings_stay_inside_the_buffers(on_gpu, dtype):
    rng, x = np.random.default_rng(3), np.ones((2000, 8), dtype)
    for offsets in (rng.integers(-500, 2500, 9), rng.integers(-(2**62), 2**62, 9)):
        order = rng.integers(0, 4000, 2000, np.uint32)
        forged = {"indices": order, "order": order, "offsets": offsets}
        kernels = np.ones((8, 8, 8), dtype)
        call = Call("FastopsSegmentMatmul", {"x": x, "kernels": kernels} | forged)
        output = harness.run(call, on_gpu).outputs["output"]
        assert np.isin(output[~np.isnan(output)], [0, 8]).all()
        call = Call("FastopsSegmentOuter", {"x": x, "y": x} | forged, {"num_segments": 8})
        assert harness.run(call, on_gpu).outputs["output"].shape == kernels.shape
