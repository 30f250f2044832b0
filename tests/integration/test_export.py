import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema

import tf_fastops as fo
from catalogue import CASES
from integration import zoo
from integration.onnx_runner import onnx_runner
from integration.processes import run_python
from support import assert_same, rejected

pytestmark = pytest.mark.usefixtures("full_precision")


@pytest.fixture(scope="module")
def trained():
    """It has traced our ops for `predict`, and holds an optimiser, as real models do."""
    model = zoo.moved(zoo.build())
    model.compile("adam", "mse", jit_compile=False)
    model.predict_on_batch(zoo.batch())
    return model


def litert_runner(path):
    codes = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0).operatorCodes
    assert codes
    assert [code.customCode for code in codes if code.customCode] == []
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    return litert.Interpreter(str(path)).get_signature_runner()


@pytest.mark.slow
def test_saved_model_runs_without_the_package(trained, tmp_path):
    fo.export(trained, tmp_path / "served")
    np.savez(tmp_path / "inputs.npz", **(x := zoo.batch(3)))
    run_python(
        """
        import os, sys
        sys.modules["tf_fastops"] = None  # importing it now fails
        import numpy as np, tensorflow as tf
        tf.config.experimental.enable_tensor_float_32_execution(False)
        os.chdir(sys.argv[1])
        saved = tf.saved_model.load("served")
        np.savez("outputs.npz", **saved.serve(dict(np.load("inputs.npz"))))
        """,
        tmp_path,
    )
    assert_same(dict(np.load(tmp_path / "outputs.npz")), trained(x))


def test_litert_has_built_in_ops_and_the_same_numbers(trained, tmp_path):
    fo.export(trained, tmp_path / "new" / "zoo.tflite", "litert")
    run = litert_runner(tmp_path / "new" / "zoo.tflite")
    for x in (zoo.batch(1), zoo.batch(3)):
        assert_same(run(**x), trained(x))


@pytest.mark.slow
@pytest.mark.parametrize("known", [True, False], ids=["known_sizes", "unknown_sizes"])
def test_every_function_converts_to_litert(known, tmp_path):
    class Everything(keras.Model):
        def call(self, x):
            return {
                name: case.function(*(x[f"{name}_{i}"] for i in range(len(case.tensors()))))
                for name, case in CASES.items()
            }

    x = {f"{name}_{i}": t for name, case in CASES.items() for i, t in enumerate(case.tensors())}
    specs = {
        name: tf.TensorSpec(t.shape if known else [None] * t.shape.rank, t.dtype, name)
        for name, t in x.items()
    }
    expected = (model := Everything())(x)
    fo.export(model, tmp_path / "all.tflite", "litert", input_signature=[specs])
    assert_same(litert_runner(tmp_path / "all.tflite")(**x), expected)


def test_litert_takes_an_aligned_grid_of_one_column_and_any_image(tmp_path):
    inputs = [
        keras.Input((None, None, 3), name="image"),
        keras.Input((), dtype="int64", name="view"),
    ]
    model = zoo.moved(keras.Model(inputs, fo.layers.BilateralGrid(2, (1, 1, 4))(inputs)))
    fo.export(model, tmp_path / "curve.tflite", "litert")
    image, view = zoo.batch()["image"], np.array([1, 0])
    outputs = litert_runner(tmp_path / "curve.tflite")(image=image, view=view)
    assert_same(outputs["output_0"], model([image, view]))


@pytest.mark.parametrize("format", ["tf_saved_model", "litert"])
def test_an_op_left_in_the_graph_raises_and_writes_nothing(format, tmp_path):
    traced = tf.function(fo.hadamard_transform).get_concrete_function(tf.TensorSpec([None, 4]))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Lambda(lambda x: traced(x))])
    with rejected("still has FastopsHadamard"):
        fo.export(model, tmp_path / "model", format)
    assert list(tmp_path.iterdir()) == []


