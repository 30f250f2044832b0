"""Stored models with neighbour lists, typed products, pooling and attention over edge features."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops  # noqa: F401
from support import assert_same

FOLDER = Path(__file__).parents[1] / "fixtures" / "graphs_from_data"
pytestmark = pytest.mark.usefixtures("full_precision")


def stored(prefix):
    arrays = np.load(FOLDER / "arrays.npz")
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def test_keras_file():
    model = keras.saving.load_model(FOLDER / "model.keras")
    assert_same(model(stored("input_")), stored("keras_")["output"])


def test_saved_model(device):
    """It was saved with TensorFloat-32 allowed, which only a GPU has."""
    saved = tf.saved_model.load(FOLDER / "saved_model")
    assert_same(
        saved.run(stored("input_")["nodes"]), stored("saved_"), 1e-3 if "GPU" in device else 2e-5
    )
