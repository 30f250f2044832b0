import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from ..tasks.base import Task
from ..tasks.hadamard import AgainstPowerOfTwo, FakeQuantize, Hadamard, Quantize, WithOptions
from ..tasks.quantized_matmul import AgainstOtherQuantizers, QuantizedMatmul
from .job import LEVEL_ON_CPU, Job, Target, by_device_time, within

FORMATS = ("int8", "int4", "mxfp4")
ELEMENTS = 2**27
COPY = 179  # µs, for that many bfloat16 elements on an H100
COPIES_ALLOWED = {128: 1.05, 4096: 1.05, 32768: 1.3}
COPIES_ALLOWED |= {3584: 1.3, 5120: 1.3, 14336: 1.45, 11008: 2.5, 18944: 2.5}


def _copies(count: float) -> Target:
    return Target(microseconds=round(count * COPY))


def _products(dtype: Any, least_speed_ups: dict[int, float]) -> Iterator[tuple[str, Task, Target]]:
    for units, length in ((14336, 4096), (4096, 14336), (4096, 4096)):
        one_row = QuantizedMatmul(1, units, length, dtype)
        tasks = {replace(one_row, rows=rows): least for rows, least in least_speed_ups.items()}
        tasks[replace(one_row, group=32)] = least_speed_ups[1] / 1.2
        tasks[replace(one_row, format="mxfp4", group=32)] = 0
        tasks[replace(one_row, format="int8")] = 1.4
        yield from ((task.name, task, Target(least)) for task, least in tasks.items())
    for rows in (1, 16):
        task = AgainstOtherQuantizers(rows, 4096, 4096, dtype)
        yield f"{task.name} against others", task, Target()


def on_gpu() -> Iterator[Job]:
    for name, product, target in _products(bfloat16, {1: 2, 8: 2, 16: 1.6, 64: 1, 2048: 0.8}):
        yield by_device_time(name, product, target)
    yield by_device_time(
        "hadamard_transform 4096 float32", Hadamard(4096, ELEMENTS), _copies(2 * 1.05)
    )
    for n, copies in COPIES_ALLOWED.items():
        yield by_device_time(
            f"hadamard_transform {n} bfloat16", Hadamard(n, ELEMENTS, bfloat16), _copies(copies)
        )
    for inverse, format, n in itertools.product((False, True), FORMATS, (32, 256, 4096)):
        task = Quantize(format, n, ELEMENTS, bfloat16, inverse)
        yield by_device_time(f"hadamard_{'de' * inverse}quantize {format} {n}", task, _copies(1.1))


def on_cpu() -> Iterator[Job]:
    yield from itertools.starmap(
        Job, _products(np.float32, {1: 3, 8: 2, 16: 1.2, 64: 0.9, 2048: 0.8})
    )
    for name, task in {
        "hadamard_transform 172": Hadamard(172, 344),
        "hadamard_transform, signs": WithOptions(32, 256, option="signs"),
        "hadamard_transform, base": WithOptions(24, 192, option="base"),
        "hadamard_quantize": Quantize("int8", 32, 256),
        "hadamard_dequantize": Quantize("int8", 32, 256, inverse=True),
        "hadamard_fake_quantize": FakeQuantize("int8", 32, 256),
    }.items():
        yield Job(f"eager {name}", task, within(2.5), "eager")
    for n in (12, 20, 24, 28, 36, 40, 44, 48, 148, 172, 1600, 2880, 128, 4096, 32768):
        target = Target(1.2) if n.bit_count() == 1 else LEVEL_ON_CPU
        yield Job(f"hadamard_transform {n}", Hadamard(n, 2**22), target)
    for n in (1600, 2880):
        task = AgainstPowerOfTwo(n, 5 * math.lcm(1600, 2880, 4096))
        yield Job(f"hadamard_transform {n} against 4096", task, within(8))
    for inverse, format in itertools.product((False, True), FORMATS):
        task = Quantize(format, 4096, 2**22, inverse=inverse)
        yield Job(f"hadamard_{'de' * inverse}quantize {format} 4096", task, Target(1))
