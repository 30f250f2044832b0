"""The table of jobs: what users run, through public functions with their defaults."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from .tasks.base import Task
from .tasks.graphs import CITATIONS, MOLECULES, GineStep, Graph, Layer, Step
from .tasks.photographs import SliceApply
from .tasks.rotations import Hadamard
from .tasks.scatter import Pillars, Scatter


class Target(NamedTuple):
    """The least speed-up over the fastest peer, and the most time."""

    speed_up: float = 0
    microseconds: float | None = None


class Job(NamedTuple):
    name: str
    task: Task
    target: Target = Target()
    mode: str = "graph"  # how ours runs; or xla, eager
    clock: str = "wall"  # the time that counts; or device
    xla_peers: bool = True


def within(times_the_peer: float) -> Target:
    return Target(1 / times_the_peer)


LEVEL_ON_CPU = within(1.25)
# An eager call of any family is held against this one of TensorFlow's.
TINY_SUM = Scatter("sum", (32, 8), 4)


def _eager_calls(target: Target) -> Iterator[Job]:
    tasks: dict[str, Task] = {
        operation: Scatter(operation, (32, 8), 4)
        for operation in ("sum", "max", "softmax", "gather")
    }
    tasks["gather_scatter"] = Layer(Graph(8, 32), features=8, backward=False)
    tasks["hadamard"] = Hadamard(32, 256)
    tasks["slice-apply"] = SliceApply((1, 8, 8))
    for name, task in tasks.items():
        yield Job(f"eager {name}", task, target, "eager")


def _judged_by_device_time() -> Iterator[tuple[str, Task, Target]]:
    for shape, segments, most in [
        ((14_000, 128), 6_500, 2.5),
        ((6_500, 128), 256, 2.5),
        ((200_000, 64), 20_000, 1.6),
        ((1_000_000, 16), 100_000, 2),
        ((120_000, 64), 214_272, 1.2),
    ]:
        lone = Scatter("sum", shape, segments)
        yield f"lone {lone.name}", lone, within(most)
    # The times are Turbo-GNN's with its defaults, measured on an H100.
    for name, graph, gcn, turbo_gnn in [
        ("molecules", MOLECULES, 1, 17),
        ("citations", CITATIONS, 1.15, 907),
    ]:
        yield f"GCN layer, {name}", Layer(graph, weights="edge", ready=True), Target(gcn)
        yield f"max layer, {name}", Layer(graph, "max", ready=True), Target(1, turbo_gnn)
    for draw in ("uniform", "Zipf"):
        huge = Scatter("sum", (2**22, 64), 2**18, draw=draw)
        yield f"huge {huge.name}", huge, Target()
    for name, backward in (("forward", False), ("both passes", True)):
        yield f"slice-apply 4K, {name}", SliceApply((1, 2160, 3840), backward), Target()
    for n, dtype in ((128, bfloat16), (4096, bfloat16), (4096, np.float32)):
        yield f"hadamard {n} {np.dtype(dtype).name}", Hadamard(n, 2**27, dtype), Target()


def on_gpu() -> Iterator[Job]:
    """Wall times come first: once the profiler has run, it can slow every later launch."""
    step = Step()
    yield Job("step, wall", step, within(1.5), "xla")
    yield Job("step, wall, validate=False", Step(validate=False), within(1.15), "xla")
    yield from _eager_calls(Target())
    yield Job("step, device", step, within(1.1), "xla", "device")
    yield Job("step without XLA", step, within(1), "graph", "device", xla_peers=False)
    for name, task, target in _judged_by_device_time():
        yield Job(name, task, target, "xla", "device")


def _scatters_on_cpu() -> Iterator[Scatter]:
    for operation in ("sum", "max", "softmax"):
        yield Scatter(operation, (1_000, 4), 4_000_000)
    yield Scatter("mean", (10_000, 16), 1_000_000)
    for operation in ("sum", "max"):
        yield Scatter(operation, (500_000, 8), 4, axis=1)
    yield Scatter("softmax", (100_000, 32), 4, axis=1)
    for width in (2, 4, 8):
        yield Scatter("sum", (500_000, width), 50_000, draw="sorted")
        yield Scatter("sum", (500_000, width), 50_000, draw="sorted", ready=True)
        yield Scatter("gather", (500_000, width), 50_000)
    yield Scatter("gather", (500_000, 4), 50_000, draw="sorted")
    for operation in ("sum", "max", "softmax"):
        yield Scatter(operation, (2**20, 64), 2**16)
        yield Scatter(operation, (2**23,), 2**18)


def on_cpu() -> Iterator[Job]:
    yield from _eager_calls(within(2.5))
    for scatter in _scatters_on_cpu():
        yield Job(scatter.name, scatter, LEVEL_ON_CPU)
    few_edges, many_edges = Graph(200_000, 20_000), Graph(20_000, 200_000)
    for name, task in [
        ("pillars", Pillars()),
        ("max layer, few edges", Layer(few_edges, "max", features=64)),
        ("max layer, many edges", Layer(many_edges, "max", features=64)),
        ("filter layer, few edges", Layer(few_edges, weights="feature", features=64)),
        ("filter layer, many edges", Layer(many_edges, weights="feature", features=64)),
        ("GCN layer, molecules", Layer(MOLECULES, weights="edge", ready=True)),
        ("step", Step()),
        ("GINE step", GineStep()),
    ]:
        yield Job(name, task, LEVEL_ON_CPU)
    yield Job("GINE step under XLA", GineStep(), LEVEL_ON_CPU, "xla")
    for name, backward, least in (("forward", False, 30), ("both passes", True, 20)):
        yield Job(
            f"slice-apply 1080p, {name}", SliceApply((1, 1080, 1920), backward), Target(least)
        )
    for n in (12, 40, 172, 128, 4096, 32768):
        target = Target(1.2) if n.bit_count() == 1 else LEVEL_ON_CPU
        yield Job(f"hadamard {n}", Hadamard(n, 2**22), target)
