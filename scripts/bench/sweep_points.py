"""Scatter jobs over many sizes, to show where a plan falls off a cliff."""

from collections.abc import Iterator

from .jobs import LEVEL_ON_CPU, Job, Target
from .tasks.scatter import Scatter

OPERATIONS = ("sum", "mean", "max", "softmax", "gather")
MOST_ELEMENTS = 2**26


def _points() -> Iterator[Scatter]:
    for rows in (10**power for power in range(2, 8)):
        for width in (1, 4, 16, 64, 512):
            if rows * width <= MOST_ELEMENTS:
                yield Scatter("sum", (rows, width), rows // 10)
    for width in (2, 3, 7, 8, 33, 130):
        yield Scatter("sum", (100_000, width), 10_000)
    for operation in OPERATIONS[1:]:
        for power, width in [(2, 16), (3, 512), (4, 1), (4, 64), (5, 4), (5, 128), (6, 16), (7, 1)]:
            yield Scatter(operation, (10**power, width), 10 ** (power - 1))
    for operation in OPERATIONS:
        yield Scatter(operation, (100_000, 1), 4)
        yield Scatter(operation, (100_000, 64), 4)
        yield Scatter(operation, (100_000, 16), 100_000)
        yield Scatter(operation, (1_000, 4), 1_000_000)
        yield Scatter(operation, (10_000, 64), 200_000)
        yield Scatter(operation, (1_000_000, 1), 10_000_000)
        yield Scatter(operation, (64, 20_000), 2_000, axis=1)
        yield Scatter(operation, (100_000, 8), 4, axis=1)
        yield Scatter(operation, (16, 10_000, 16), 1_000, axis=1)
    for draw in ("Zipf", "sorted"):
        for operation in ("sum", "max"):
            yield Scatter(operation, (1_000_000, 1), 100_000, draw=draw)
            yield Scatter(operation, (100_000, 64), 10_000, draw=draw)


def jobs(gpu: bool) -> Iterator[Job]:
    target, clock = (Target(), "device") if gpu else (LEVEL_ON_CPU, "wall")
    return (Job(point.name, point, target, clock=clock) for point in _points())
