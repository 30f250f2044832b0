"""Scratch is no larger than the inputs and outputs together, or than 64 MB."""

import itertools

import numpy as np
import pytest

from bench import harness

SORTED_ROW_BYTES = 27  # what a GPU's sort of a large index takes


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
            options |= {"axis": 1, "with_grouping": False, "with_side_outputs": False}
            op = "ScatterSoftmax" if reduce == "softmax" else "Scatter"
            if reduce == "messages":
                inputs = {
                    "values": untouched((segments, width), dtype),
                    "source": index,
                    "target": index,
                }
                op = "PassMessages"
            elif reduce != "softmax":
                options["reduce"] = reduce
            plan = harness.plan(harness.Call(f"Fastops{op}", inputs, options), gpu)
            tensors = sum(array.nbytes for array in [*inputs.values(), *plan.outputs.values()])
            if plan.scratch_bytes > max(tensors, 64e6):
                over.append(
                    (
                        rows,
                        width,
                        segments,
                        copies,
                        dtype.__name__,
                        round(plan.scratch_bytes / max(tensors, 64e6), 2),
                    )
                )
    assert over == []
