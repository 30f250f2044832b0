"""All that Python knows of an op, in one class."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from . import _internals
from ._node import Node, kept_fixed

_portable = contextvars.ContextVar("portable", default=False)
is_portable = _portable.get


class Known(NamedTuple):
    """A call whose result and gradient can be worked out by hand. The doctor runs these."""

    function: Callable[[tf.Tensor], tf.Tensor]
    argument: list[Any]
    result: list[float]
    gradient: list[float]  # of the sum of the results; empty if the op has none


class Primitive:
    """A subclass names its op, as in `class Gather(Primitive, op="FastopsGather")`.

    It gives those of these static methods that apply:
        native(*tensors, name=None, **options): Calls the op. Gradients call this directly.
        portable(*tensors, **options): The same from TensorFlow's own ops.
        gradient(node, *output_gradients): The gradients by input name. Without it there are none.
        vectorized(node, stacked): The outputs, if the inputs named in `stacked` have one more
            leading axis; or None, to have `tf.vectorized_map` run a loop.
    """

    native: ClassVar[Callable[..., Any]]
    portable: ClassVar[Callable[..., Any]]
    gradient: ClassVar[Callable[..., Mapping[str, Any]]]
    vectorized: ClassVar[Callable[..., Any]]
    known: ClassVar[Mapping[str, Known]] = {}
    by_op: ClassVar[dict[str, type["Primitive"]]] = {}

    def __init_subclass__(cls, op: str) -> None:
        Primitive.by_op[op] = cls
        if hasattr(cls, "gradient"):
            tf.RegisterGradient(op)(cls._differentiate)
        else:
            tf.no_gradient(op)
        if hasattr(cls, "vectorized"):
            _internals.register_vectorized(op, cls._vectorize)

    @classmethod
    def call(cls, *tensors: Any, **options: Any) -> Any:
        """What public functions call: the op, or inside `portable()` its portable form."""
        return (cls._call_portable if is_portable() else cls.native)(*tensors, **options)

    @classmethod
    def _call_portable(cls, *tensors: Any, name: str | None = None, **options: Any) -> Any:
        # The op, in a graph that is thrown away, checks the shapes and infers the outputs'.
        with tf.Graph().as_default():
            expected = cls.native(*tf.nest.map_structure(_placeholder, tensors), **options)
        with tf.name_scope(name or cls.__name__):
            results = cls.portable(*tensors, **options)
        for result, like in zip(tf.nest.flatten(results), tf.nest.flatten(expected), strict=True):
            if like.shape.num_elements() != 0:  # an op leaves an unwanted output empty
                result.set_shape(like.shape)
        return results

    @classmethod
    def _differentiate(cls, op: tf.Operation, *grads: Any) -> list[tf.Tensor | None]:
        node = Node(op, [kept_fixed(tensor) for tensor in op.inputs])
        dense = [None if grad is None else tf.convert_to_tensor(grad) for grad in grads]
        gradients = cls.gradient(node, *dense)
        return [gradients.get(name) for name in node.present]

    @classmethod
    def _vectorize(cls, op: tf.Operation, tensors: list[tf.Tensor], stacked: list[bool]) -> Any:
        node = Node(op, tensors)
        names = {name for name, has_axis in zip(node.present, stacked, strict=True) if has_axis}
        return cls.vectorized(node, names)


def _placeholder(value: Any) -> Any:
    if not tf.is_tensor(value):
        return value
    if value.shape.rank is None:
        raise ValueError(
            f"inside fo.portable(), {value} must have a known rank; give it with tf.ensure_shape"
        )
    return tf.compat.v1.placeholder(value.dtype, value.shape)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Within this context, build every function and layer from TensorFlow's own ops.

    They agree with the native ops on valid, finite input, and are slower. The context holds for
    this thread only, and a `tf.function` keeps the ops that it was first traced with.

    Example:
        >>> with fo.portable():
        ...     traced = tf.function(lambda: fo.gather([3.0, 7.0], [1])).get_concrete_function()
        >>> any(op.type.startswith("Fastops") for op in traced.graph.get_operations())
        False
    """
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)
