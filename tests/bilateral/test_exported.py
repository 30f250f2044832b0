"""Edits of photographs in other runtimes, at sizes that the export never saw."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from bilateral.reference_photographs import psnr
from integration.onnx_runner import onnx_runner
from integration.zoo import moved

pytestmark = pytest.mark.slow


class Edits(keras.Model):
    def __init__(self):
        super().__init__(autocast=False)
        self.lut, self.views = fo.layers.LUT(5), fo.layers.BilateralGrid(3, (2, 3, 4))
        self.slice_apply = fo.layers.BilateralSliceApply()

    def call(self, x):
        photo, view, coords = x["photo"], x["view"], x["coords"]
        floats = tf.cast(photo, tf.float32) / 255
        grids = tf.gather(self.views.grids, view)
        return {
            "lut": self.lut(floats),
            "lut_of_bytes": self.lut(photo),
            "view_of_bytes": self.views([photo, view]),
            "crop": self.views([floats, view], coords=coords),
            "rays": self.views([floats[:, 0, 0], view], coords=coords[:, 0, 0]),
            "slice": self.slice_apply([grids, floats[..., 0], floats], coords=coords),
            "smooth": fo.bilateral_filter(floats, 3, 0.2),
            "smooth_by_red": fo.bilateral_filter(floats, 3, 0.2, floats[..., 0]),
            "tetrahedra": fo.apply_lut(self.lut.table.value, floats, interpolation="tetrahedral"),
            "grid": fo.fit_bilateral_grid(floats, floats * floats, (2, 2, 3)),
        }


def batch(*pixels):
    rng = np.random.default_rng(0)
    return {
        "photo": rng.integers(0, 256, (*pixels, 3), np.uint8),
        "view": np.arange(pixels[0])[::-1].copy(),
        "coords": rng.random((*pixels, 2), np.float32),
    }


def exported(model, signature, format, folder):
    pytest.importorskip("tf2onnx" if format == "onnx" else "ai_edge_litert")
    fo.export(model, path := folder / "model", format, input_signature=[signature])
    if format == "onnx":
        return onnx_runner(path)
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()


@pytest.fixture(autouse=True)
def on_the_cpu():
    with tf.device("/CPU:0"):  # a GPU would multiply in TF32
        yield


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_layers_and_functions(format, tmp_path):
    model, example = Edits(), batch(1, 4, 4)
    model.views.build(None)
    model(example)
    signature = {
        name: tf.TensorSpec([None] * min(x.ndim, 3) + list(x.shape[3:]), x.dtype, name)
        for name, x in example.items()
    }
    run = exported(moved(model), signature, format, tmp_path)
    for x in (batch(2, 21, 13), batch(3, 5, 30)):
        actual, expected = run(**x), model(x)
        assert actual.keys() == expected.keys()
        for name in ("smooth", "smooth_by_red"):  # by other methods
            assert psnr(actual.pop(name), expected[name].numpy()) > 40
        for name, result in actual.items():
            step = 1 if name.endswith("bytes") else 1e-3 if name == "grid" else 2e-5
            assert result.dtype == expected[name].dtype
            np.testing.assert_allclose(np.float32(result), expected[name], 0, step, err_msg=name)


@pytest.mark.parametrize(
    ("guide", "format"), [("curves", "onnx"), ("pointwise", "onnx"), ("pointwise", "litert")]
)
def test_hdrnet(guide, format, tmp_path):
    model, rng = fo.models.HDRnet(guide), np.random.default_rng(0)
    for weight in model.weights:
        weight.assign_add(rng.normal(0, 0.02, weight.shape))
    run = exported(model, tf.TensorSpec([None, None, None, 3], name="image"), format, tmp_path)
    for pixels in ((2, 1100, 70), (1, 3, 5)):
        image = rng.random((*pixels, 3), np.float32)
        assert np.abs(model(image) - image).mean() > 0.01
        np.testing.assert_allclose(run(image=image)["output_0"], model(image), 0, 5e-5)
