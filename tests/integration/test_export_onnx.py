import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue import every_case
from integration import test_export_numbers as numbers
from integration import zoo
from integration.onnx_runner import onnx_runner
from support import assert_same, rejected

pytest.importorskip("tf2onnx")
pytestmark = pytest.mark.usefixtures("full_precision")


def exported(function, examples, folder):
    """The function in ONNX Runtime, for inputs of any size."""

    class Model(keras.Model):
        def call(self, x):
            return function(*x)

    model, names = Model(autocast=False), [f"x{i}" for i in range(len(examples))]
    model.built = True  # it has no weights
    specs = [
        tf.TensorSpec([None] * len(x.shape), x.dtype, name)
        for name, x in zip(names, examples, strict=True)
    ]
    fo.export(model, folder / "m.onnx", "onnx", input_signature=[specs])
    run = onnx_runner(folder / "m.onnx")
    return lambda *inputs: run(**dict(zip(names, inputs, strict=True)))


@pytest.mark.slow
def test_every_layer(tmp_path):
    model = zoo.moved(zoo.build())
    fo.export(model, tmp_path / "new" / "zoo.onnx", "onnx")
    run = onnx_runner(tmp_path / "new" / "zoo.onnx")
    for x in (zoo.batch(1), zoo.batch(3)):
        assert_same(run(**x), model(x))


@pytest.mark.slow
@every_case
def test_every_function(case, tmp_path):
    x = case.tensors()
    assert_same(exported(case.function, x, tmp_path)(*x), case.function(*x))


@pytest.mark.slow
def test_hard_numbers(tmp_path):
    x, model = numbers.inputs(), numbers.Everything()
    specs = {name: tf.TensorSpec([None], array.dtype, name) for name, array in x.items()}
    model.built = True
    fo.export(model, tmp_path / "m.onnx", "onnx", input_signature=[specs])
    outputs = onnx_runner(tmp_path / "m.onnx")(**x)
    results = {name: outputs[f"{name}_output"] for name in x if not name.endswith("_index")}
    for name in results.keys() - {"integer_mean"}:
        numbers.test_floats(results, name)
    numbers.test_integer_means(results)


def test_maxima_with_their_positions_at_any_size(tmp_path):
    def pool(src, index, like):
        return fo.scatter_max(src, index, 0, num_segments=tf.shape(like)[0])

    rng = np.random.default_rng(0)
    hub = np.where(rng.random(200_000) < 0.5, 0, rng.integers(-1, 50_000, 200_000))
    cases = [
        (rng.random((len(index), width), np.float32), index, np.zeros(count, np.float32))
        for index, width, count in ((hub, 3, 50_000), (hub[:0], 2, 4), (np.array([1, -1, 1]), 1, 2))
    ]
    run = exported(pool, cases[0], tmp_path)
    for x in cases:
        assert_same(run(*x), pool(*x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_remainders_are_tensorflows(dtype, tmp_path):
    numbers = [1, 0.1, 0.3, 3, 6, 7, 1e9] if dtype(0.5) else [1, 3, 6, 7, 10**9]
    x, y = (
        a.ravel().astype(dtype) for a in np.meshgrid(*[np.r_[numbers, np.negative(numbers)]] * 2)
    )
    (remainders,) = exported(tf.math.floormod, [x, y], tmp_path)(x, y).values()
    assert_same(remainders, tf.math.floormod(x, y), 0)


def test_what_onnx_lacks_raises_and_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    for layer, message in (
        (keras.layers.Lambda(lambda x: tf.math.bessel_i0e(x)), "needs BesselI0e, which ONNX lacks"),
        (fo.layers.Hadamard(dtype="mixed_bfloat16"), "build it in float32"),
    ):
        with rejected(message):
            fo.export(keras.Sequential([keras.Input((4,)), layer]), path, "onnx")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "tf_fastops._export.to_onnx", raising=False)
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(ImportError, match=r"needs tf2onnx.*`onnx` extra"):
        fo.export(keras.Sequential(), tmp_path / "m.onnx", "onnx")
