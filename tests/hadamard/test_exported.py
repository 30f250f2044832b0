"""Quantised models in LiteRT and ONNX."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_fastops as fo
from integration.onnx_runner import onnx_runner
from integration.test_export import litert_runner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("full_precision")]
RUNNERS = {"m.tflite": litert_runner, "m.onnx": onnx_runner}


def check_export(model, x, path, tolerance=1e-4):
    pytest.importorskip("tf2onnx" if path.suffix == ".onnx" else "ai_edge_litert")
    fo.export(model, path)
    (y,) = RUNNERS[path.name](path)(x=x).values()
    assert np.linalg.norm(y - model(x)) < tolerance * np.linalg.norm(y)
    return path.stat().st_size


class Decoding(layers.Layer):
    """A user's own layer, with packed weights as constants."""

    def build(self, shape):
        self.packed = fo.hadamard_quantize(tf.random.normal([2048, shape[-1]]), "mxfp4")

    def call(self, x):
        return x @ tf.transpose(fo.hadamard_dequantize(self.packed))


@pytest.mark.parametrize("name", RUNNERS)
def test_weights_stay_packed(name, tmp_path):
    parts = [layers.Embedding(1024, 256), layers.Dense(1000), layers.Dense(128), Decoding()]
    model = keras.Sequential([keras.Input([3], dtype="int32", name="x"), *parts])
    packed = fo.quantize_model(model).bytes_after + 2048 * 128 // 2
    assert check_export(model, np.int32([[1, 5, 1000]]), tmp_path / name) < 1.3 * packed


@pytest.mark.parametrize("name", RUNNERS)
def test_a_rotated_model_after_keras_int8(name, tmp_path):
    model = fo.rotate_dense(keras.Sequential([keras.Input([48], name="x"), layers.Dense(8)]))
    with pytest.warns(UserWarning, match="quantiz"):
        model.quantize("int8")
    check_export(model, np.random.default_rng(0).random((2, 48), np.float32), tmp_path / name, 0.01)
