"""What every task provides."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from harness import Arrays

Tensors = dict[str, Any]
Formula = Callable[[Tensors], Any]
Call = Callable[[], list[Any]]


class Composition(NamedTuple):
    """A peer made of TensorFlow's own ops."""

    name: str
    formula: Formula
    xla: bool


class Library(NamedTuple):
    """A peer that runs where `module` is installed. `build` takes its framework's tensors."""

    name: str
    module: str
    build: Callable[[Tensors], Call]
    framework: str = "torch"


class Task:
    """A call returns the formula's output, and then its gradient in each of `sources`.

    The output's own gradient is `backprop` of the data, or 1 for a loss.
    """

    tolerance = 0.005

    @property
    def sources(self) -> tuple[str, ...]:
        return ()

    def data(self) -> Arrays:
        raise NotImplementedError

    def prepare(self, t: Tensors) -> Tensors:
        """What `ours` takes. This is not timed."""
        return t

    def ours(self, t: Tensors) -> Any:
        raise NotImplementedError

    def composed(self, t: Tensors) -> Any:
        raise NotImplementedError

    def compositions(self) -> Iterator[Composition]:
        yield Composition("TF ops", self.composed, xla=False)
        yield Composition("TF + XLA", self.composed, xla=True)

    def libraries(self) -> Iterator[Library]:
        yield from ()

    def in_torch(self, formula: Callable[[], Any], t: Tensors) -> Call:
        """A call of a PyTorch formula on `t`, with the same gradients as ours."""
        import torch

        sources = [t[name].requires_grad_() for name in self.sources]

        def call() -> list[Any]:
            output = formula()
            if not sources:
                return [output]
            return [output, *torch.autograd.grad(output, sources, t.get("backprop"))]

        return call
