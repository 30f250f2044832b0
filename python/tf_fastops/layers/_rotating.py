"""Rewrites a model so that its Dense layers work in a rotated basis."""

import collections
import warnings
from typing import Any

import keras

from .. import _convert
from .._hadamard import hadamard_transform, random_signs
from .._hadamard.matrices import base_matrix
from .._internals import layers_in, own_variables
from ._copying import Copies
from ._hadamard import Hadamard

_LARGEST_ORDER = 64  # a larger base matrix costs more time than its longer block is worth
_MOST_NAMED = 5
_PROJECTIONS = (keras.layers.Dense, keras.layers.EinsumDense)


def rotate_dense(model: keras.Model, seed: int = 0, *, name: str | None = None) -> keras.Model:
    """Return a copy that computes the same, with a rotated input and kernel for each `Dense`.

    A rotation spreads out large values, so the copy loses less in `quantize("int8")`. A `Hadamard`
    layer comes before each `Dense`, which keeps its name, takes in its LoRA weights, and drops its
    kernel constraint. A warning names the layers that stay as they were. The copy is not compiled.
    If none can be rotated, or a layer cannot be copied, it raises.

    Args:
        model: A built Sequential or functional model. It is left alone.
        seed: For the rotations' signs.
        name: The copy's name; by default the model's.

    Example:
        >>> model = keras.Sequential([keras.Input([64]), keras.layers.Dense(8, name="head")])
        >>> [layer.name for layer in fo.rotate_dense(model).layers]
        ['head_rotation', 'head']
    """
    if not _is_graph(model):
        raise TypeError(f"model is {model!r}; it must be a Sequential or functional Keras model")
    if not model.built:
        raise ValueError("model is not built; give it a keras.Input, or call it once")
    rewriter = _Rewriter(model, _convert.integer("seed", seed))
    rotated = rewriter.graph(model, name or model.name)
    missed = "; ".join(rewriter.missed[:_MOST_NAMED])
    missed += f"; and {more} more" if (more := len(rewriter.missed) - _MOST_NAMED) > 0 else ""
    if not rewriter.rotations:
        why = f"It cannot reach {missed}; quantize_model can" if missed else "It has no Dense"
        raise ValueError(f"rotate_dense can rotate nothing in {model.name}. {why}")
    if missed:
        warnings.warn(f"rotate_dense could not reach {missed}", stacklevel=2)
    return rotated


def _is_graph(layer: Any) -> bool:
    """Whether it is a model that only calls its layers. A subclass may do more."""
    if not isinstance(layer, keras.Model):
        return False
    owner = next(base for base in type(layer).__mro__ if "call" in vars(base))
    return owner is keras.Sequential or (
        issubclass(owner, keras.Function) and owner.__module__.startswith("keras.")
    )


def _block_size(length: int) -> int:
    """The longest block that divides `length` and has a small base matrix."""
    longest = 1
    for odd in range(1, _LARGEST_ORDER, 2):
        size = odd * (length & -length)
        try:
            if length % size == 0 and len(base_matrix(size)) <= _LARGEST_ORDER:
                longest = size
        except ValueError:  # there is no transform of this size
            continue
    return longest


def _obstacle(layer: keras.Layer) -> str | None:
    if type(layer) is not keras.layers.Dense:
        return f"its class is {type(layer).__name__}"
    if layer.quantization_mode:
        return "it is quantised already"
    if layer.kernel.shape[0] % 2:
        return f"it has an odd number of inputs, {layer.kernel.shape[0]}"
    given = getattr(layer, "input", None)
    if given is not None and (
        given.sparse or given.ragged or not keras.backend.is_float_dtype(given.dtype)
    ):
        return "its input is not a dense float tensor"
    return None


