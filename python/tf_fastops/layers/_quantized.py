"""What Keras's layers become in `quantize_model`.

A layer changes its class in place, so every graph, list and attribute that holds it stays right.
"""

import contextlib
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from .. import _internals
from ._base import register
from ._contraction import DENSE, Contraction
from ._packed import PackedMatrix, Packing


class Matrix(NamedTuple):
    """One of a float layer's weights, by its public name."""

    name: str
    contraction: Contraction

    def values(self, layer: keras.Layer) -> np.ndarray:
        """[length, units] in float32, with any LoRA weights merged in."""
        weight = keras.ops.convert_to_numpy(getattr(layer, self.name))
        return self.contraction.matrix(weight.astype(np.float32, copy=False))


def matrices_of(layer: Any) -> list[Matrix]:
    if not isinstance(layer, layers.Embedding):
        equation = layer.equation if isinstance(layer, layers.EinsumDense) else DENSE
        return [Matrix("kernel", Contraction(equation, tuple(layer.kernel.shape)))]
    shape = (layer.input_dim, layer.output_dim)
    matrices = [Matrix("embeddings", Contraction("...b,ab->...a", shape))]
    if not getattr(layer, "tie_weights", True):
        matrices.append(Matrix("reverse_embeddings", Contraction(DENSE, shape[::-1])))
    return matrices


def new_packed(layer: keras.Layer, packing: Packing) -> list[PackedMatrix]:
    """Zeros for each matrix of a float layer, which is left as it is."""
    with contextlib.ExitStack() as scopes:
        for name in (layer.path or layer.name).split("/"):
            scopes.enter_context(keras.name_scope(name))
        return [
            PackedMatrix(each.units, each.length, packing, f"packed_{name}")
            for name, each in matrices_of(layer)
        ]


def become_quantized(layer: Any, packed: list[PackedMatrix]) -> None:
    """Exchanges a float layer's matrices for those of `new_packed`."""
    matrices = matrices_of(layer)
    dropped = [v for v in _internals.own_variables(layer) if v is not getattr(layer, "bias", None)]
    _internals.exchange_state(layer, dict.fromkeys(map(id, dropped)))
    layer.__class__ = quantized_class(layer)
    layer.lora_enabled, layer.lora_rank, layer.lora_alpha = False, None, None
    layer.packing, layer.contraction = packed[0].packing, matrices[0].contraction
    with _internals.unlocked(layer):
        for matrix, weights in zip(matrices, packed, strict=True):
            setattr(layer, f"packed_{matrix.name}", weights)


class _Quantized(keras.Layer):
    """From a config, it is built as the float layer, and then quantised with zeros."""

    float_class: ClassVar[Any]

    def __init__(self, *args: Any, packing: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.packing = Packing(**packing)

    def build(self, input_shape: Any = None) -> None:
        if self.built:
            return
        self.__class__ = float_class = self.float_class
        float_class.build(self, input_shape)
        become_quantized(self, new_packed(self, self.packing))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "packing": self.packing._asdict()}

    # Keras's class would look for its float matrix.
    save_own_variables = keras.Layer.save_own_variables
    load_own_variables = keras.Layer.load_own_variables

    def quantize(self, *args: Any, **kwargs: Any) -> None:
        raise ValueError(f"{self.name} is already quantised, by fo.quantize_model")

    def enable_lora(self, *args: Any, **kwargs: Any) -> None:
        raise ValueError(f"{self.name} is quantised; enable and train LoRA before quantize_model")


class _Projection(_Quantized):
    @property
    def kernel(self) -> tf.Tensor:
        """Decoded at each use."""
        return tf.cast(self.contraction.kernel(self.packed_kernel.rows()), self.compute_dtype)

    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        x = keras.ops.cast(inputs, self.compute_dtype)
        if self.contraction.is_one_product:
            y = self.contraction.output(self.packed_kernel.times(self.contraction.rows(x)))
        else:
            y = tf.einsum(self.equation, x, self.kernel)
        if self.bias is not None:
            y = keras.ops.add(y, self.bias)
        return y if self.activation is None else self.activation(y)


@register
class QuantizedDense(_Projection, layers.Dense):
    float_class = layers.Dense


@register
class QuantizedEinsumDense(_Projection, layers.EinsumDense):
    float_class = layers.EinsumDense


class _Table(_Quantized):
    @property
    def embeddings(self) -> tf.Tensor:
        """Decoded at each use."""
        return tf.cast(self.packed_embeddings.rows(), self.compute_dtype)

    def call(self, inputs: Any) -> tf.Tensor:
        if inputs.dtype not in (tf.int32, tf.int64):
            inputs = tf.cast(inputs, tf.int32)
        return tf.cast(self.packed_embeddings.rows(inputs), self.compute_dtype)


@register
class QuantizedEmbedding(_Table, layers.Embedding):
    float_class = layers.Embedding


QUANTIZED_CLASSES: list[Any] = [QuantizedDense, QuantizedEinsumDense, QuantizedEmbedding]

if hasattr(layers, "ReversibleEmbedding"):  # from Keras 3.13

    @register
    class QuantizedReversibleEmbedding(_Table, layers.ReversibleEmbedding):
        float_class = layers.ReversibleEmbedding

        def call(self, inputs: Any, reverse: bool = False) -> tf.Tensor:
            if not reverse:
                rows = super().call(inputs)
                if self.mask_zero:
                    _internals.set_mask(rows, tf.not_equal(inputs, 0))
                return rows
            packed = self.packed_embeddings if self.tie_weights else self.packed_reverse_embeddings
            logits = packed.times(tf.cast(inputs, self.reverse_dtype or self.compute_dtype))
            cap = self.logit_soft_cap
            return logits if cap is None else tf.tanh(logits / cap) * cap

    QUANTIZED_CLASSES.insert(0, QuantizedReversibleEmbedding)


def quantized_class(layer: keras.Layer) -> Any:
    """None for a layer of another kind."""
    return next((each for each in QUANTIZED_CLASSES if isinstance(layer, each.float_class)), None)


def is_quantized(layer: keras.Layer) -> bool:
    return isinstance(layer, _Quantized)


class _Attention(keras.Layer):
    """Keras's attention makes its projections in `build`, and its config does not list them."""

    def __init__(self, *args: Any, packings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.packings = packings

    def build(self, query_shape: Any, value_shape: Any, key_shape: Any = None) -> None:
        super().build(query_shape, value_shape, key_shape)
        for layer in _internals.layers_in(self):
            if layer is not self and layer.name in self.packings:
                become_quantized(layer, new_packed(layer, Packing(**self.packings[layer.name])))

    def get_config(self) -> dict[str, Any]:
        packings = {name: dict(packing) for name, packing in self.packings.items()}
        return {**super().get_config(), "packings": packings}


@register
class QuantizedMultiHeadAttention(_Attention, layers.MultiHeadAttention):
    pass


@register
class QuantizedGroupQueryAttention(_Attention, layers.GroupQueryAttention):
    pass


def note_quantized_projections(layer: Any) -> None:
    """Lets a layer of Keras's attention rebuild them from its config."""
    for quantized in (QuantizedMultiHeadAttention, QuantizedGroupQueryAttention):
        if type(layer) is quantized.__bases__[1]:
            inner = filter(is_quantized, _internals.layers_in(layer))
            if packings := {each.name: each.packing._asdict() for each in inner}:
                layer.__class__, layer.packings = quantized, packings
