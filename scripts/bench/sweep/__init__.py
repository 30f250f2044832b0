"""Jobs at shapes drawn at random, so that a plan cannot be tuned to a list."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ..jobs import Job, Target
from ..tasks.base import Task
from . import bilateral, hadamard, scatter

# Each family gives tasks without end, from a generator, whether there is a GPU, and the variant.
FAMILIES: dict[str, Callable[[np.random.Generator, bool, str], Iterator[tuple[str, Task]]]] = {
    "bilateral": bilateral.draw,
    "hadamard": hadamard.draw,
    "scatter": scatter.draw,
}
# The peer has no index to check, so ours is allowed these microseconds for that.
_ON_GPU, _ON_CPU = Target(0.9, allowance=2), Target(0.9, allowance=40)


def jobs(family: str, variant: str, seed: int, count: int, gpu: bool) -> Iterator[Job]:
    """On a CPU, ours counts with or without XLA."""
    drawn = FAMILIES[family](np.random.default_rng(seed), gpu, variant)
    xla = variant != "no-xla"
    mode = "graph" if not xla else "xla" if gpu else "either"
    target, clock = (_ON_GPU, "device") if gpu else (_ON_CPU, "wall")
    for name, task in itertools.islice(drawn, count):
        yield Job(name, task, target, mode, clock, xla_peers=xla, plain_peers=not xla)
