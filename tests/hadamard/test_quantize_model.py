from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_fastops as fo
from support import gradients, rejected
from tf_fastops._quantizing import calibration

FIXTURES = Path(__file__).parents[1] / "fixtures" / "quantized_model"
TOKENS = np.random.default_rng(0).integers(0, 50, (4, 6))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def error(got, wanted):
    got, wanted = (np.asarray(each, np.float64) for each in (got, wanted))
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def dense(units, **options):
    return layers.Dense(units, bias_initializer="random_normal", **options)


def small(width=40, **options):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input([width]), dense(24, name="a", **options), dense(8, name="b")]
    )


def transformer(tied=True):
    """Every kind of layer that changes."""
    tokens, table = keras.Input([None], dtype="int64"), layers.ReversibleEmbedding(50, 24, tied)
    x = layers.LayerNormalization()(table(tokens) + layers.Embedding(50, 24)(tokens))
    x += layers.MultiHeadAttention(2, 16, name="attention")(x, x)
    x += layers.GroupQueryAttention(8, 4, 2)(x, x)
    x += keras.Sequential([layers.TimeDistributed(dense(40, activation="gelu")), dense(24)])(x)
    return keras.Model(tokens, table(x, reverse=True))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({}, 0.17),
        ({"weights": "mxfp4"}, 0.24),
        ({"group_size": None}, 0.2),
        ({"weights": "int8", "group_size": 7}, 0.01),
        ({"weights": "int8", "activations": "int8", "group_size": None}, 0.02),
    ],
)
def test_formats_at_an_odd_width(device, options, most, calibrated):
    model, x = small(37), noise(64, 37)
    exact = model.predict_on_batch(x)
    batches = [noise(500, 37, seed=1)] if calibrated else None
    report = fo.quantize_model(model, **options, calibration=batches)
    assert most / 10 < error(model.predict_on_batch(x), exact) < most
    assert [change.calibrated for change in report.changes] == [calibrated] * 2
    assert report.bytes_after == sum(weight.nbytes for weight in model.get_weights())
    assert all(most / 10 < change.error < most for change in report.changes)


@pytest.mark.parametrize(
    ("equation", "shape", "output"),
    [
        ("abc,cde->abde", (3, 8), (3, 4, 5)),
        ("abcd,dce->aeb", (3, 4, 6), (5, 3)),
        ("...x,yx->...y", (2, 3, 8), (5,)),
        ("abc,bcd->abd", (3, 8), (3, 5)),
        ("ab,b->a", (8,), ()),
    ],
)
def test_any_einsum(device, equation, shape, output):
    model = keras.Sequential([keras.Input(shape), layers.EinsumDense(equation, output)])
    x, kernel = noise(9, *shape), model.layers[0].kernel.numpy()
    exact = model(x)
    fo.quantize_model(model, "int8", calibration=[x])
    assert 0 < error(model.predict_on_batch(x), exact) < 0.02
    assert error(model.layers[0].kernel, kernel) < 0.02


def correlated(rows, seed):
    """As in a transformer: few directions, and some channels that are far larger."""
    x = noise(rows, 16, seed=seed) @ noise(16, 128) + noise(rows, 128, seed=seed + 9)
    return x * np.where(np.arange(128) < 3, np.float32(30), np.float32(1))


def test_calibration_loses_far_less_on_other_data():
    errors, x = [], correlated(200, 1)
    for batches in (None, (correlated(500, seed) for seed in range(2, 6))):
        exact = (model := small(128))(x)
        fo.quantize_model(model, calibration=batches)
        errors.append(error(model(x), exact))
    assert errors[1] < errors[0] / 3


def test_several_passes_give_the_weights_of_one(monkeypatch):
    def quantized():
        keras.utils.set_random_seed(0)
        x, shared = keras.Input([32]), dense(32)
        model = keras.Model(x, dense(32)(shared(dense(32)(dense(32)(shared(x))))))
        fo.quantize_model(model, calibration=tf.data.Dataset.from_tensor_slices(noise(3, 40, 32)))
        return model.get_weights()

    at_once = quantized()
    monkeypatch.setattr(calibration, "_LEAST_BUDGET", 0)
    monkeypatch.setattr(calibration, "_LARGEST_IN_BUDGET", 1)
    assert all(map(np.array_equal, quantized(), at_once))


@pytest.mark.parametrize("excited", [30, 0])
def test_inputs_that_calibration_never_excites(excited):
    model, x = small(), noise(64, 40)
    model.layers[1].kernel.assign(model.layers[1].kernel * (np.arange(24) > 3)[:, None])
    exact = model(x)
    fo.quantize_model(model, calibration=[noise(200, 40) * (np.arange(40) < excited)])
    assert error(model(x), exact) < 0.25


@pytest.mark.parametrize("tied", [True, False])
def test_saving_and_loading(device, tied, tmp_path):
    model, fresh = transformer(tied), transformer(tied)
    exact = model(TOKENS)
    report = fo.quantize_model(model, "int8", calibration=[TOKENS])
    assert len(report.changes) == 12 and not report.left_in_float
    assert all(
        weight.ndim == 1 or "packed" in weight.path or weight.name == "bias"
        for weight in model.weights
    )
    y = model(TOKENS)
    assert 0 < error(y, exact) < 0.03

    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(TOKENS), y)
    model.save_weights(tmp_path / "model.weights.h5")
    fo.quantize_model(fresh, "int8")
    fresh.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_array_equal(fresh(TOKENS), y)


