"""A dense layer for each type of row."""

import math
from typing import Any

import keras
import tensorflow as tf

from .. import _convert
from .._graph.segment_matmul import segment_matmul
from .._scatter.gather import gather
from .._scatter.segments import Segments
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._indices import as_index
from ._settings import refuse_keras_2


@register
class SegmentDense(Layer):
    """`activation(x[i] @ kernel[index[i]] + bias[index[i]])` of `[x, index]`; 0 for padding.

    `x` is [N, features], and `index` may be a `fo.Segments`. Each matrix starts as `Dense`'s does.

    Example:
        >>> fo.layers.SegmentDense(4, num_segments=3)([np.ones((2, 5)), np.array([2, 0])]).shape
        TensorShape([2, 4])
    """

    _arguments = ("units", "num_segments", "use_bias", "validate")

    def __init__(
        self,
        units: int,
        num_segments: int,
        activation: Any = None,
        use_bias: bool = True,
        *,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = at_least(1, "units", units)
        self.num_segments = at_least(1, "num_segments", num_segments)
        self.activation = keras.activations.get(activation)
        self.use_bias = bool(use_bias)
        self.validate = bool(validate)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"activation": keras.activations.serialize(self.activation)}

    def build(self, input_shape: Any) -> None:
        x = tuple(self._unpack(input_shape, "x", "index")[0])
        if len(x) != 2 or x[1] is None:
            raise ValueError(f"x has shape {x}; it must be [N, features], features known")
        shape = (self.num_segments, x[1], self.units)
        _convert.check_memory("num_segments * units", shape[0] * shape[2], 4 * math.prod(shape))
        # Keras's own Glorot would count the segments into both fans.
        limit = math.sqrt(6 / (x[1] + self.units))
        initializer = keras.initializers.RandomUniform(-limit, limit)
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=initializer)
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=shape[::2], initializer="zeros")

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        refuse_keras_2(self)
        x, index = self._unpack(inputs, "x", "index")
        index = as_index(index, _masks.each(mask, 2)[1])
        if not isinstance(index, Segments):
            index = Segments.from_index(index, self.num_segments, validate=self.validate)
        y = segment_matmul(x, self.kernel, index, validate=self.validate)
        count = _convert.length("offsets", index.offsets, 0) - 1  # a Segments may have fewer
        if self.use_bias:
            y += gather(self.bias[:count], index, 0)
        if self.activation is keras.activations.linear:
            return y
        is_real = gather(tf.ones([count, 1]), index, 0) > 0
        return tf.where(is_real, self.activation(y), tf.zeros([], y.dtype))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_x, of_index = _masks.each(mask, 2)
        return _masks.both(of_x, _masks.only(of_index))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (input_shape[0][0], self.units)
