"""Wall time, device time and resident memory of a call."""

import collections
import ctypes
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Action = Callable[[], Any]
PROFILED_CALLS = 5


class Launches(NamedTuple):
    """Of one kernel, memset or copy, in one call."""

    name: str
    times: float
    microseconds: float


def wall_microseconds(call: Action, wait: Action, calls: int = 1) -> float:
    """Of each of some calls, which a GPU queues."""
    start = time.perf_counter()
    for _ in range(calls):
        call()
    wait()
    return 1e6 * (time.perf_counter() - start) / calls


def calls_to_fill(seconds: float, call: Action, wait: Action) -> int:
    return math.ceil(1e6 * seconds / wall_microseconds(call, wait))


def launches(call: Action, wait: Action) -> list[Launches]:
    """The longest first. PyTorch's profiler sees all that the process runs, TensorFlow's too."""
    from torch.autograd import DeviceType
    from torch.profiler import ProfilerActivity, profile

    wall_microseconds(call, wait, 2)
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        # It drops what seems to lie outside its span, and the GPU's clock is not quite the host's.
        time.sleep(0.005)
        wall_microseconds(call, wait, PROFILED_CALLS)
        time.sleep(0.005)
    durations = collections.defaultdict(list)
    for event in profiler.events():
        if event.device_type == DeviceType.CUDA:
            durations[event.name].append(event.time_range.elapsed_us())
    if not durations:
        raise RuntimeError("the profiler saw nothing run on the GPU")
    found = [
        Launches(name, len(each) / PROFILED_CALLS, sum(each) / PROFILED_CALLS)
        for name, each in durations.items()
    ]
    return sorted(found, key=lambda kernel: -kernel.microseconds)


def _resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def rise_in_resident_bytes(call: Action) -> int:
    ctypes.CDLL(None).malloc_trim(0)  # so that the call must fault in all that it uses
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    before = _resident_bytes("VmRSS")
    call()
    return _resident_bytes("VmHWM") - before
