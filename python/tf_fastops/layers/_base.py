"""What every layer shares."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from .. import _convert
from ._settings import check_backend

Shape = tuple[int | None, ...]

# Saved files name a layer as "tf_fastops>Class".
register = keras.saving.register_keras_serializable(package="tf_fastops")


class _CastingWeights(keras.layers.Layer):
    """Weights read as the compute dtype only while some layer is being called."""

    def call(self, trace: Callable[[], Any]) -> Any:
        return trace()


class Layer(keras.layers.Layer):
    # The constructor's arguments, each kept in an attribute of the same name.
    _arguments: ClassVar[tuple[str, ...]] = ()

    def __init__(self, **kwargs: Any) -> None:
        check_backend()
        super().__init__(**kwargs)

    def get_config(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._arguments}
        plain = {n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in values.items()}
        return {**super().get_config(), **plain}

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        # Always trace `call`, so that the ops check shapes while the model is being built. A
        # nested model or a wrapper comes here past `__call__`, so cast as that does.
        args, kwargs = keras.tree.map_structure(self._cast, (args, kwargs))
        trace = functools.partial(keras.Operation.compute_output_spec, self, *args, **kwargs)
        if self.compute_dtype == self.variable_dtype:
            return trace()
        return _CastingWeights(dtype=self.dtype_policy, name=self.name)(trace=trace)

    def _cast(self, value: Any) -> Any:
        is_float = isinstance(value, keras.KerasTensor) and "float" in value.dtype
        if not (is_float and self.autocast):
            return value
        return keras.KerasTensor(value.shape, self.input_dtype, sparse=value.sparse)

    def _traced_shape(self, inputs: Any) -> Any:
        """The shapes that `call` gives for these symbolic inputs."""
        return keras.tree.map_structure(lambda out: out.shape, self.compute_output_spec(inputs))

    def _symbolic(self, shape: Shape) -> keras.KerasTensor:
        return keras.KerasTensor(shape, self.compute_dtype)

    def _unpack(self, inputs: Any, *names: str, optional: str | None = None) -> list[Any]:
        """The list of inputs, with None for an optional last one that is left out."""
        most = len(names) + (optional is not None)
        is_list = isinstance(inputs, list | tuple) and not hasattr(inputs, "_fields")
        if is_list and len(names) <= len(inputs) <= most:
            return [*inputs, None][:most]
        wanted = f"[{', '.join(names)}]"
        wanted += f" or [{', '.join(names)}, {optional}]" if optional else ""
        got = f"a list of {len(inputs)}" if is_list else f"one {type(inputs).__name__}"
        raise ValueError(f"{type(self).__name__} was called on {got}; it takes {wanted}")

    def _add_array(self, name: str, array: np.ndarray, trainable: bool = True) -> keras.Variable:
        """A weight that starts as `array`. Integers are int64, which may live on a GPU."""
        return self.add_weight(
            name=name,
            shape=array.shape,
            dtype="int64" if array.dtype.kind == "i" else None,
            initializer=lambda shape, dtype: tf.cast(array, dtype),
            trainable=trainable,
        )


def at_least(least: int, name: str, value: Any) -> int:
    if (number := _convert.integer(name, value)) < least:
        raise ValueError(f"{name} is {number}; it must be at least {least}")
    return number
