"""Copies layers so that they compute the same, and share what the originals share.

Keras copies a layer through its config and its weights. That loses an attribute that was set later,
draws again what `build` drew, confuses functions of one name, and doubles a shared sublayer.
"""

import copy
import inspect
from typing import Any

import keras

from .. import _internals

_OWN = (keras.Layer, keras.Variable, keras.Metric, keras.random.SeedGenerator)
_PLAIN = (bool, int, float, str, type(None))


class Copies:
    def __init__(self) -> None:
        self.by_original: dict[int, Any] = {}  # of layers and variables
        self._bookkeeping = set(vars(keras.Model()))

    def of(self, layer: keras.Layer) -> keras.Layer:
        try:
            with keras.saving.custom_object_scope(_custom_objects(layer)):
                result = copy.deepcopy(layer)
            self._mend(layer, result)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise ValueError(
                f"{layer.name} cannot be copied, as Keras cannot save and load it: {error}"
            ) from error
        return result

    def _mend(self, original: Any, result: Any) -> None:
        self.by_original[id(original)] = result
        for name, value in vars(original).items():
            if self._carries_over(original, name, value):
                vars(result)[name] = keras.tree.map_structure(lambda leaf: leaf, value)
        shared = {}
        for old, new in zip(_state(original), _state(result), strict=True):
            if (earlier := self.by_original.get(id(old), new)) is not new:
                shared[id(new)] = earlier
            elif id(old) not in self.by_original and isinstance(old, keras.Layer):
                self._mend(old, new)
            else:
                self.by_original[id(old)] = new
        if shared and isinstance(result, keras.Function | keras.Sequential):
            raise ValueError(f"{original.name} shares a layer with the model around it")
        _internals.exchange_state(result, shared)

    def _carries_over(self, layer: Any, name: str, value: Any) -> bool:
        leaves = keras.tree.flatten(value)
        if name.startswith("_self_") or any(
            isinstance(x, _OWN) or inspect.ismethod(x) for x in leaves
        ):
            return False  # TensorFlow's bookkeeping, or what the copy has its own of
        if name in self._bookkeeping:
            return isinstance(value, _PLAIN)
        if type(layer).__module__.startswith("keras."):
            return isinstance(value, _PLAIN) or inspect.isfunction(value)
        return True


def _state(layer: keras.Layer) -> list[Any]:
    return _internals.layers_in(layer, recursive=False)[1:] + _internals.own_variables(layer)


def _custom_objects(layer: keras.Layer) -> dict[str, Any]:
    """Its own classes and activations, so that copying needs none to be registered."""
    parts: list[Any] = [
        part
        for each in _internals.layers_in(layer)
        for part in (type(each), getattr(each, "activation", None))
    ]
    return {
        part.__name__: part
        for part in parts
        if hasattr(part, "__name__") and not part.__module__.startswith("keras.")
    }
