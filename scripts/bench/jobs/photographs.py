from collections.abc import Iterator

from ..tasks.photographs import SliceApply
from .job import Job, Target, by_device_time


def on_gpu() -> Iterator[Job]:
    for name, backward in (("forward", False), ("both passes", True)):
        yield by_device_time(
            f"slice-apply 4K, {name}", SliceApply((1, 2160, 3840), backward), Target()
        )


def on_cpu() -> Iterator[Job]:
    for name, backward, least in (("forward", False, 30), ("both passes", True, 20)):
        yield Job(
            f"slice-apply 1080p, {name}", SliceApply((1, 1080, 1920), backward), Target(least)
        )
