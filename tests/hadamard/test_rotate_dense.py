import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tf_fastops as fo
from support import rejected

pytestmark = pytest.mark.filterwarnings("error:rotate_dense")


@pytest.fixture(autouse=True)
def on_cpu():
    """A GPU would multiply in TensorFloat-32."""
    with tf.device("/CPU:0"):
        yield


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def assert_same_function(model, x, **options):
    before = model.get_weights()
    rotated = fo.rotate_dense(model, **options)
    for got, wanted in zip(*(tf.nest.flatten(m(x)) for m in (rotated, model)), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5)
    assert not set(map(id, rotated.weights)) & set(map(id, model.weights))
    assert all(map(np.array_equal, model.get_weights(), before))
    return rotated


def dense(units, **options):
    return layers.Dense(units, bias_initializer="random_normal", **options)


def test_each_dense_holds_a_rotated_kernel(tmp_path):
    model = keras.Sequential([keras.Input([48]), dense(100, name="a"), dense(3, name="b")])
    rotated = assert_same_function(model, noise(5, 48), seed=3)
    assert [layer.name for layer in rotated.layers] == ["a_rotation", "a", "b_rotation", "b"]
    assert [layer.block_size for layer in rotated.layers[::2]] == [48, 20]
    rotation = fo.hadamard_matrix(48) * fo.random_signs(48, 3) / 48**0.5
    wanted = rotation @ model.layers[0].kernel.numpy()
    np.testing.assert_allclose(rotated.get_layer("a").kernel, wanted, atol=1e-6)

    assert_same_function(rotated, noise(5, 48)).save(tmp_path / "twice.keras")
    loaded = keras.saving.load_model(tmp_path / "twice.keras")
    np.testing.assert_allclose(loaded(noise(5, 48)), model(noise(5, 48)), atol=2e-5)


class Scaled(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape=shape[-1:])

    def call(self, x):
        return x * self.gain


def test_nested_shared_and_stateful_layers():
    shared, normalization = dense(8, activation=lambda x: 2 * x), layers.Normalization()
    normalization.adapt(3 + noise(9, 8))
    inner = keras.Sequential([shared, layers.BatchNormalization(), Scaled(), dense(8)])
    inner.trainable = False
    x = keras.Input([8])
    nested = keras.Model(x, inner(x) + inner(normalization(x)))
    inputs = {"a": keras.Input([8], name="a"), "b": keras.Input([None, 8], name="b")}
    doubled = layers.Lambda(lambda x: tf.abs(x) * 2)(shared(inputs=inputs["b"]))
    model = keras.Model(inputs, {"a": keras.ops.tanh(nested(inputs["a"])), "b": doubled})
    model.compile("sgd", lambda truth, guess: guess)

    rotated = assert_same_function(model, {"a": noise(2, 8), "b": noise(2, 3, 8)})
    assert len(rotated.weights) == len(model.weights) + 2  # the signs of two rotations
    assert len(rotated.trainable_weights) == len(model.trainable_weights)


def test_vocabularies_and_activations_with_weights_are_copied():
    lookup, activation = layers.IntegerLookup(), layers.PReLU("random_normal")
    lookup.adapt([7, 7, 40])
    model = keras.Sequential(
        [
            keras.Input([], dtype="int64"),
            lookup,
            layers.Embedding(3, 4),
            dense(4, activation=activation),
        ]
    )
    model(x := np.array([40, 7, 1]))  # only a call builds the activation
    assert_same_function(model, x)


def test_mixed_precision():
    model = keras.Sequential([keras.Input([16]), dense(4, dtype="mixed_bfloat16")])
    got, wanted = (tf.cast(m(noise(2, 16)), tf.float32) for m in (fo.rotate_dense(model), model))
    np.testing.assert_allclose(got, wanted, atol=0.05)


