from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from integration import zoo
from integration.processes import run_python
from support import assert_same

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.mark.slow
def test_reload_in_a_new_process(tmp_path):
    model, x = zoo.moved(zoo.build()), zoo.batch(3)
    model.save(tmp_path / "zoo.keras")
    model.export(tmp_path / "zoo", verbose=False)
    np.savez(tmp_path / "inputs.npz", **x)
    run_python(
        """
        import os, sys
        import keras, numpy as np, tensorflow as tf
        import tf_fastops
        tf.config.experimental.enable_tensor_float_32_execution(False)
        os.chdir(sys.argv[1])
        x = dict(np.load("inputs.npz"))
        np.savez("keras.npz", **keras.saving.load_model("zoo.keras").predict_on_batch(x))
        saved = tf.saved_model.load("zoo")
        np.savez("saved_model.npz", **saved.serve(x))
        """,
        tmp_path,
    )
    for name in ("keras.npz", "saved_model.npz"):
        assert_same(dict(np.load(tmp_path / name)), model(x))


def test_reload_keeps_the_policy_and_the_loss(policy, tmp_path):
    model, x = zoo.moved(zoo.build()), zoo.batch()
    model.save(tmp_path / "zoo.keras")
    keras.config.set_dtype_policy("float32")
    loaded = keras.saving.load_model(tmp_path / "zoo.keras")
    assert_same(loaded(x), model(x), 2e-5 if policy.name == "float32" else 2e-2)
    assert model.losses[0] > 0
    assert_same(loaded.losses, model.losses)


@pytest.mark.parametrize("name", ["zoo.keras", "zoo_saved_model"])
def test_files_of_the_first_release_still_open(name):
    x = dict(np.load(FIXTURES / "zoo_inputs.npz"))
    if name.endswith(".keras"):
        outputs = keras.saving.load_model(FIXTURES / name)(x)
    else:
        saved = tf.saved_model.load(FIXTURES / name)
        outputs = saved.serve(x)
    assert_same(outputs, dict(np.load(FIXTURES / "zoo_outputs.npz")))


@pytest.mark.parametrize(
    ("model", "arrays"),
    [
        ("graph_layers_saved_model", "graph_layers.npz"),
        ("receipts/saved_model", "receipts/arrays.npz"),
    ],
)
def test_saved_ops_that_share_an_index_still_open(model, arrays):
    stored, saved = np.load(FIXTURES / arrays), tf.saved_model.load(FIXTURES / model)
    for function in (saved.step, saved.compiled_step):
        outputs = function(stored["x"], stored["source"], stored["target"])
        assert_same(outputs, (stored["y"], stored["gradient"]))


def test_a_loaded_saved_model_has_gradients(tmp_path):
    module = tf.Module()
    module.rotate = tf.function(fo.hadamard_transform, input_signature=[tf.TensorSpec([None])])
    tf.saved_model.save(module, tmp_path)
    x, loaded = tf.Variable([1.0, 2.0]), tf.saved_model.load(tmp_path)
    with tf.GradientTape() as tape:
        y = loaded.rotate(x)
    np.testing.assert_array_equal(tape.gradient(y, x), [2, 0])
