"""What ten times the input costs in time and memory."""

import functools
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace

import harness

from . import clocks
from .cases import Bilateral, Case, Hadamard, Scatter
from .report import table_head, table_row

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
    yield "hadamard_transform 4096, rows", rows, replace(rows, elements=10 * rows.elements)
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


def _on_cpu(case: Case) -> tuple[float, int]:
    from .frameworks import TensorFlow, tensorflow_call
    from .tasks import base, graphs, hadamard, photographs, scatter

    task: base.Task
    if isinstance(case, Bilateral):
        task = photographs.SliceApply(case.pixels, case.backward)
    elif isinstance(case, Hadamard):
        task = hadamard.Hadamard(case.n, case.elements)
    elif case.messages:
        graph = graphs.Graph(case.segments, case.rows)
        task = graphs.Layer(graph, features=case.width, backward=False)
    else:
        task = scatter.Scatter(case.reduce, (case.rows, case.width), case.segments)
    tensorflow = TensorFlow(gpu=False)
    with tensorflow.scope():
        call = tensorflow_call(task.ours, tensorflow.upload(task.data()), task.sources, "graph")
        call()
        calls = clocks.calls_to_fill(0.2, call, tensorflow.wait)
        times = [clocks.wall_microseconds(call, tensorflow.wait, calls) for _ in range(5)]
        return statistics.median(times), tensorflow.peak_bytes(call)


def report(gpu: bool, only: str) -> None:
    measure = functools.cache(_on_gpu if gpu else _on_cpu)
    print(table_head("workload, ten times the", "ms", "× time", "MB", "× memory"))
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
