"""The table of jobs: what users run, through public functions with their defaults."""

from collections.abc import Iterator

from ..tasks.base import Task
from ..tasks.graphs import Graph, Layer, Step
from ..tasks.hadamard import Hadamard
from ..tasks.photographs import SliceApply
from ..tasks.scatter import MaxWithArg, Scatter, UncountedSum
from . import graphs, hadamard, neighbours, photographs
from .job import LEVEL_ON_CPU, Job, Target, within

__all__ = ["LEVEL_ON_CPU", "TINY_SUM", "Job", "Target", "on_cpu", "on_gpu", "within"]

_FAMILIES = (graphs, neighbours, hadamard, photographs)
# An eager call of any family is held against this one of TensorFlow's.
TINY_SUM = Scatter("sum", (32, 8), 4)


def _eager_calls(target: Target) -> Iterator[Job]:
    tasks: dict[str, Task] = {
        operation: Scatter(operation, (32, 8), 4)
        for operation in ("sum", "max", "softmax", "gather")
    }
    tasks["max and arg"] = MaxWithArg("max", (32, 8), 4)
    tasks["sum, no num_segments"] = UncountedSum("sum", (32, 8), 4)
    tasks["gather_scatter"] = Layer(Graph(8, 32), features=8, backward=False)
    tasks["hadamard"] = Hadamard(32, 256)
    tasks["slice-apply"] = SliceApply((1, 8, 8))
    for name, task in tasks.items():
        yield Job(f"eager {name}", task, target, "eager")


def on_gpu() -> Iterator[Job]:
    """Wall times come first: once the profiler has run, it can slow every later launch."""
    step = Step()
    yield Job("step, wall", step, Target(0.9), "xla")
    yield Job("step, wall, validate=False", Step(validate=False), within(1.15), "xla")
    yield from _eager_calls(Target())
    yield Job("step, device", step, within(1.1), "xla", "device")
    yield Job("step without XLA", step, within(1), "graph", "device", xla_peers=False)
    for family in _FAMILIES:
        yield from family.on_gpu()


def on_cpu() -> Iterator[Job]:
    yield from _eager_calls(within(2.5))
    for family in _FAMILIES:
        yield from family.on_cpu()
