"""Runs any op's kernels on NumPy arrays, without TensorFlow."""

import ctypes
import functools
import importlib.util
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Arrays = dict[str, np.ndarray]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
WORD_OUTPUTS = {
    "kept",
    "winning_edges",
    "count",
    "grouped_order",
    "grouped_keys",
}  # as pairs of uint16
INTEGER_POISON = 0x5A  # in every byte; not 0xFF, since -1 is a right arg


@dataclass
class Call:
    """`inputs` starts with a tensor of type T. Sizes and other types are attributes."""

    op: str
    inputs: Arrays
    attributes: dict[str, Any] = field(default_factory=dict)
    deterministic: bool = False


@dataclass(frozen=True)
class Steering:
    """What to force on a call's plans. See ops/core/strategy.h."""

    strategies: frozenset[str] = frozenset()
    small_parts: bool = False
    shared_bytes: int = 0
    l2_bytes: int = 0
    threads: int = os.cpu_count() or 1


UNSTEERED = Steering()


class Choice(NamedTuple):
    taken: str
    possible: frozenset[str]
    options: frozenset[str]


@dataclass
class Outcome:
    outputs: Arrays
    microseconds: float
    scratch_bytes: int
    choices: frozenset[Choice]

    @property
    def strategies(self) -> frozenset[str]:
        return frozenset(choice.taken for choice in self.choices)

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


def _lines(function: str, op: bytes) -> list[str]:
    lines = ctypes.c_char_p()
    _checked(function, op, ctypes.byref(lines))
    return (lines.value or b"").decode().splitlines()


def _set_tensors(arrays: Arrays, is_output: bool) -> None:
    for name, array in arrays.items():
        assert array.size == 0 or (array.flags.c_contiguous and array.ctypes.data % 16 == 0)
        address, dims = ctypes.c_void_p(array.ctypes.data), array.ctypes.shape
        dtype = array.dtype.name.encode()
        _checked("set_tensor", name.encode(), is_output, address, dtype, array.ndim, dims)


@functools.cache
def _defaults(op: bytes) -> dict[str, Any]:
    defaults = {}
    for line in _lines("list_attributes", op):
        name, kind, *value = line.split()
        if kind in ("int", "bool", "string"):
            defaults[name.rstrip(":")] = json.loads(value[-1].replace("'", '"'))
    return defaults


def _prepare(call: Call, steering: Steering) -> Arrays:
    """Hand the call to the library, and return its outputs, whose memory is not touched yet."""
    op, library = call.op.encode(), _library()
    library.begin_call(
        call.deterministic, steering.small_parts, steering.shared_bytes, steering.l2_bytes
    )
    for strategy in steering.strategies:
        library.force_strategy(strategy.encode())
    for name, value in (_defaults(op) | call.attributes).items():
        if isinstance(value, str):
            library.set_text(name.encode(), value.encode())
        elif not isinstance(value, np.dtype):
            library.set_integer(name.encode(), ctypes.c_int64(value))
    _set_tensors(call.inputs, False)

    outputs, types = {}, {"T": next(iter(call.inputs.values())).dtype} | call.attributes
    for line in _lines("list_outputs", op):
        name, kind, shape = line.split(" ", 2)
        outputs[name] = np.empty(json.loads(shape), types.get(kind, kind))
    _set_tensors(outputs, True)
    return outputs


def _scratch_bytes(call: Call, gpu: bool) -> int:
    scratch = ctypes.c_int64()
    _checked("plan_scratch", call.op.encode(), gpu, ctypes.byref(scratch))
    return scratch.value


def _choices() -> frozenset[Choice]:
    lines = (line.split(";") for line in _text("list_choices").splitlines())
    return frozenset(
        Choice(taken, frozenset(possible.split()), frozenset(options.split()))
        for taken, possible, options in lines
    )


def plan(call: Call, gpu: bool) -> Outcome:
    """The scratch and the outputs that a call needs, without running it. It takes no GPU."""
    outputs = _prepare(call, UNSTEERED)
    return Outcome(outputs, 0, _scratch_bytes(call, gpu), _choices())


def run(call: Call, gpu: bool, repeats: int = 0, steering: Steering = UNSTEERED) -> Outcome:
    """Outputs and scratch start poisoned, so that nothing passes for written."""
    outputs = _prepare(call, steering)
    for array in outputs.values():
        array.reshape(-1).view(np.uint8).fill(0xFF if array.dtype in FLOATS else INTEGER_POISON)
    microseconds, scratch = ctypes.c_double(), _scratch_bytes(call, gpu)
    _checked("run", call.op.encode(), gpu, steering.threads, repeats, ctypes.byref(microseconds))
    paired = [name for name in WORD_OUTPUTS & set(outputs) if outputs[name].dtype == np.uint16]
    words = {name: outputs[name].view(np.uint32)[..., 0] for name in paired}
    return Outcome(outputs | words, microseconds.value, scratch, _choices())


def run_every_plan(
    call: Call, gpu: bool, steering: Steering = UNSTEERED, every_combination: bool = True
) -> Iterator[Outcome]:
    """Run a call with each combination of the strategies that are possible for it, or else with
    just enough combinations that each strategy runs."""
    waiting, asked, done = [steering.strategies], set[frozenset[str]](), set[frozenset[str]]()
    while waiting:
        forced = waiting.pop()
        if not every_combination and done and forced <= frozenset().union(*done):
            continue
        outcome = run(call, gpu, steering=replace(steering, strategies=forced))
        if outcome.strategies in done:
            continue
        done.add(outcome.strategies)
        yield outcome
        others = {
            outcome.strategies - choice.options | {name}
            for choice in outcome.choices
            for name in choice.possible
        }
        waiting += sorted(others - asked - done, key=sorted)
        asked |= others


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
    return _text("gpu_name")
