"""Every private name of TensorFlow and Keras that the package uses, each with its reason."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.eager import execute
from tensorflow.python.framework import config, op_def_registry
from tensorflow.python.ops.parallel_for import pfor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# `type(x) is EagerTensor` is the only test that is quick beside a small op.
EagerTensor = tf.__internal__.EagerTensor
# Nothing public lists the nodes of a SavedModel without running it.
SavedModel = saved_model_pb2.SavedModel


def as_written(function: _Function) -> _Function:
    """Keeps AutoGraph out: nothing here branches on a tensor, and it is slow, and warns."""
    # The mark that `do_not_convert` leaves, without its wrapper, which slows every eager call.
    vars(function)["autograph_info__"] = None
    return function


def under_xla() -> bool:
    """Whether the function being traced will be compiled. Nothing public tells."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def last_size(tensor: tf.Tensor) -> int | None:
    """None if it is not known, or there is no axis. `tensor.shape` takes as long as a small op."""
    sizes = tensor._shape_tuple()
    return sizes[-1] if sizes else None


def is_recorded() -> bool:
    """Whether a tape is active. This is what the wrappers that TensorFlow generates for ops ask."""
    return bool(execute.must_record_gradient())


def is_deterministic() -> bool:
    """Whether `enable_op_determinism` was called. Nothing public tells."""
    return bool(config.is_op_determinism_enabled())


def unwanted_gradients(op: tf.Operation) -> Any:
    """The positions of the inputs that an eager tape does not watch. Graphs prune by themselves."""
    return getattr(op, "skip_input_indices", None) or ()


def definition_of(op_name: str) -> Any:
    """An OpDef. The op that an eager tape gives to a gradient does not carry its own."""
    return op_def_registry.get(op_name)


def register_vectorized(
    op_name: str, rule: Callable[[tf.Operation, list[tf.Tensor], list[bool]], Any]
) -> None:
    """`rule(op, inputs, which are stacked)` gives stacked outputs, or None to have a loop run.

    `tf.vectorized_map` has no public way to learn of an op.
    """

    @pfor.RegisterPFor(op_name)
    def convert(call: Any) -> Any:
        outputs = rule(call.op, [i.t for i in call.inputs], [i.is_stacked for i in call.inputs])
        if outputs is None:
            raise pfor.ConversionNotImplementedError(f"{op_name} has no rule for these inputs")
        return [pfor.wrap(output) for output in outputs]


def refusing_to_be_split(dataset: tf.data.Dataset, complaint: str) -> tf.data.Dataset:
    """The dataset, but raising at `rebatch` and `unbatch`, which ask each spec for `_unbatch`.

    Keras rebatches a dataset for its replicas, and nothing public tells the dataset of that.
    """

    class WholeSpec(tf.TensorSpec):
        def _unbatch(self) -> Any:
            raise ValueError(complaint)

    first, *others = tf.nest.flatten(dataset.element_spec)
    specs = [WholeSpec(first.shape, first.dtype), *others]
    structure = tf.nest.pack_sequence_as(dataset.element_spec, specs)

    class Whole(dataset_ops.UnaryUnchangedStructureDataset):
        element_spec = structure

    return Whole(dataset, tf.data.experimental.to_variant(dataset))


def layers_in(layer: Any, recursive: bool = True) -> list[Any]:
    """A Keras layer, and all that are nested in it. Nothing public lists those."""
    return list(layer._flatten_layers(recursive=recursive))


def own_variables(layer: Any) -> list[Any]:
    """Those that a layer holds itself. Its public lists include its sublayers'."""
    return [*layer._trainable_variables, *layer._non_trainable_variables]


@contextlib.contextmanager
def unlocked(layer: Any) -> Iterator[None]:
    """Lets a built layer take new state, as Keras's own `quantize` does."""
    was_locked, layer._tracker.locked = layer._tracker.locked, False
    try:
        yield
    finally:
        layer._tracker.locked = was_locked


def exchange_state(layer: Any, by_id: dict[int, Any]) -> None:
    """Replaces some of a layer's variables and sublayers, or with None drops them.

    `del` would collect all garbage for each variable, and leave a sublayer listed.
    """
    lists = ("_layers", "_trainable_variables", "_non_trainable_variables")
    for old in [each for name in lists for each in getattr(layer, name) if id(each) in by_id]:
        layer._tracker.untrack(old)
    with unlocked(layer):
        for name, value in list(vars(layer).items()):
            if any(id(leaf) in by_id for leaf in tf.nest.flatten(value)):
                setattr(layer, name, tf.nest.map_structure(lambda x: by_id.get(id(x), x), value))


def forget_traces(layer: Any) -> None:
    """Has a layer's `tf.function`s, methods or attributes, traced anew. Nothing public does."""
    for owner in (layer, *type(layer).__mro__):
        for name, value in list(vars(owner).items()):
            if not isinstance(value, tf.__internal__.function.Function):
                continue
            if owner is layer:
                setattr(layer, name, value._clone(value.python_function))
            else:
                value._descriptor_cache.pop(layer, None)


def set_mask(tensor: tf.Tensor, mask: tf.Tensor) -> None:
    """For a layer whose `compute_mask` cannot tell, since it is not given the call's options."""
    tensor._keras_mask = mask


def inside_keras_2_call() -> bool:
    """Whether a layer of `tf_keras` is being called. It tells only its own layers."""
    legacy = sys.modules.get("tf_keras.src.engine.base_layer_utils")
    return bool(legacy and legacy.call_context().in_call)