class _Rewriter:
    def __init__(self, model: keras.Model, seed: int) -> None:
        self.missed: list[str] = []
        self._seed = seed
        self._names = {layer.name for layer in layers_in(model)}
        self._copier = Copies()
        self._copies = self._copier.by_original  # so that what is shared stays shared
        # The Dense layers that something other than a graph uses, and which must stay as they are.
        layers = layers_in(model)
        owners = collections.Counter(id(v) for each in layers for v in own_variables(each))
        self._shared = {
            id(e) for each in layers if not _is_graph(each) for e in layers_in(each)[1:]
        }
        self._shared |= {id(e) for e in layers if any(owners[id(v)] > 1 for v in own_variables(e))}
        self.rotations: dict[int, Hadamard] = {}  # by the copy that each comes before

    def graph(self, model: keras.Model, name: str) -> keras.Model:
        if isinstance(model, keras.Sequential):
            return self._sequence(model, name)
        # A new view of the graph, since Keras would also clone a compiled model's loss and metrics.
        view = keras.Model(model.input, model.output, name=name)
        result = keras.models.clone_model(view, clone_function=self._copy, call_function=self._call)
        if not model.trainable:
            result.trainable = False
        return result

    def _sequence(self, model: keras.Sequential, name: str) -> keras.Sequential:
        layers = [
            keras.Input(batch_shape=x.shape, dtype=x.dtype, sparse=x.sparse, name=x.name)
            for x in getattr(model, "inputs", [])
        ]
        layers = layers if len(layers) == 1 else []
        for layer in map(self._copy, model.layers):
            rotation = self.rotations.get(id(layer))
            layers += [layer] if rotation is None else [rotation, layer]
        return keras.Sequential(layers, trainable=model.trainable, name=name)

    def _call(self, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if (rotation := self.rotations.get(id(layer))) is None:
            return layer(*args, **kwargs)
        x = args[0] if args else kwargs.pop("inputs")
        return layer(rotation(x), *args[1:], **kwargs)

    def _copy(self, layer: Any) -> Any:
        if id(layer) not in self._copies:
            self._copies[id(layer)] = self._new_copy(layer)
        return self._copies[id(layer)]

    def _new_copy(self, layer: Any) -> Any:
        if not isinstance(layer, keras.Layer):  # one of keras.ops
            return type(layer).from_config(layer.get_config())
        if isinstance(layer, keras.layers.Lambda):  # it has no state, and a copy loses its globals
            return layer
        if _is_graph(layer):
            return self.graph(layer, layer.name)
        if not isinstance(layer, _PROJECTIONS):
            if inner := [each.name for each in layers_in(layer) if isinstance(each, _PROJECTIONS)]:
                self.missed.append(f"{', '.join(inner[:_MOST_NAMED])} (inside {layer.name})")
        elif id(layer) in self._shared:
            self.missed.append(f"{layer.name} (another layer uses it or its weights)")
        elif obstacle := _obstacle(layer):
            self.missed.append(f"{layer.name} ({obstacle})")
        else:
            return self._rotated(layer)
        return self._copier.of(layer)

    def _rotated(self, dense: keras.layers.Dense) -> keras.layers.Dense:
        """x W = (R x)(R W), since R is orthogonal."""
        length = dense.kernel.shape[0]
        block = _block_size(length)
        activation = dense.activation
        if isinstance(activation, keras.Layer):
            activation = self._copy(activation)
        changes = {"activation": activation, "kernel_constraint": None, "lora_rank": None}
        parts = ("kernel_initializer", "bias_initializer", "kernel_regularizer", "bias_regularizer")
        kept = {
            name: getattr(dense, name)
            for name in (*parts, "activity_regularizer", "bias_constraint")
        }
        result = keras.layers.Dense.from_config(dense.get_config() | kept | changes)
        result.build((None, length))
        signs = random_signs(length, self._seed)
        kernel = keras.ops.cast(dense.kernel, dense.variable_dtype)
        result.kernel.assign(
            hadamard_transform(kernel, normalize=True, axis=0, block_size=block, signs=signs)
        )
        if dense.use_bias:
            result.bias.assign(dense.bias)

        name = f"{dense.name}_rotation"
        while name in self._names:
            name += "_again"
        self._names.add(name)
        self.rotations[id(result)] = Hadamard(
            block_size=block, signs_seed=self._seed, dtype=dense.dtype_policy, name=name
        )
        return result
