from typing import NamedTuple

from ..tasks.base import Task


class Target(NamedTuple):
    """The least speed-up over the fastest peer, and the most time.

    The speed-up is judged after `allowance` microseconds are taken off ours.
    """

    speed_up: float = 0
    microseconds: float | None = None
    allowance: float = 0


class Job(NamedTuple):
    name: str
    task: Task
    target: Target = Target()
    mode: str = "graph"  # how ours runs; or xla, eager, or either: the faster of graph and xla
    clock: str = "wall"  # the time that counts; or device
    xla_peers: bool = True
    plain_peers: bool = True  # TensorFlow's ops without XLA


def within(times_the_peer: float) -> Target:
    return Target(1 / times_the_peer)


LEVEL_ON_CPU = within(1.25)


def by_device_time(name: str, task: Task, target: Target) -> Job:
    return Job(name, task, target, "xla", "device")
