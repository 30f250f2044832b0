"""Scratch is no larger than the inputs and outputs together, or than 64 MB.

A GPU's sort of a large index cannot keep to that for narrow rows or edges, and has its own bound.
"""

import itertools

import numpy as np
import pytest

import harness

SORTED_ROW_BYTES, SORTED_KEY_BYTES = 17, 8


def untouched(shape, dtype):
    """An array that takes no memory. Planning reads only its shape."""
    return np.lib.stride_tricks.as_strided(
        np.empty(4, dtype),
        shape,
        [
            np.dtype(dtype).itemsize * np.prod(shape[at + 1 :], dtype=int)
            for at in range(len(shape))
        ],
    )


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "cuda"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "std", "softmax", "messages"])
def test_bound(gpu, reduce):
    sizes = [(100, 10**4, 10**6, 10**7), (1, 4, 8, 64, 512), (1, 10**3, 10**6, 10**7), (1, 64)]
    over = []
    for rows, width, segments, copies in itertools.product(*sizes):
        if max(rows, segments) * width * copies > 10**9 or (reduce == "messages" and copies > 1):
            continue
        for dtype in (np.float16, np.float32):
            index, options = untouched((rows,), np.int64), {"num_segments": segments}
            inputs = {"src": untouched((copies, rows, width), dtype), "index": index}
            options |= {"axis": 1}
            op = "ScatterSoftmax" if reduce == "softmax" else "Scatter"
            if reduce == "messages":
                inputs = {
                    "values": untouched((segments, width), dtype),
                    "source": index,
                    "target": index,
                }
                op = "GatherScatter"
            elif reduce != "softmax":
                options["reduce"] = reduce
            plan = harness.plan(harness.Call(f"Fastops{op}V2", inputs, options), gpu)
            tensors = sum(array.nbytes for array in [*inputs.values(), *plan.outputs.values()])
            bound = max(tensors, 64e6)
            if gpu and rows > 10**6 and (width <= 8 or reduce == "messages"):
                bound += SORTED_ROW_BYTES * rows + SORTED_KEY_BYTES * segments - index.nbytes
            if plan.scratch_bytes > bound:
                over.append((rows, width, segments, copies, dtype, plan.scratch_bytes / bound))
    assert over == []


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "cuda"])
@pytest.mark.parametrize(
    ("op", "names"), [("SoftmaxV2", ["src"]), ("SoftmaxGrad", ["softmax", "backprop"])]
)
def test_a_softmax_takes_nothing_for_its_empty_segments(gpu, op, names):
    inputs = dict.fromkeys(names, untouched((100, 32), np.float32))
    inputs["index"] = untouched((100,), np.int64)
    call = harness.Call(f"FastopsScatter{op}", inputs, {"axis": 0, "num_segments": 100 << 20})
    assert harness.plan(call, gpu).scratch_bytes < 64 << 10
