from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

from ..tasks.rotations import Hadamard
from .job import LEVEL_ON_CPU, Job, Target, by_device_time


def on_gpu() -> Iterator[Job]:
    for n, dtype in ((128, bfloat16), (4096, bfloat16), (4096, np.float32)):
        yield by_device_time(
            f"hadamard {n} {np.dtype(dtype).name}", Hadamard(n, 2**27, dtype), Target()
        )


def on_cpu() -> Iterator[Job]:
    for n in (12, 40, 172, 128, 4096, 32768):
        target = Target(1.2) if n.bit_count() == 1 else LEVEL_ON_CPU
        yield Job(f"hadamard {n}", Hadamard(n, 2**22), target)