@pytest.mark.parametrize("name", ["int4", "mxfp4", "int8_activations"])
def test_stored_models_still_open(device, name):
    outputs = np.load(FIXTURES / "outputs.npz")
    model = keras.saving.load_model(FIXTURES / f"{name}.keras")
    assert error(model(outputs["tokens"]), outputs[name]) < (1e-4 if "CPU" in device else 0.01)


def test_a_saved_model_still_opens():
    outputs = np.load(FIXTURES / "outputs.npz")
    with tf.device("/CPU:0"):
        saved = tf.saved_model.load(FIXTURES / "saved_model")
        y = saved.serve(outputs["tokens"])
    assert error(y, outputs["int4"]) < 1e-4


class Tower(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = {"used": [dense(16, name="used")], "spare": dense(2, name="spare")}
        self.own = Doubled(16, name="own")
        self.parts["spare"].build((None, 4))

    @tf.function
    def call(self, x):
        return self.own(self.parts["used"][0](x))


class Doubled(layers.Dense):
    def call(self, x):
        return 2 * super().call(x)


def test_a_subclassed_model_and_its_report():
    exact = (model := Tower())(x := noise(50, 32))
    report = fo.quantize_model(model, calibration=[x])
    calibrated = {change.path.split("/")[-1]: change.calibrated for change in report.changes}
    assert calibrated == {"used": True, "spare": False}
    assert "own, as its class, Doubled, has code of its own" in str(report)
    assert 0 < error(model(x), exact) < 0.15


@pytest.mark.parametrize("filters", ["^b", ["z", "b"], lambda layer: layer.units == 8])
def test_filters(filters):
    report = fo.quantize_model(model := small(), filters=filters)
    assert [type(layer) is layers.Dense for layer in model.layers] == [True, False]
    assert "a, as filters does not admit it" in str(report)


def test_lora_masks_mixed_precision_and_gradients(device):
    table = layers.Embedding(5, 32, mask_zero=True, dtype="mixed_bfloat16")
    model = keras.Sequential(
        [table, dense(4, dtype="mixed_bfloat16"), layers.GlobalAveragePooling1D()]
    )
    model(x := np.array([[1, 2, 0, 0]]))
    (projection := model.layers[1]).enable_lora(2, b_initializer="ones")
    exact = model(x)
    fo.quantize_model(model, "int8")
    assert error(model(x), exact) < 0.03
    assert [weight.name for weight in model.trainable_weights] == ["bias"]
    (gradient,) = gradients(projection, [tf.ones([1, 32], tf.bfloat16)])
    assert error(gradient[0], np.asarray(projection.kernel, np.float32).sum(1)) < 0.02


def test_a_weight_that_two_layers_hold_stays_shared():
    model = keras.Sequential([keras.Input([8]), dense(8), holder := layers.Identity(), dense(8)])
    with fo._internals.unlocked(holder):
        holder.kernel = model.layers[0].kernel
    assert "another layer holds its weights too" in str(fo.quantize_model(model))


def spoiled():
    model = small()
    model.layers[1].kernel.assign(model.layers[1].kernel * np.inf)
    return model


def quantised(method):
    method(model := small(), "int8")
    return model


BAD = {
    "calibration is empty": (small, {"calibration": iter([])}),
    "calibration is empty;": (small, {"calibration": [noise(0, 40)]}),
    "Put a single batch in a list": (small, {"calibration": noise(4, 40)}),
    "calibration never ends": (small, {"calibration": tf.data.Dataset.range(1).repeat()}),
    "cannot run on batch 1": (small, {"calibration": [noise(4, 40), noise(4, 39)]}),
    "inputs that are not finite": (small, {"calibration": [noise(4, 40) * np.inf]}),
    "b has weights that are not finite": (spoiled, {}),
    "model is not built": (lambda: keras.Sequential([dense(2)]), {}),
    "already quantised, in": (lambda: quantised(fo.quantize_model), {}),
    "already quantised": (lambda: quantised(keras.Model.quantize), {}),
    "would change nothing: .*filters": (small, {"filters": "z"}),
    "has no Dense": (lambda: keras.Sequential([keras.Input([2]), layers.ReLU()]), {}),
    "filters is '[(]'": (small, {"filters": "("}),
    "weights is 'int2'": (small, {"weights": "int2"}),
    "activations is 'int4'": (small, {"activations": "int4"}),
    "group_size is 0": (small, {"group_size": 0}),
    "group_size is 3": (small, {"group_size": 3}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_changes_nothing(message):
    make, options = BAD[message]
    model = make()

    def state():
        attributes = [(type(layer), sorted(vars(layer))) for layer in model.layers]
        return attributes, [weight.numpy().tobytes() for weight in model.weights]

    before = state()
    with rejected(message):
        fo.quantize_model(model, **options)
    assert state() == before and not tf.config.functions_run_eagerly()
