"""Runs a job beside its peers: compares their results, and then measures each."""

import contextlib
import functools
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf

from harness import Arrays

from . import clocks
from .frameworks import NumPy, PyTorch, TensorFlow, installed, tensorflow_call
from .jobs import TINY_SUM, Job
from .report import OURS, Row
from .tasks.base import Call, Tensors


class Settings(NamedTuple):
    gpu: bool
    brief: bool = False  # only TensorFlow's peers, and only the clock that counts
    profile: bool = False  # device time for jobs that are judged by wall time too


@dataclass
class Contender:
    framework: NumPy
    call: Call
    figures: dict[str, Any] = field(default_factory=dict)


def difference(actual: Any, expected: tf.Tensor) -> float:
    """By the norm, since libraries may take either slope at a kink, and round 16 bits often."""
    if tuple(actual.shape) != tuple(expected.shape):
        raise ValueError(f"the shape is {actual.shape}, and ours {expected.shape}")
    a, b = (tf.cast(tensor, tf.float32) for tensor in (actual, expected))
    # TensorFlow's max leaves the lowest number in an empty segment. It is not charged for our 0.
    return float(tf.norm(tf.where(a <= tf.float32.min, 0.0, a) - b) / (tf.norm(b) + 1e-30))


class Contest:
    """Building one compiles and compares. What fails is noted, and the rest goes on."""

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job, self.settings = job, settings
        self.tensorflow, self.torch = TensorFlow(settings.gpu), PyTorch(settings.gpu)
        self.contenders: dict[str, Contender] = {}
        self.failures: list[str] = []
        with self.tensorflow.scope(), self._noting(OURS):
            task, data = job.task, job.task.data()
            tensors = self.tensorflow.upload(data)
            ours = self._ours(task.prepare(tensors))
            expected = ours()
            self.contenders[OURS] = Contender(self.tensorflow, ours)
            if job.mode == "eager":
                self._enter_yardstick(tensors, expected)
                return
            self._enter_compositions(tensors, expected)
            if not settings.brief:
                self._enter_libraries(data, expected)

    def _ours(self, tensors: Tensors) -> Call:
        task, wait = self.job.task, self.tensorflow.wait
        if self.job.mode != "either":
            return tensorflow_call(task.ours, tensors, task.sources, self.job.mode)
        calls = [tensorflow_call(task.ours, tensors, task.sources, m) for m in ("graph", "xla")]
        turns = [[clocks.wall_microseconds(call, wait, 3) for call in calls] for _ in range(7)]
        plain, compiled = map(statistics.median, zip(*turns, strict=True))
        return calls[compiled < plain]

    @contextlib.contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(f"{name}: {type(error).__name__}: {error}")

    def _compare(self, results: list[Any], expected: list[tf.Tensor]) -> None:
        for number, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
            tolerance = 0.03 if wanted.dtype.size == 2 else self.job.task.tolerance
            if not (error := difference(actual, wanted)) < tolerance:
                raise ValueError(f"result {number} differs from ours by {error:.2g}")

    def _enter(self, name: str, framework: NumPy, call: Call, expected: list[tf.Tensor]) -> None:
        results = [framework.for_tensorflow(result) for result in call()]
        self.contenders[name] = Contender(framework, call)
        self._compare(results, expected)

    def _enter_yardstick(self, tensors: Tensors, expected: list[tf.Tensor]) -> None:
        self._compare([self.job.task.composed(tensors)], expected)
        src, index = self.tensorflow.upload(TINY_SUM.data()).values()
        self.contenders["unsorted_segment_sum"] = Contender(
            self.tensorflow, lambda: [tf.math.unsorted_segment_sum(src, index, TINY_SUM.segments)]
        )

    def _enter_compositions(self, tensors: Tensors, expected: list[tf.Tensor]) -> None:
        task = self.job.task
        for name, formula, xla in task.compositions():
            if self.job.xla_peers if xla else self.job.plain_peers:
                with self._noting(name):
                    call = tensorflow_call(
                        formula, tensors, task.sources, "xla" if xla else "graph"
                    )
                    self._enter(name, self.tensorflow, call, expected)

    def _enter_libraries(self, data: Arrays, expected: list[tf.Tensor]) -> None:
        frameworks = {"torch": self.torch, "numpy": NumPy(self.settings.gpu)}
        uploaded = functools.cache(lambda framework: framework.upload(data))
        for library in self.job.task.libraries():
            framework = frameworks[library.framework]
            with self._noting(library.name):
                if installed(library.module) and framework.available():
                    call = library.build(uploaded(framework))
                    self._enter(library.name, framework, call, expected)

    def _time_on_the_wall(self) -> None:
        """In turns, so that a slow spell of the machine falls on all."""
        seconds, rounds = (0.01, 3) if self.settings.brief or self._clock == "device" else (0.04, 7)
        timers = {}
        for name, contender in self.contenders.items():
            call, wait = contender.call, contender.framework.wait
            calls = clocks.calls_to_fill(seconds, call, wait)
            timers[name] = functools.partial(clocks.wall_microseconds, call, wait, calls)
        times: dict[str, list[float]] = {name: [] for name in timers}
        for turn in range(rounds):
            for name, timer in timers.items():
                if turn < 3 or sum(times[name]) < 1e6:
                    times[name].append(timer())
        for name, contender in self.contenders.items():
            contender.figures["wall"] = statistics.median(times[name])

    @functools.cached_property
    def _can_profile(self) -> bool:
        return self.settings.gpu and self.torch.available()

    @property
    def _clock(self) -> str:
        return self.job.clock if self._can_profile else "wall"

    def measure(self) -> Row:
        profile = self._clock == "device" or (self.settings.profile and self._can_profile)
        with self.tensorflow.scope():
            if self._clock == "wall" or not self.settings.brief:
                with self._noting("wall time"):
                    self._time_on_the_wall()
            for name, contender in self.contenders.items():
                framework, call, figures = contender.framework, contender.call, contender.figures
                if profile:
                    with self._noting(f"profile of {name}"):
                        figures["kernels"] = kernels = clocks.launches(call, framework.wait)
                        figures["device"] = sum(kernel.microseconds for kernel in kernels)
                        figures["launches"] = sum(kernel.times for kernel in kernels)
                if not self.settings.brief:
                    with self._noting(f"memory of {name}"):
                        figures["peak_bytes"] = framework.peak_bytes(call)
        least, most, allowance = self.job.target
        return {
            "name": self.job.name,
            "mode": self.job.mode,
            "clock": self._clock,
            "least_speed_up": least,
            "most_microseconds": most,
            "allowance": allowance,
            "figures": {name: contender.figures for name, contender in self.contenders.items()},
            "failures": self.failures,
        }


def run(jobs: list[Job], settings: Settings) -> Iterator[Row]:
    """Brief jobs are mostly compilation, so several are built at once. None while one is timed."""
    together = 8 if settings.brief and settings.gpu else 1
    with ThreadPoolExecutor(together) as pool:
        build = pool.map if together > 1 else map
        for start in range(0, len(jobs), together):
            batch = jobs[start : start + together]
            for contest in list(build(lambda job: Contest(job, settings), batch)):
                yield contest.measure()
