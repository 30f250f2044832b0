"""Runs any op's kernels on NumPy arrays, without TensorFlow."""

import ctypes
import functools
import importlib.util
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Arrays = dict[str, np.ndarray]
# In the order of DType in ops/core/tensor.h.
DTYPES = [
    np.float16,
    ml_dtypes.bfloat16,
    np.float32,
    np.float64,
    np.int32,
    np.int64,
    np.uint32,
    np.uint16,
]


@dataclass
class Call:
    """`inputs` starts with a tensor of type T. Size inputs go among the attributes."""

    op: str
    inputs: Arrays
    attributes: dict[str, Any] = field(default_factory=dict)
    deterministic: bool = False


@dataclass
class Outcome:
    outputs: Arrays
    microseconds: float
    scratch_bytes: int

    @property
    def peak_bytes(self) -> int:
        return self.scratch_bytes + sum(array.nbytes for array in self.outputs.values())


@functools.cache
def _library() -> ctypes.CDLL:
    package = importlib.util.find_spec("tf_fastops")
    if not package or not package.origin:
        raise SystemExit("Put the CMake build folder on PYTHONPATH, or use scripts/benchmark.")
    return ctypes.CDLL(str(Path(package.origin).parent / "_lib" / "libtf_fastops_harness.so"))


def _text(function: str, *arguments: Any) -> str:
    entry = _library()[function]
    entry.restype = ctypes.c_char_p
    return (entry(*arguments) or b"").decode()


def _checked(function: str, *arguments: Any) -> None:
    if error := _text(function, *arguments):
        raise RuntimeError(error)


def _set_tensors(arrays: Arrays, is_output: bool) -> None:
    for name, array in arrays.items():
        assert array.flags.c_contiguous and array.ctypes.data % 16 == 0
        address, dims = ctypes.c_void_p(array.ctypes.data), array.ctypes.shape
        dtype = DTYPES.index(array.dtype.type)
        _library().set_tensor(name.encode(), is_output, address, dtype, array.ndim, dims)


def _defaults(op: bytes) -> dict[str, Any]:
    defaults = {}
    for line in _text("list_attributes", op).splitlines():
        name, kind, *value = line.split()
        if kind in ("int", "bool", "string"):
            defaults[name.rstrip(":")] = json.loads(value[-1].replace("'", '"'))
    return defaults


def run(call: Call, gpu: bool, repeats: int = 0) -> Outcome:
    op = call.op.encode()
    _library().begin_call(call.deterministic)
    for name, value in (_defaults(op) | call.attributes).items():
        if isinstance(value, str):
            _library().set_text(name.encode(), value.encode())
        else:
            _library().set_integer(name.encode(), ctypes.c_int64(value))
    _set_tensors(call.inputs, False)

    lines, outputs = ctypes.c_char_p(), {}
    _checked("list_outputs", op, ctypes.byref(lines))
    for line in (lines.value or b"").decode().splitlines():
        name, kind, shape = line.split(" ", 2)
        dtype = next(iter(call.inputs.values())).dtype if kind == "T" else np.dtype(kind)
        outputs[name] = np.empty(json.loads(shape), dtype)
    _set_tensors(outputs, True)

    microseconds, scratch = ctypes.c_double(), ctypes.c_int64()
    _checked("run", op, gpu, repeats, ctypes.byref(microseconds), ctypes.byref(scratch))
    words = {n: a.view(np.uint32)[..., 0] for n, a in outputs.items() if a.dtype == np.uint16}
    return Outcome(outputs | words, microseconds.value, scratch.value)


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference over the largest magnitude. Integers and NaNs must match exactly."""

    def compare(start: int) -> tuple[float, float]:
        a, b = (array.reshape(-1)[start : start + 2**18] for array in (actual, expected))
        if a.dtype.kind in "iu":
            return (0 if np.array_equal(a, b) else np.inf), 1
        a, b = (array.astype(np.float32) if array.itemsize == 2 else array for array in (a, b))
        if not np.isfinite(b).all():
            finite = np.isfinite(b)
            if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
                return np.inf, 1
            a, b = a[finite], b[finite]
        return np.abs(a - b).max(initial=0), np.abs(b).max(initial=0)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = [(0.0, 1e-30), *pool.map(compare, range(0, actual.size, 2**18))]
    worst, largest = np.max(parts, axis=0)
    return float(worst / largest)


def run_checked(call: Call, repeats: int = 0) -> Outcome:
    """Run on the GPU, and compare with the CPU kernels, which the tests hold to NumPy."""
    outcome = run(call, True, repeats)
    for name, expected in run(call, False).outputs.items():
        tolerance = {2: 1e-2, 4: 1e-4, 8: 1e-11}[expected.itemsize]
        if not (error := difference(outcome.outputs[name], expected)) <= tolerance:
            raise RuntimeError(f"{name} differs between the GPU and the CPU by {error:.2g}")
    return outcome


def copy_bandwidth() -> float:
    """Bytes read and written in a microsecond, by a 512 MiB copy within the GPU."""
    microseconds = ctypes.c_double()
    _checked("time_copy", ctypes.c_int64(2**29), 21, ctypes.byref(microseconds))
    return 2**30 / microseconds.value


def gpu_name() -> str:
    """Empty if there is no GPU, or the build has no CUDA."""
    try:
        return _text("gpu_name")
    except OSError:
        return ""
