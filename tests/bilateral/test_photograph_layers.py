from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from tf_fastops import layers

rng = np.random.default_rng(6)
IMAGE, GRIDS = rng.random((2, 4, 5, 3), np.float32), rng.random((3, 2, 3, 4, 12), np.float32)
BYTES, VIEWS = (IMAGE * 255).astype(np.uint8), np.array([2, 0])
LATTICE = np.stack(np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 4)), -1)
COORDS = np.stack([LATTICE] * 2).astype(np.float32)
FIXTURES = Path(__file__).parents[1] / "fixtures" / "photographs"


def trained_grids(**options):
    layer = layers.BilateralGrid(3, (2, 3, 4), **options)
    layer.build(None)
    layer.grids.assign(GRIDS)
    return layer


def test_lut_starts_as_the_identity_and_learns():
    model = keras.Sequential([keras.Input((None, None, 3)), layers.LUT(2)])
    np.testing.assert_array_equal(layers.LUT()(BYTES), BYTES)
    model.compile(keras.optimizers.SGD(5.0), "mse")
    losses = model.fit(
        np.tile(IMAGE, (20, 1, 1, 1)), np.tile(1 - IMAGE, (20, 1, 1, 1)), 2, verbose=0
    )
    assert losses.history["loss"][0] < 0.1 < np.mean((1 - 2 * IMAGE) ** 2)
    np.testing.assert_allclose(model(IMAGE), 1 - IMAGE, atol=0.2)


def test_bilateral_grid_takes_bytes_crops_and_rays(device):
    layer = trained_grids()
    whole = layer([IMAGE, VIEWS])
    expected = fo.apply_bilateral_grid(GRIDS[VIEWS], BYTES, align_corners=True)
    np.testing.assert_array_equal(layer([BYTES, VIEWS]), expected)
    crop = layer([IMAGE[:, 1:3, 2:], VIEWS], coords=COORDS[:, 1:3, 2:])
    np.testing.assert_allclose(crop, whole[:, 1:3, 2:], atol=1e-5)

    inputs = [keras.Input((3,)), keras.Input((), dtype="int64"), keras.Input((2,))]
    model = keras.Model(inputs, layer(inputs[:2], coords=inputs[2]))
    rays = model([IMAGE.reshape(-1, 3), VIEWS.repeat(20), COORDS.reshape(-1, 2)])
    np.testing.assert_allclose(rays, np.reshape(whole, (-1, 3)), atol=1e-5)


def test_a_mixed_policy_does_not_round_the_grids(device):
    half = IMAGE.astype(np.float16)
    expected = fo.apply_bilateral_grid(GRIDS[VIEWS], half, align_corners=True)
    np.testing.assert_array_equal(trained_grids(dtype="mixed_float16")([half, VIEWS]), expected)


@pytest.mark.parametrize("kind", [layers.BilateralSlice, layers.BilateralSliceApply])
def test_slicing_layers_take_coords(device, kind):
    layer, pixels = kind(align_corners=True), [IMAGE[..., 0], IMAGE]
    pixels = pixels[: 1 + (kind is layers.BilateralSliceApply)]
    mirrored = layer([GRIDS[:2], *(x[:, ::-1] for x in pixels)], coords=COORDS[:, ::-1])
    np.testing.assert_allclose(mirrored[:, ::-1], layer([GRIDS[:2], *pixels]), atol=1e-5)


def test_stored_models_open():
    stored = np.load(FIXTURES / "arrays.npz")
    model = keras.saving.load_model(FIXTURES / "graded.keras")
    output = model([stored["image"], stored["view"], stored["coords"]])
    np.testing.assert_allclose(output, stored["graded"], atol=1e-5)
    results = tf.saved_model.load(FIXTURES / "edits_saved_model").edits(stored["image"])
    assert results.keys() == {"grid", "lut", "filter", "curves", "variation", "slopes"}
    for name, result in results.items():
        np.testing.assert_allclose(result, stored[name], 2e-3, 2e-3)  # a GPU multiplies in TF32


@pytest.mark.parametrize("dtype", ["uint8", "float32"], ids=["declared", "cast by Keras"])
def test_layers_learn_on_bytes(dtype):
    image, view = keras.Input((None, None, 3), dtype=dtype), keras.Input((), dtype="int64")
    model = keras.Model(
        [image, view], layers.LUT(2)(layers.BilateralGrid(3, (1, 1, 1))([image, view]))
    )
    np.testing.assert_array_equal(model.predict([BYTES, VIEWS], verbose=0), BYTES)
    model.compile(keras.optimizers.Adam(0.01), "mse")
    first = model.train_on_batch([BYTES, VIEWS], BYTES // 2)
    np.testing.assert_allclose(first, np.mean((BYTES - BYTES // 2) ** 2.0), 1e-3)
    for _ in range(40):
        model.train_on_batch([BYTES, VIEWS], BYTES // 2)
    assert np.abs(np.float32(model.predict([BYTES, VIEWS], verbose=0)) - BYTES // 2).mean() < 12


@pytest.mark.parametrize("layer", [layers.LUT, fo.models.HDRnet])
def test_a_model_without_an_input_does_not_turn_bytes_white(layer):
    model = keras.Sequential([layer()])
    np.testing.assert_array_equal(model.predict(BYTES, verbose=0), BYTES)
    np.testing.assert_allclose(model(IMAGE), IMAGE, atol=1e-5)
    with pytest.raises(ValueError, match='dtype="uint8"'):
        model(BYTES)


def test_centered_grids_cannot_drift():
    layer = trained_grids(centered=True)
    results = layer([np.repeat(IMAGE[:1], 3, 0), np.arange(3)])
    np.testing.assert_allclose(np.mean(results, 0), IMAGE[0], atol=1e-5)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer([IMAGE, VIEWS]))
    keras.optimizers.Adam(0.1).apply([tape.gradient(loss, layer.grids)], [layer.grids])
    np.testing.assert_allclose(np.mean(layer.grids, 0) - np.eye(3, 4).ravel(), 0, atol=1e-6)


def test_a_stored_model_of_centered_grids_and_tetrahedra_opens():
    stored = np.load(FIXTURES / "by_colour.npz")
    model = keras.saving.load_model(FIXTURES / "centered.keras")
    np.testing.assert_allclose(
        model([stored["image"], stored["view"]]), stored["graded"], atol=1e-5
    )
    results = tf.saved_model.load(FIXTURES / "by_colour_saved_model").edits(stored["image"])
    assert results.keys() == {"filter", "lut", "slopes"}
    for name, result in results.items():
        np.testing.assert_allclose(result, stored[name], atol=1e-4)
