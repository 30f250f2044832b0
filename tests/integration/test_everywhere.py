"""What holds for every op."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from integration.processes import run_python
from support import rejected

GRID = np.random.default_rng(0).normal(size=(1, 2, 2, 4, 3)).tolist()
# Each takes a [rows, 12] tensor.
OPS = {
    "bilateral": lambda x: fo.bilateral_slice(GRID, x[None]),
    "hadamard": fo.hadamard_transform,
    "scatter": lambda x: fo.scatter_max(x, [0, 1, 2] * 4)[0],
}
DATA = np.random.default_rng(1).random((12, 12))
each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


@each_op
def test_numpy_views(device, op):
    frozen = np.broadcast_to(DATA[0], (5, 12))
    for view in (DATA.T, DATA[::-1, ::-1], DATA[::3], frozen):
        np.testing.assert_array_equal(op(view), op(view.copy()))


@each_op
def test_unaligned_tensor(device, op):
    """Splitting a vector hands out views of it, here 6 bytes from its start."""
    whole = tf.constant(np.concatenate([np.zeros(3), DATA.ravel()]), tf.float16)
    for part in (whole[3:], tf.split(whole, [3, 144])[1]):
        expected = op(DATA.astype(np.float16))
        np.testing.assert_array_equal(op(tf.reshape(part, [12, 12])), expected)


@each_op
def test_numpy_keeps_float64(device, mode, op):
    assert mode(lambda: op(DATA))().dtype == tf.float64


@each_op
def test_variables(op):
    np.testing.assert_array_equal(op(tf.Variable(DATA)), op(DATA))


@each_op
def test_threads(device, op):
    def call(number):
        with tf.device(device):
            return op(np.tile(DATA, (200, 1)) / (1 + number % 4)).numpy()

    with ThreadPoolExecutor(16) as pool:
        for number, result in enumerate(list(pool.map(call, range(64)))):
            np.testing.assert_array_equal(result, call(number))


def test_numpy_scalars(device):
    half = tf.ones(4, tf.float16)
    result = fo.hadamard_transform(half, np.float32(2), axis=np.int64(0), block_size=np.int64(4))
    assert result.dtype == tf.float16 and result.numpy().tolist() == [8, 0, 0, 0]
    assert fo.scatter(half, [0] * 4, num_segments=np.int64(4)).shape == (4,)
    assert (np.float32(2) * fo.hadamard_transform([1.0, 2.0])).dtype == tf.float32


def test_plain_values_adopt_a_tensors_dtype(device):
    exact = fo.scatter([0.1], [0], initial=tf.zeros(1, tf.float64))
    assert exact.dtype == tf.float64 and exact.numpy() == 0.1
    assert fo.hadamard_transform(tf.ones(2, tf.bfloat16), signs=np.ones(2)).dtype == tf.bfloat16
    assert fo.scatter([2**40], [0]).numpy() == 2**40
    with rejected("do not fit in int32"):
        fo.scatter(tf.constant([1]), [0], initial=[2**40])


def test_build_info():
    info = fo.build_info()
    assert info["tensorflow"] == tf.__version__ and Path(fo.library_path()).is_file()
    assert (info["cuda"] is None) == (info["cuda_architectures"] == [])


@pytest.mark.parametrize("target", ["sse2", "avx2"])
def test_other_cpu_targets(target, monkeypatch):
    if ["sse2", "avx2", "avx512"].index(fo.build_info()["cpu_target"]) <= (target == "avx2"):
        pytest.skip("the rest of the suite covers this target, or the CPU lacks it")
    files = sorted(map(str, Path(__file__).parents[1].glob("*/test_values.py")))
    chosen = "cpu and (float16 or float64) and not coords"
    monkeypatch.setenv("TF_FASTOPS_CPU_TARGET", target)
    code = "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    assert " passed" in run_python(code, "-qx", "-k", chosen, *files)


def test_late_import_and_second_copy(tmp_path):
    """XLA reads its registry once, and aborts if a handler is registered twice."""
    script = f"""
import shutil, tensorflow as tf
tf.function(lambda x: x + 1, jit_compile=True)(tf.ones(1))
import tf_fastops as fo
tf.load_op_library(shutil.copy(fo.library_path(), {str(tmp_path)!r}))
print(tf.function(fo.hadamard_transform, jit_compile=True)(tf.ones(2)).numpy().tolist())
"""
    assert run_python(script).strip() == "[2.0, 0.0]"
