"""What holds for every op."""

import ctypes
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
    "bilateral": lambda x: fo.bilateral_slice(GRID, tf.expand_dims(x, 0)),
    "hadamard": fo.hadamard_transform,
    "scatter": lambda x: fo.scatter_max(x, [0, 1, 2] * 4, num_segments=3)[0],
}
DATA = np.random.default_rng(1).random((12, 12))
each_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


@each_op
def test_numpy_views(device, op):
    frozen = np.broadcast_to(DATA[0], (5, 12))
    for view in (DATA.T, DATA[::-1, ::-1], DATA[::3], frozen):
        np.testing.assert_array_equal(op(view), op(view.copy()))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int64),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def described(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor").contents


def unaligned(rows):
    """TensorFlow copies a slice that would be unaligned, but takes any address through DLPack."""
    padded = np.pad(rows.ravel(), (3, rows.shape[1] - 3)).reshape(-1, rows.shape[1])
    capsule = tf.experimental.dlpack.to_dlpack(tf.identity(padded))
    described(capsule).data += 3 * rows.itemsize
    described(capsule).shape[0] -= 1
    return tf.experimental.dlpack.from_dlpack(capsule)


@each_op
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_unaligned_tensor(device, mode, op, dtype, request):
    if "GPU" in device and "xla" in request.node.callspec.id:
        pytest.skip("XLA refuses it before any op runs, its own too")
    rows = unaligned(DATA.astype(dtype))
    np.testing.assert_array_equal(mode(op)(rows), op(DATA.astype(dtype)))
    capsule = tf.experimental.dlpack.to_dlpack(tf.expand_dims(rows, 0))
    assert described(capsule).data % 16 == 3 * rows.dtype.size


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


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sse2", "avx2"])
def test_other_cpu_targets(target, monkeypatch):
    """Gradients, and every strategy of every kernel."""
    below = {"neon": [], "sse2": [], "avx2": ["sse2"], "avx512": ["sse2", "avx2"]}
    if target not in below[fo.build_info()["cpu_target"]]:
        pytest.skip("the rest of the suite covers this target, or the CPU lacks it")
    tests = Path(__file__).parents[1]
    paths = [tests / "catalogue", *sorted(tests.glob("*/kernels"))]
    monkeypatch.setenv("TF_FASTOPS_CPU_TARGET", target)
    code = "import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    chosen = "not (gpu or scratch or tiny or refuses or 1100)"  # for time: they add no vector code
    assert " passed" in run_python(code, "-qx", "-k", chosen, *paths)
