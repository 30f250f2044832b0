from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from integration.processes import run_python
from support import rejected
from tf_fastops.models import HDRnet

pytestmark = pytest.mark.usefixtures("full_precision")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "hdrnet"
RESULTS = np.load(FIXTURES / "results.npz")
BYTES = RESULTS["image"][None]
FLOATS = BYTES / np.float32(255)


@pytest.fixture(scope="module", params=["curves", "pointwise"])
def model(request):
    model = HDRnet(request.param)
    model.set_weights(keras.saving.load_model(FIXTURES / f"{request.param}.keras").get_weights())
    return model


def assert_close(actual, expected, atol=2e-5):
    np.testing.assert_allclose(np.float64(actual), np.float64(expected), 0, atol, strict=True)


def test_starts_as_the_identity_with_the_size_of_the_papers():
    model = HDRnet()
    assert model.coefficients.count_params() == 481_968
    np.testing.assert_array_equal(model(BYTES), BYTES, strict=True)


def test_gives_what_release_0_1_0_gave(model, mode):
    assert_close(np.clip(mode(model)(tf.constant(FLOATS))[0], 0, 1), RESULTS[model.guide])


def test_models_of_release_0_1_0_load_as_they_are(model):
    stored = keras.saving.load_model(FIXTURES / f"{model.guide}.keras")
    inputs = [tf.ones([1, 256, 256, 3]), tf.constant(FLOATS)]
    assert_close(stored(inputs), model(inputs))
    assert np.abs(model(inputs) - model(FLOATS)).max() > 1e-3
    assert stored.optimizer.iterations.numpy() == 20


@pytest.mark.slow
def test_importing_the_package_is_enough_to_load():
    code = "import sys, keras, tf_fastops; print(keras.saving.load_model(sys.argv[1]).name)"
    assert run_python(code, FIXTURES / "curves.keras") == "hdrnet_curves\n"


@pytest.mark.parametrize(
    ("image", "white", "step"),
    [
        (BYTES, 255, 0.51),
        (BYTES * np.uint16(257), 65535, 1.5),
        (np.float16(FLOATS), 1, 2e-3),
        (np.float64(FLOATS), 1, 2e-5),
    ],
    ids=["uint8", "uint16", "float16", "float64"],
)
def test_the_result_has_the_type_and_the_scale_of_the_image(model, image, white, step):
    result = model(image)
    assert result.dtype == image.dtype
    for values in (result, model(image, training=True)):
        assert_close(np.clip(np.float64(values[0]), 0, white), RESULTS[model.guide] * white, step)


@pytest.mark.parametrize("size", [(1, 1), (40, 300), (256, 256), (1000, 333)])
def test_the_thumbnail_is_resized_by_area(model, size):
    image = np.random.default_rng(0).random((2, *size, 3), np.float32)
    assert_close(model.thumbnail(image), tf.image.resize(image, (256, 256), "area"), 2e-4)


def test_a_long_side_is_sampled_evenly(model):
    ramp = (np.arange(5000, dtype=np.float32) + 0.5) / 5000
    for image in (ramp[:, None], ramp[None]):
        image = np.broadcast_to(image[None, ..., None], (1, *image.shape, 3))
        assert_close(model.thumbnail(image), tf.image.resize(image, (256, 256), "area"), 2e-4)


@pytest.mark.parametrize(
    "shape", [(2, 1, 1), (2, 3, 40_000), pytest.param((1, 610, 1000), marks=pytest.mark.slow)]
)
def test_the_portable_form_works_in_strips(model, shape):
    image = np.random.default_rng(0).random((*shape, 3), np.float32)
    with fo.portable():
        result = model(image)
    assert_close(result, model(image))


def test_gradients_do_not_need_the_training_flag(model):
    def gradients(training):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(FLOATS, training=training) ** 2)
        return tape.gradient(loss, model.trainable_weights)

    for actual, expected in zip(gradients(False), gradients(True), strict=True):
        assert_close(actual, expected, 1e-3 * np.abs(expected).max() + 1e-7)


@pytest.mark.slow
def test_fit_on_bytes_and_save(policy, tmp_path):
    keras.utils.set_random_seed(0)
    model, brighter = HDRnet(), np.uint8(255 * FLOATS**0.6)
    model.compile("adam", "mse")
    before = model.evaluate(BYTES, brighter, verbose=0)
    model.fit(BYTES, brighter, epochs=60, verbose=0)
    assert model.evaluate(BYTES, brighter, verbose=0) < before / 5
    model.save(tmp_path / "m.keras")
    keras.config.set_dtype_policy("float32")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert loaded.dtype_policy.name == policy.name and loaded.optimizer.iterations.numpy() > 0
    np.testing.assert_array_equal(loaded(BYTES), model(BYTES))


def test_inside_a_functional_model(model):
    image = keras.Input((None, None, 3), dtype="uint8")
    outer = keras.Model(image, model(image))
    assert (outer.output.shape, outer.output.dtype) == (image.shape, "uint8")
    np.testing.assert_array_equal(outer(BYTES), model(BYTES))


def test_bad_arguments(model):
    with rejected("guide is 'luma'; use one of curves, pointwise"):
        HDRnet("luma")
    for image in (FLOATS[0], FLOATS[..., :1]):
        with rejected("it must be RGB"):
            model(image)
    with rejected("at least one pixel"):
        model(FLOATS[:, :0])
    with rejected("image has dtype int32"):
        model(np.int32(BYTES))
