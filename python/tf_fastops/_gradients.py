"""Registers gradients that name their inputs, some of which an op may lack."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ._internals import is_recorded as is_recorded
from ._internals import unwanted_gradients
from ._node import in_forward_pass as in_forward_pass
from ._node import kept_fixed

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
            given = map(kept_fixed, op.inputs)
            inputs = dict.fromkeys(names) | dict(zip(present, given, strict=True))
            dense = [None if grad is None else tf.convert_to_tensor(grad) for grad in grads]
            results = function(op, inputs, *dense)
            return [results.get(name) for name in present]

        return function

    return register


def attributes(op: tf.Operation, *names: str) -> Named:
    values = {name: op.get_attr(name) for name in names}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def needed(op: tf.Operation, position: int) -> bool:
    return position not in unwanted_gradients(op)