def test_what_litert_lacks_raises_and_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.tflite").write_text("old")
    model = keras.Sequential([keras.Input((6,)), fo.layers.Fastfood(8, dtype="mixed_bfloat16")])
    with rejected("Pad of bfloat16.*build it in float32"):
        fo.export(model, path, "litert")
    assert path.read_text() == "old"


def test_an_op_that_litert_lacks_is_named(tmp_path):
    shrink = keras.layers.Lambda(lambda x: tf.image.resize(x, (2, 2), "area"))
    with rejected("^the model needs ResizeArea, which LiteRT lacks$"):
        fo.export(keras.Sequential([keras.Input((6, 6, 1)), shrink]), tmp_path / "m", "litert")


def test_any_other_failure_of_litert_is_passed_on(tmp_path):
    def unstack(x):  # into a list whose elements have no known shape
        return tf.map_fn(lambda row: tf.boolean_mask(row, row > 0), x)

    model = keras.Sequential([keras.Input((6,)), keras.layers.Lambda(unstack, (None,))])
    with rejected("^LiteRT's converter failed: .*TensorList"):
        fo.export(model, tmp_path / "m", "litert")


def test_exporting_again_keeps_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for normalize, first in ((True, 2), (False, 4)):
        fo.export(keras.Sequential([keras.Input((4,)), fo.layers.Hadamard(normalize)]), tmp_path)
        loaded = tf.saved_model.load(tmp_path)
        np.testing.assert_array_equal(loaded.serve(tf.ones([1, 4])), [[first, 0, 0, 0]])
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_suffix_gives_the_format(tmp_path):
    pytest.importorskip("tf2onnx")
    model = keras.Sequential([keras.Input((4,), name="x"), fo.layers.Hadamard()])
    for name, runner in (("m.tflite", litert_runner), ("m.ONNX", onnx_runner)):
        fo.export(model, tmp_path / name)
        outputs = runner(tmp_path / name)(x=np.ones((1, 4), np.float32))
        assert_same(outputs, [np.float32([[2, 0, 0, 0]])])
    fo.export(model, tmp_path / "v1.2")
    assert (tmp_path / "v1.2" / "saved_model.pb").exists()


@pytest.mark.parametrize("suffix", [".cube", ".keras", ".h5", ".pb", ".onnx"])
def test_a_suffix_of_another_format_is_refused(suffix, tmp_path):
    for format in ["litert"] if suffix == ".onnx" else ["litert", None]:
        with rejected(f"ends in {suffix}"):
            fo.export(keras.Sequential(), tmp_path / f"m{suffix}", format)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_an_index_that_is_too_large_raises(suffix, tmp_path):
    pytest.importorskip("tf2onnx")
    x = {"nodes": keras.Input((2,), name="nodes")}
    x |= {name: keras.Input((), dtype="int64", name=name) for name in ("source", "target")}
    fo.export(keras.Model(x, fo.layers.GatherScatter()([*x.values()])), tmp_path / f"m{suffix}")
    runner = litert_runner if suffix == ".tflite" else onnx_runner

    def run(source, target):
        ends = {"source": np.int64(source), "target": np.int64(target)}
        return runner(tmp_path / f"m{suffix}")(nodes=np.ones((2, 2), np.float32), **ends)

    assert_same(run([0, 1, -1], [1, 1, 0]), [np.float32([[0, 0], [2, 2]])])
    assert_same(run([], []), [np.zeros((2, 2), np.float32)])
    for ends in (([0, 2], [1, 1]), ([0, 1], [1, 2]), ([0, 1], [2**32, 2**40])):
        with pytest.raises(Exception, match=r"out of bounds|entry_that_is_too_large"):
            run(*ends)


def test_bad_arguments(trained, tmp_path):
    (tmp_path / "file").touch()
    with rejected("format is 'coreml'"):
        fo.export(trained, tmp_path, "coreml")
    with rejected("is a folder"):
        fo.export(trained, tmp_path, "litert")
    with rejected("is a file"):
        fo.export(trained, tmp_path / "file")
    with rejected("must be a keras.Model"):
        fo.export(tf.Module(), tmp_path)
