"""segment_matmul and its layer. The catalogue holds their gradients, and kernels/ their tiles."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from graph import reference_neighbours as reference
from scatter.cases import INDEX
from support import assert_repeats, assert_same, gradients, rejected

pytestmark = pytest.mark.usefixtures("full_precision")
rng = np.random.default_rng(0)
X, KERNELS = rng.normal(size=(7, 3)), rng.normal(size=(6, 3, 2))
SORTED = np.sort(INDEX)
INDICES = {
    "int32": (INDEX, lambda: tf.constant(INDEX, tf.int32)),
    "fewer segments": (INDEX, lambda: fo.Segments.from_index(INDEX)),
    "padding first": (SORTED, lambda: fo.Segments.from_sorted_index(SORTED, 6)),
    "offsets": (np.repeat([0, 2], [3, 4]), lambda: fo.Segments.from_offsets([0, 3, 3, 7])),
}


@pytest.mark.parametrize("kind", INDICES)
def test_each_kind_of_index(kind, device, mode):
    plain, build = INDICES[kind]

    def run(x, kernels, index):
        product = fo.segment_matmul(x, kernels, index)
        return product, *gradients(lambda *both: fo.segment_matmul(*both, index), [x, kernels])

    ones = np.ones((7, 2))
    expected = (
        reference.segment_matmul(X, KERNELS, plain),
        reference.segment_matmul(ones, KERNELS.transpose(0, 2, 1), plain),
        reference.segment_outer(X, ones, plain, 6),
    )
    assert_same(mode(run)(tf.constant(X), tf.constant(KERNELS), build()), expected, 1e-12)


def test_gradients_repeat(device):
    x, kernels = (rng.normal(size=shape).astype(np.float32) for shape in ((9000, 8), (2, 8, 8)))
    index = rng.integers(0, 2, 9000)
    assert_repeats(lambda: gradients(lambda *both: fo.segment_matmul(*both, index), [x, kernels]))


def test_the_switch_for_tensor_float(gpu):
    x, kernels = np.full((16, 8), 1 + 2**-15, np.float32), np.ones((1, 8, 8), np.float32)
    assert fo.segment_matmul(x, kernels, [0] * 16)[0, 0] == 8 + 2**-12
    tf.config.experimental.enable_tensor_float_32_execution(True)
    details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
    is_rounded = fo.segment_matmul(x, kernels, [0] * 16)[0, 0] == 8
    assert is_rounded == (details["compute_capability"] >= (8, 0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (X, KERNELS[:4], INDEX), "index is 4 at position 6"),
        (lambda: (X, KERNELS[:4], fo.Segments.from_index(INDEX)), "5 segments, but there are 4"),
        (lambda: (X, KERNELS, INDEX[:6]), "index has shape"),
        (lambda: (X, KERNELS, fo.Segments.from_offsets([0, 6])), "offsets"),
        (lambda: (X, KERNELS[0], INDEX), "kernels has shape"),
        (lambda: (X[:, :2], KERNELS, INDEX), "kernels has shape"),
        (lambda: (X[None], KERNELS, INDEX), "x has shape"),
    ],
)
def test_bad_input(device, arguments, message):
    with rejected(message):
        fo.segment_matmul(*arguments())


@pytest.mark.parametrize("kind", INDICES)
def test_layer(kind, device):
    plain, build = INDICES[kind]
    layer = fo.layers.SegmentDense(2, 6, "sigmoid", dtype="float64")
    layer.build([(None, 3), (None,)])
    layer.set_weights([KERNELS, bias := rng.normal(size=(6, 2))])
    sums = reference.segment_matmul(X, KERNELS, plain) + bias[plain]
    assert_same(layer([X, build()]), (plain >= 0)[:, None] / (1 + np.exp(-sums)), 1e-12)


def test_each_matrix_starts_as_a_dense_layers():
    layer, dense = fo.layers.SegmentDense(50, 20, use_bias=False), keras.layers.Dense(50)
    layer.build([(None, 30), (None,)])
    dense.build((None, 30))
    assert np.std(*layer.get_weights()) == pytest.approx(np.std(dense.kernel), rel=0.1)
