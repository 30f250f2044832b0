"""Products with packed weights, beside float weights and beside other libraries' packed ones."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Call, Composition, Library, Task, Tensors


@functools.lru_cache(maxsize=3)
def _matrix(units: int, length: int, dtype: Any, format: str, group: int) -> Arrays:
    weights = tf.random.stateless_normal([units, length], [0, 0])
    packed = fo.hadamard_quantize(weights, format, group_size=group)
    rows = fo.hadamard_dequantize(packed, dtype=dtype)
    tensors = {"codes": packed.codes, "scales": packed.scales, "rows": rows}
    return {name: t.numpy() for name, t in (tensors | {"kernel": tf.transpose(rows)}).items()}


@dataclass(frozen=True)
class QuantizedMatmul(Task):
    """One product with each of several copies of a matrix, which together overflow the cache."""

    rows: int
    units: int
    length: int
    dtype: Any = np.float32
    format: str = "int4"
    group: int = 128
    packed_bytes: int = 100_000_000  # of all copies; twice an H100's cache

    @property
    def copies(self) -> range:
        each = self.units * self.length // (1 if self.format == "int8" else 2)
        return range(1 if self.rows > 1000 else -(-self.packed_bytes // each))

    @property
    def name(self) -> str:
        sizes = f"{len(self.copies)}×{self.units}×{self.length}"
        return f"quantized_matmul {self.format}/{self.group} {sizes} {self.rows}"

    def _weights(self, copy: int) -> Arrays:
        return _matrix(self.units, self.length, self.dtype, self.format, self.group)

    def data(self) -> Arrays:
        x = {"x": noise((self.rows, self.length), self.dtype)}
        return {f"{n}{i}": a for i in self.copies for n, a in (self._weights(i) | x).items()}

    def _joined(self, products: Any) -> tf.Tensor:
        return tf.concat(list(map(products, self.copies)), 0)

    def ours(self, t: Tensors) -> tf.Tensor:
        def product(i: int) -> tf.Tensor:
            weights = fo.Quantized(t[f"codes{i}"], t[f"scales{i}"], self.format, signs="fixed")
            return fo.quantized_matmul(t[f"x{i}"], weights)

        return self._joined(product)

    def composed(self, t: Tensors) -> tf.Tensor:
        return self._joined(lambda i: tf.matmul(t[f"x{i}"], t[f"kernel{i}"]))

    def _transposed(self, t: Tensors) -> tf.Tensor:
        return self._joined(lambda i: tf.matmul(t[f"x{i}"], t[f"rows{i}"], transpose_b=True))

    def compositions(self) -> Iterator[Composition]:
        yield Composition("tf.matmul", self.composed, xla=False)
        yield Composition("tf.matmul, transposed", self._transposed, xla=False)
        yield Composition("TF + XLA", self.composed, xla=True)


@dataclass(frozen=True)
class AgainstOtherQuantizers(QuantizedMatmul):
    tolerance = 0.2  # Keras rounds the weights again

    def _weights(self, copy: int) -> Arrays:
        """ONNX Runtime would keep one of several equal matrices."""
        arrays = super()._weights(copy)
        axes = {"codes": 0, "scales": 0, "kernel": 1}
        return {name: np.roll(arrays[name], copy, axis) for name, axis in axes.items()}

    def _joined(self, products: Any) -> tf.Tensor:
        return tf.cast(super()._joined(products), tf.float32)

    def compositions(self) -> Iterator[Composition]:
        for mode in ("int8", "int4"):
            layers = [self._keras_layer(mode, copy) for copy in self.copies]

            def formula(t: Tensors, layers: list[Any] = layers) -> tf.Tensor:
                return self._joined(lambda i: layers[i](t[f"x{i}"]))

            yield Composition(f"Keras's {mode} + XLA", formula, xla=True)

    def _keras_layer(self, mode: str, copy: int) -> keras.Layer:
        layer = keras.layers.Dense(self.units, use_bias=False, dtype=np.dtype(self.dtype).name)
        layer.build((None, self.length))
        layer.set_weights([self._weights(copy)["kernel"]])
        layer.quantize(mode)
        return layer

    def libraries(self) -> Iterator[Library]:
        for name, level in {"ONNX Runtime": 1, "ONNX Runtime, int8 x": 4}.items():
            yield Library(name, "onnxruntime", functools.partial(self._onnx, level), "numpy")

    def _onnx(self, accuracy_level: int, t: Tensors) -> Call:
        """MatMulNBits on our codes. It is not charged for the rotation."""
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        sizes: dict[str, Any] = {
            "K": self.length,
            "N": self.units,
            "bits": 4,
            "block_size": self.group,
        }
        options: dict[str, Any] = {"domain": "com.microsoft", "accuracy_level": accuracy_level}
        nodes, weights = [], []
        for i in self.copies:
            offset = (t[f"codes{i}"] ^ 0x88).reshape(self.units, -1, self.group // 2)
            weights.append(numpy_helper.from_array(offset, f"codes{i}"))
            weights.append(numpy_helper.from_array(t[f"scales{i}"], f"scales{i}"))
            names = ["x", f"codes{i}", f"scales{i}"]
            nodes.append(helper.make_node("MatMulNBits", names, [f"y{i}"], **options, **sizes))
        nodes.append(helper.make_node("Concat", [f"y{i}" for i in self.copies], ["y"], axis=0))
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
        sets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(nodes, "products", [x], [y], weights)
        model = helper.make_model(graph, opset_imports=sets, ir_version=9)
        settings = onnxruntime.SessionOptions()
        # Its idle threads would take the cores from the next contender.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
        signs, block = fo.random_signs(self.length, 0), self.length & -self.length
        rotated = fo.hadamard_transform(t["x0"], normalize=True, block_size=block, signs=signs)
        return functools.partial(session.run, None, {"x": rotated.numpy()})
