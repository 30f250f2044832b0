"""A task whose peer is its own portable form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tf_fastops as fo
from harness import Arrays

from ..tasks.base import Task, Tensors


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """Log-uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


@dataclass(frozen=True)
class AgainstPortable(Task):
    """For both passes, `arrays` gives a `backprop`, and `differentiated` names the inputs."""

    function: Callable[..., Any]
    arrays: Callable[[], Arrays]
    differentiated: tuple[str, ...] = ()
    tolerance: float = Task.tolerance

    @property
    def sources(self) -> tuple[str, ...]:
        return self.differentiated

    def data(self) -> Arrays:
        return self.arrays()

    def ours(self, t: Tensors) -> Any:
        return self.function(**{name: x for name, x in t.items() if name != "backprop"})

    def composed(self, t: Tensors) -> Any:
        with fo.portable():
            return self.ours(t)
