"""Registers gradients that name their inputs, some of which an op may lack."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ._native import ops

Named = dict[str, Any]
Gradient = Callable[..., Named]


def gradient_of(op_name: str, signature: str) -> Callable[[Gradient], Gradient]:
    """Register `function(op, inputs, *output_gradients)`, which returns gradients by input name.

    `signature` lists the op's inputs. An optional one ends in "?", and is None when left out.
    """

    def register(function: Gradient) -> Gradient:
        @tf.RegisterGradient(op_name)
        def gradient(op: tf.Operation, *grads: Any) -> list[tf.Tensor | None]:
            names = [word.rstrip("?") for word in signature.split()]
            present = [
                name
                for name, word in zip(names, signature.split(), strict=True)
                if word == name or op.get_attr(f"num_{name}")
            ]
            given = map(_kept_fixed, op.inputs)
            inputs = dict.fromkeys(names) | dict(zip(present, given, strict=True))
            dense = [None if grad is None else tf.convert_to_tensor(grad) for grad in grads]
            results = function(op, inputs, *dense)
            return [results.get(name) for name in present]

        return function

    return register


def _crosses_graphs_under_xla(tensor: tf.Tensor) -> bool:
    """Whether the gradient of a loop or a branch is reading a tensor of its forward pass."""
    return (
        tf.is_symbolic_tensor(tensor)
        and tensor.graph is not tf.compat.v1.get_default_graph()
        and tf.__internal__.get_enclosing_xla_context() is not None
    )


def in_forward_pass(function: Callable[[tf.Tensor], tf.Tensor], tensor: tf.Tensor) -> tf.Tensor:
    """`function(tensor)`, computed where XLA still sees the forward tensor's shape as static."""
    if not _crosses_graphs_under_xla(tensor):
        return function(tensor)
    with tensor.graph.as_default():
        return function(tensor)


def _kept_fixed(tensor: tf.Tensor) -> tf.Tensor:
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


def attributes(op: tf.Operation, *names: str) -> Named:
    values = {name: op.get_attr(name) for name in names}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def is_recorded() -> bool:
    """Whether a tape is active, so that an op should keep what its gradient needs."""
    # Nothing public tells. This is what the wrappers that TensorFlow generates for ops ask.
    return bool(ops._execute.must_record_gradient())


def needed(op: tf.Operation, position: int) -> bool:
    """False if an eager tape has no use for this input's gradient. Graphs prune by themselves."""
    return position not in (getattr(op, "skip_input_indices", None) or ())
