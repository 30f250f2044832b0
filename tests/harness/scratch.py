"""The scratch that a call would take, and its limit: its inputs and outputs, or 64 MB."""

import mmap
from typing import NamedTuple

import numpy as np
import pytest

import harness
from harness import Call

DTYPES = [np.float16, np.float32, np.float64]
UNTOUCHED = mmap.mmap(-1, 1 << 30)  # plans read no data
both_devices = pytest.mark.parametrize("for_gpu", [False, True], ids=["cpu", "gpu"])


class Need(NamedTuple):
    scratch: int
    limit: float
    strategies: frozenset


def need_of(op, shapes, dtype, for_gpu, **attributes):
    """None if an input is larger than this test's memory."""
    if max(np.prod(shape) for shape in shapes.values()) * np.dtype(dtype).itemsize > len(UNTOUCHED):
        return None
    inputs = {
        name: np.ndarray(shape, np.int32 if name == "grid_index" else dtype, UNTOUCHED)
        for name, shape in shapes.items()
    }
    plan = harness.plan(Call(op, inputs, attributes), for_gpu)
    tensors = sum(array.nbytes for array in [*inputs.values(), *plan.outputs.values()])
    return Need(plan.scratch_bytes, max(tensors, 64e6), plan.strategies)
