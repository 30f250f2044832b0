"""One use of an op, as its gradient and its `vectorized_map` rule see it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from . import _internals

Named = dict[str, Any]


@functools.cache
def _arguments(op_name: str) -> list[tuple[str, str]]:
    """Each input's name, and for an optional one the attribute that counts it."""
    return [(a.name, a.number_attr) for a in _internals.definition_of(op_name).input_arg]


class Node:
    """`inputs` has the op's tensors by name, with None for an optional one that is left out."""

    def __init__(self, op: tf.Operation, tensors: Sequence[tf.Tensor]) -> None:
        arguments = _arguments(op.type)
        self._op = op
        self.present = [name for name, count in arguments if not count or op.get_attr(count)]
        self.inputs: Named = {name: None for name, _ in arguments}
        self.inputs.update(zip(self.present, tensors, strict=True))

    @property
    def outputs(self) -> Sequence[tf.Tensor]:
        outputs: Sequence[tf.Tensor] = self._op.outputs
        return outputs

    def output(self, name: str) -> tf.Tensor | None:
        """None if it is an optional one that was not asked for."""
        arguments = _internals.definition_of(self._op.type).output_arg
        names = [a.name for a in arguments if not a.number_attr or self.attribute(a.number_attr)]
        return self.outputs[names.index(name)] if name in names else None

    def attribute(self, name: str) -> Any:
        value = self._op.get_attr(name)
        return value.decode() if isinstance(value, bytes) else value

    def attributes(self, *names: str) -> Named:
        return {name: self.attribute(name) for name in names}

    def needs(self, name: str) -> bool:
        """Whether this input is there, and its gradient may be used."""
        unwanted = _internals.unwanted_gradients(self._op)
        return name in self.present and self.present.index(name) not in unwanted


def _gradients(function: Callable[..., Any], tensors: Named, grads: Any) -> Named:
    """Of `function(tensors)`, which gives a tensor or a list, as `grads` is."""
    # Copies, since the gradients of a tensor that is given twice would be added up.
    copies = {name: tf.identity(x) for name, x in tensors.items() if x is not None}
    if not tf.executing_eagerly():  # where forward mode stops every tape
        results = tf.gradients(function(copies), list(copies.values()), grads)
    else:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(copies)
            outputs = function(copies)
        results = tape.gradient(outputs, list(copies.values()), grads)
    return {
        name: tf.zeros_like(copies[name]) if result is None else tf.convert_to_tensor(result)
        for name, result in zip(copies, results, strict=True)
    }


def pull_back(forward: Callable[..., tf.Tensor], node: Node, names: str, grad: tf.Tensor) -> Named:
    """The gradients of `forward`, which stands in for the op and takes the inputs so named."""
    tensors = {name: node.inputs.get(name) for name in names.split()}
    return _gradients(lambda given: forward(*map(given.get, tensors)), tensors, grad)


def pull_back_twice(
    forward: Callable[..., tf.Tensor], node: Node, names: Sequence[str], steps: Named
) -> Named:
    """The same for the op that is its gradient. `steps` has the gradients of that op's outputs."""

    def firsts(given: Named) -> list[tf.Tensor]:
        results = _gradients(
            lambda own: forward(*map((given | own).get, names)),
            {name: given[name] for name in steps},
            given["backprop"],
        )
        return list(results.values())

    tensors = {name: node.inputs[name] for name in (*names, "backprop")}
    return _gradients(firsts, tensors, list(steps.values()))


def _crosses_graphs_under_xla(tensor: tf.Tensor) -> bool:
    """Whether the gradient of a loop or a branch is reading a tensor of its forward pass."""
    return (
        tf.is_symbolic_tensor(tensor)
        and tensor.graph is not tf.compat.v1.get_default_graph()
        and _internals.under_xla()
    )


def in_forward_pass(function: Callable[[tf.Tensor], tf.Tensor], tensor: tf.Tensor) -> tf.Tensor:
    """`function(tensor)`, computed where XLA still sees the forward tensor's shape as static."""
    if not _crosses_graphs_under_xla(tensor):
        return function(tensor)
    with tensor.graph.as_default():
        return function(tensor)


def kept_fixed(tensor: tf.Tensor) -> tf.Tensor:
    """An input of a forward op. If it is a size, XLA still knows it in the gradient.

    What the gradient of a loop or a branch keeps of the forward pass is data to XLA, but its shape
    is not. So a size travels as the length of a tensor, whose values nothing reads.
    """
    if not (_crosses_graphs_under_xla(tensor) and tensor.dtype.is_integer and tensor.shape == []):
        return tensor
    if (known := tf.get_static_value(tensor)) is not None:
        return tf.constant(known, tensor.dtype)
    ruler = in_forward_pass(lambda size: tf.zeros([size], tf.bool), tensor)
    return tf.shape(ruler, tensor.dtype)[0]
