"""Draws the Hadamard functions, over the number and the length of rows."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from ..tasks.base import Task
from .portable import AgainstPortable, between

_KINDS = ("rows", "blocks", "middle axis", "quantised")


def _arrays(shape: tuple[int, ...], dtype: Any, backward: bool) -> Arrays:
    return {
        name: noise(shape, dtype, i) for i, name in enumerate(["x", "backprop"][: 1 + backward])
    }


def draw(rng: np.random.Generator, gpu: bool, variant: str) -> Iterator[tuple[str, Task]]:
    dtype = bfloat16 if variant == "bfloat16" else np.float32
    for kind in itertools.cycle(_KINDS):
        base = int(rng.choice([1, 1, 1, 12, 20, 28, 172]))
        least = 32 if kind == "quantised" else 2
        n = base << int(np.log2(between(rng, least, max(65536 / base, least))))
        rows = max(round(between(rng, 3e4, 1e8 if gpu else 1e7) / n), 1)
        backward, few = bool(rng.integers(2)), min(round(between(rng, 2, 200)), rows)
        function: Any = fo.hadamard_transform
        shape: tuple[int, ...] = (rows, n)
        options: dict[str, Any] = {}
        if kind == "blocks":
            shape, options = (rows // few, few * n), {"block_size": n}
        elif kind == "middle axis":
            shape, options = (rows // few, n, few), {"axis": 1}
        elif kind == "quantised":
            function = fo.hadamard_fake_quantize
            options = {"format": str(rng.choice(["int8", "int4", "mxfp4"]))}
        notes = [f"{function.__name__} of {'×'.join(map(str, shape))}"]
        notes += [f"{name}={value}" for name, value in options.items()] + ["both passes"] * backward
        task = AgainstPortable(
            functools.partial(function, **options),
            functools.partial(_arrays, shape, dtype, backward),
            ("x",) * backward,
            tolerance=0.03 if kind == "quantised" else Task.tolerance,  # a tie may round either way
        )
        yield ", ".join(notes), task
