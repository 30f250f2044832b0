"""The kernels' rows: huge tensors on a GPU, held against the time to move their bytes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from .cases import Bilateral, Case, Hadamard, Scatter


class Workload(NamedTuple):
    """`target` is the most times the floor."""

    name: str
    case: Case
    target: float | None = None


UHD, BATCH = (1, 2160, 3840), (16, 512, 512)
# n: the targets in float32 and in bfloat16
HADAMARD = {
    2: (1.1, 1.15),
    64: (1.1, 1.15),
    128: (1.1, 1.15),
    512: (1.05, 1.2),
    768: (1.1, 1.6),
    1024: (1.07, 1.3),
    4096: (1.1, 1.4),
    8192: (1.06, 1.5),
    14336: (1.5, 2.5),
    16384: (1.15, 1.7),
    32768: (1.5, 2.2),
    11008: (None, None),
    2**20: (2.5, None),
}


def _bilateral_on_gpu() -> Iterator[Workload]:
    uhd = Bilateral(UHD)
    for name, case, targets in [
        ("4K", uhd, (1.5, 4)),
        ("16×512×512", Bilateral(BATCH), (2, 5)),
        ("4K plain slice", replace(uhd, inputs=None, outputs=12), (1.4, 4)),
        ("4K noise", replace(uhd, guide="noise"), None),
        ("16×512×512 noise", Bilateral(BATCH, guide="noise"), None),
        ("4K float16", replace(uhd, dtype=np.float16), None),
        ("4K bfloat16", replace(uhd, dtype=bfloat16), None),
        ("4K deterministic", replace(uhd, deterministic=True), None),
        ("4K 1→1", replace(uhd, inputs=1, outputs=1), None),
        ("4K 3→9", replace(uhd, outputs=9), None),
        ("4K grid 32×32×16", replace(uhd, nodes=(32, 32, 16)), None),
        ("4K grid 128×128×32", replace(uhd, nodes=(128, 128, 32)), None),
        ("2159×3837", Bilateral((1, 2159, 3837)), None),
        ("4K random coords", replace(uhd, coords=True), None),
    ]:
        for backward in (False, True):
            yield Workload(
                f"bilateral {name} {'backward' if backward else 'forward'}",
                replace(case, backward=backward),
                targets[backward] if targets else None,
            )


def _hadamard_on_gpu() -> Iterator[Workload]:
    for column, dtype in enumerate((np.float32, bfloat16)):
        for n, targets in HADAMARD.items():
            name = f"hadamard_transform {n} {np.dtype(dtype).name}"
            yield Workload(name, Hadamard(n, dtype), targets[column])
    yield Workload("hadamard_transform 4096 with signs", Hadamard(4096, signs=True))
    yield Workload("hadamard_transform 128 on a middle axis", Hadamard(128, inner=1024))
    yield Workload("hadamard_transform 4096 on a middle axis", Hadamard(4096, inner=1024))


def _scatter_on_gpu() -> Iterator[Workload]:
    wide, narrow = Scatter(2**22, 64, 2**18), Scatter(2**25, 1, 2**20)
    for name, case, targets in [
        ("wide sum", wide, (2, 2)),
        ("wide max with arg", replace(wide, reduce="max"), (2.3, 2.3)),
        ("wide softmax", replace(wide, reduce="softmax"), (3, 3)),
        ("wide sum, sorted", replace(wide, index="sorted"), (1.25, 1.25)),
        ("wide sum, Segments", replace(wide, index="segments"), (1.5, 1.5)),
        ("wide sum backward", replace(wide, backward=True), (1.5, 1.5)),
        ("wide max backward", replace(wide, reduce="max", backward=True), (1.5, 1.5)),
        ("wide gather_scatter", replace(wide, messages="fused"), (None, None)),
        ("narrow sum", narrow, (4, 8)),
        ("narrow sum, sorted", replace(narrow, index="sorted"), (1.5, 1.5)),
        ("narrow max with arg", replace(narrow, reduce="max"), (None, None)),
    ]:
        for draw, target in zip(("uniform", "Zipf"), targets, strict=True):
            yield Workload(f"scatter {name}, {draw}", replace(case, draw=draw), target)
    for name, case in [
        ("wide gather", replace(wide, messages="gather")),
        ("narrow mean", replace(narrow, reduce="mean")),
        ("sum, width 3", Scatter(2**24, 3, 2**20)),
        ("sum, width 16", Scatter(2**24, 16, 2**20)),
        ("sum, width 512", Scatter(2**19, 512, 2**15)),
        ("wide sum, bfloat16", replace(wide, dtype=bfloat16)),
        ("sum, index per element", Scatter(2**19, 64, 2**14, index="elements")),
        ("wide sum, one segment", replace(wide, draw="one")),
        ("narrow sum, one segment", replace(narrow, draw="one")),
        ("wide sum, validated", replace(wide, validate=True)),
        ("narrow sum, validated", replace(narrow, validate=True)),
    ]:
        yield Workload(f"scatter {name}", case)


def on_gpu() -> list[Workload]:
    return [*_bilateral_on_gpu(), *_hadamard_on_gpu(), *_scatter_on_gpu()]