class Head(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.last = dense(2, name="last")

    def build(self, shape):
        self.last.build(shape)

    def call(self, x):
        return self.last(x)


def test_a_subclassed_model_inside_is_named_and_kept():
    model = keras.Sequential([keras.Input([4]), dense(4), Head(name="head")])
    with pytest.warns(UserWarning, match=r"last \(inside head\)"):
        assert_same_function(model, noise(2, 4))


def test_a_mask_passes_and_lora_is_merged():
    model = keras.Sequential(
        [layers.Embedding(5, 8, mask_zero=True), dense(4), layers.GlobalAveragePooling1D()]
    )
    model(x := np.array([[1, 2, 0, 0]]))
    model.layers[1].enable_lora(2, b_initializer="ones")
    assert_same_function(model, x)


def test_what_it_cannot_reach_is_named_and_kept():
    x = keras.Input([2, 7])
    y = layers.TimeDistributed(dense(4, name="hidden"), name="steps")(dense(8, name="odd")(x))
    y = layers.MultiHeadAttention(1, 2, name="attention")(y, y)
    model = keras.Model(x, dense(2)(dense(2, name="done")(y)))
    model.get_layer("done").quantize("int8")
    names = (
        r"odd \(.* 7\); hidden \(inside steps\); .*query.* \(inside attention\); done \(.*already"
    )
    with pytest.warns(UserWarning, match=names):
        assert_same_function(model, noise(3, 2, 7))


def test_two_activations_of_one_name():
    def times(factor):
        return lambda x: factor * x

    parts = [
        layers.Activation(times(2)),
        dense(4, activation=times(3)),
        layers.Activation(times(5)),
    ]
    assert_same_function(keras.Sequential([keras.Input([4]), *parts]), noise(2, 4))


class Drawn(layers.Layer):
    gain = 1

    def build(self, shape):
        self.offsets = {"all": [np.random.normal(size=shape[-1]), tf.random.normal(shape[-1:])]}

    def call(self, x):
        return self.gain * x + self.offsets["all"][0] + self.offsets["all"][1]


def test_what_a_config_does_not_tell():
    inner = layers.TimeDistributed(Drawn())
    model = keras.Sequential([keras.Input([3, 4]), Drawn(), dense(4), inner])
    model.layers[0].gain = inner.layer.gain = 3
    assert_same_function(model, noise(2, 3, 4))


@keras.saving.register_keras_serializable("tests")
class Lookup(layers.Layer):
    def __init__(self, table, **options):
        super().__init__(**options)
        self.tables = [
            keras.saving.deserialize_keras_object(table) if type(table) is dict else table
        ]

    def build(self, shape):
        pass

    def call(self, x):
        return self.tables[0](x)

    def get_config(self):
        return super().get_config() | {"table": keras.saving.serialize_keras_object(self.tables[0])}


def test_what_two_layers_share_stays_shared():
    x, table, projection = (
        keras.Input([3], dtype="int64"),
        layers.Embedding(5, 4),
        dense(4, name="p"),
    )
    y = table(x) + Lookup(table)(x) + Lookup(table)(x)
    model = keras.Model(x, dense(2)(Lookup(projection)(projection(y))))
    with pytest.warns(UserWarning, match=r"p \(another layer uses it"):
        rotated = assert_same_function(model, np.array([[1, 2, 4]]))
    assert len(rotated.trainable_weights) == len(model.trainable_weights) == 5


def test_int8_then_loses_less():
    model = keras.Sequential([keras.Input([256]), dense(64)])
    x = noise(32, 256) * np.where(np.arange(256) < 2, 50, 1)
    exact, errors = model(x), []
    for each in (fo.rotate_dense(model), model):
        each.quantize("int8")
        errors.append(np.linalg.norm(each(x) - exact))
    assert errors[0] < errors[1] / 2


class Subclassed(keras.Sequential):
    def call(self, x):
        return 2 * super().call(x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: dense(2), "must be a Sequential or functional"),
        (lambda: Subclassed([keras.Input([2]), dense(2)]), "must be a Sequential or functional"),
        (lambda: keras.Sequential([dense(2)]), "not built"),
        (lambda: keras.Sequential([keras.Input([2]), layers.ReLU()]), "It has no Dense"),
        (
            lambda: keras.Sequential([keras.Input([3]), *(dense(3) for _ in range(20))]),
            r"can rotate nothing.{,400}; and 15 more",
        ),
    ],
)
def test_bad_models(model, message):
    with rejected(message):
        fo.rotate_dense(model())
