"""What ten times the input costs in time and memory."""

import ctypes
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import harness
from .cases import Bilateral, Case, Hadamard, Scatter
from .report import table_row

MOST = 12


def _pairs(gpu: bool) -> Iterator[tuple[str, Case, Case]]:
    image = Bilateral((1, 2160, 3840) if gpu else (1, 1080, 1920))
    _, height, width = image.pixels
    for name, case in (("forward", image), ("backward", replace(image, backward=True))):
        yield f"bilateral {name}, images", case, replace(case, pixels=(10, height, width))
        yield (
            f"bilateral {name}, pixels",
            case,
            replace(case, pixels=(1, 4 * height, 5 * width // 2)),
        )
    rows = Hadamard(4096, elements=2**27 if gpu else 2**24)
    yield "hadamard 4096, rows", rows, replace(rows, elements=10 * rows.elements)
    shift = 2 * gpu
    wide, narrow = (
        Scatter(2**20 << shift, 64, 2**16 << shift),
        Scatter(2**23 << shift, 1, 2**18 << shift),
    )
    for name, scatter in [
        ("wide sum", wide),
        ("wide max", replace(wide, reduce="max")),
        ("wide softmax", replace(wide, reduce="softmax")),
        ("wide gather_scatter", replace(wide, messages="fused")),
        ("narrow sum", narrow),
    ]:
        longer = replace(scatter, rows=10 * scatter.rows)
        yield f"scatter {name}, rows", scatter, longer
        yield f"scatter {name}, both", scatter, replace(longer, segments=10 * scatter.segments)


def _on_gpu(case: Case) -> tuple[float, int]:
    outcome = harness.run(case.native(case.data()), True, repeats=5)
    return outcome.microseconds, outcome.peak_bytes


def _resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _on_cpu(case: Case) -> tuple[float, int]:
    import tensorflow as tf

    from . import frameworks, in_tensorflow

    with tf.device("/CPU:0"):
        tensors = in_tensorflow.tensors_for(case, case.data())
        job = functools.partial(in_tensorflow.as_function(in_tensorflow.ours, case), tensors)
        microseconds = frameworks.microseconds(job, None)
        ctypes.CDLL(None).malloc_trim(0)  # so that the call must fault in all that it uses
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
        before = _resident_bytes("VmRSS")
        job()
    return microseconds, _resident_bytes("VmHWM") - before


def report(gpu: bool, only: str) -> None:
    measure = functools.cache(_on_gpu if gpu else _on_cpu)
    print(table_row("workload, ten times the", "ms", "× time", "MB", "× memory"))
    print(table_row(*["---"] * 5))
    for name, usual, larger in _pairs(gpu):
        if not re.search(only, name):
            continue
        cells = []
        formats = [(1e3, 2 * gpu), (1e6, 0)]
        for small, large, (unit, digits) in zip(
            measure(usual), measure(larger), formats, strict=True
        ):
            cells.append(f"{small / unit:,.{digits}f} → {large / unit:,.{digits}f}")
            cells.append(f"{large / small:.1f}" + " (over 12)" * (large > MOST * small))
        print(table_row(name, *cells), flush=True)
