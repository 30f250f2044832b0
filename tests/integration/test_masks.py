"""Keras masks into and out of every layer."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from scatter.cases import INDEX, SOURCE
from support import assert_same

layers = fo.layers
rng = np.random.default_rng(0)
KEPT = np.array([1, 0, 1, 1, 1, 0, 0], bool)
NODES = np.array([1, 0, 1, 1, 1], bool)
FILL = 9.0


def data(mask, *trailing):
    """Values in which `masked` finds this mask."""
    x = rng.uniform(size=(*mask.shape, *trailing)).astype(np.float32)
    x[~mask] = FILL
    return x


def masked(x):
    """Masks every axis but the last, and leaves the values, so that a layer could misuse them."""
    return keras.layers.Lambda(lambda x: x, mask=lambda x, _: keras.ops.any(x != FILL, -1))(x)


def mask_of(tensor):
    return getattr(tensor, "_keras_mask", None)


@pytest.fixture(autouse=True)
def no_lost_masks():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*mask")
        yield


def test_mean_leaves_out_a_masked_element():
    src, index = tf.constant([1.0, 1.0, 9.0]), tf.constant([0, 0, 0])
    assert layers.Scatter("mean")([src, index], mask=tf.constant([True, True, False])) == 1


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "min", "max", "std", "logsumexp"])
def test_masked_elements_are_padding(reduce, device):
    src = data(KEPT, 2)
    result = layers.Scatter(reduce, 0)([masked(src), INDEX])
    assert_same(result, fo.scatter(src, np.where(KEPT, INDEX, -1), 0, None, 5, reduce))
    assert mask_of(result) is None


@pytest.mark.parametrize("offsets", [False, True])
def test_mask_with_segments(offsets, device):
    index = np.array([0, 0, 0, 2, 2, 2, 2]) if offsets else INDEX
    segments = fo.Segments.from_offsets([0, 3, 3, 7]) if offsets else fo.Segments.from_index(index)
    src, padded = data(KEPT, 2), np.where(KEPT, index, -1)
    assert_same(
        layers.Scatter("max", 0, return_arg=True)([masked(src), segments]),
        fo.scatter_max(src, padded, 0, None, index.max() + 1),
    )


@pytest.mark.parametrize("index", [INDEX, np.stack([INDEX, SOURCE])], ids=["vector", "matrix"])
def test_each_sequence_has_its_own_mask(index, device):
    mask = np.stack([KEPT, ~KEPT])
    src, padded = data(mask, 3), np.where(mask, index, -1)
    assert_same(
        layers.Scatter("mean", -2, 5)([masked(src), index]),
        fo.scatter_mean(src, padded, 1, num_segments=5),
    )
    weights = layers.ScatterSoftmax(1, 5)([masked(src), index])
    assert_same([weights, mask_of(weights)], [fo.scatter_softmax(src, padded, 1), mask])


def test_a_mask_of_other_axes_passes_through():
    x, index = masked(data(np.stack([KEPT, ~KEPT]), 4)), np.array([1, 0, 0, 1])
    outputs = [
        *layers.Scatter("min", return_arg=True)([x, index]),
        layers.ScatterSoftmax(2)([x, index]),
        layers.Gather()([x, index]),
        layers.Hadamard()(x),
        layers.Hadamard(axis=2)(x),
        layers.Fastfood(3)(x),
    ]
    for output in outputs:
        assert_same(mask_of(output), mask_of(x))


def test_a_mask_that_has_no_meaning_is_dropped_with_a_warning():
    with pytest.warns(UserWarning, match="mask of an axis that it transforms"):
        assert mask_of(layers.Hadamard(axis=0)(masked(data(KEPT[:4], 2)))) is None


def masked_index(index):
    """What is masked is out of range."""
    junk = np.where(KEPT, index, 99)
    return keras.layers.Lambda(lambda x: x + 0, mask=lambda x, _: x != 99)(junk)


ON_INDICES = {
    "scatter": lambda x, source, target: layers.Scatter("mean", 1)([x.T, target]),
    "softmax": lambda x, source, target: layers.ScatterSoftmax(1)([x.T, target]),
    "gather": lambda x, source, target: layers.Gather(1)([x.T, source]),
    "messages": lambda x, *ends: layers.GatherScatter("mean")([x, *ends], weights=x[:, 0]),
    "dots": lambda x, *ends: layers.EdgeDot()([x, x, *ends]),
    "attention": lambda x, *ends: layers.GraphAttention(2, seed=0)([x, *ends]),
}


@pytest.mark.parametrize("name", ON_INDICES)
def test_masked_entries_of_an_index_are_padding(name, device):
    def run(*indices):
        keras.utils.set_random_seed(0)
        return ON_INDICES[name](x, *indices)

    x = data(np.ones(7, bool), 3)
    result = run(masked_index(SOURCE), masked_index(INDEX))
    assert_same(result, run(np.where(KEPT, SOURCE, -1), np.where(KEPT, INDEX, -1)))
    kept = {"softmax": [KEPT] * 3, "gather": [KEPT & (SOURCE >= 0)] * 3, "dots": KEPT}.get(name)
    np.testing.assert_array_equal(mask_of(result), kept)


def test_masked_index_in_a_functional_model():
    values, index = keras.Input((2,)), keras.Input((), dtype="int64")
    marked = keras.layers.Lambda(lambda x: x + 0, mask=lambda x, _: x != 99, dtype="int64")(index)
    edges = layers.ScatterSoftmax(0)([layers.Gather(0)([values, marked]), marked, values])
    model = keras.Model([values, index], layers.Scatter("sum", 0)([edges, marked, values]))
    result = model.predict_on_batch([np.ones((3, 2)), np.array([2, 99, 2, 0])])
    assert_same(result, np.float32([[1, 1], [0, 0], [1, 1]]))


@pytest.mark.parametrize("index", [INDEX, np.stack([INDEX, SOURCE], 1)], ids=["vector", "matrix"])
def test_gather_gathers_the_mask(index):
    gathered = layers.Gather(0)([masked(data(NODES, 2)), index])
    assert_same(mask_of(gathered), NODES[index] & (index >= 0))


@pytest.mark.parametrize("weighted", [False, True])
def test_masked_nodes_send_nothing(weighted, device):
    values, weights = data(NODES, 3), data(KEPT, 1) if weighted else None
    kept = NODES[SOURCE] & (KEPT if weighted else True)
    if weighted:
        values = values[:, None]
    nodes = keras.layers.Lambda(lambda x: x, mask=lambda *_: tf.constant(NODES))(values)
    result = layers.GatherScatter("mean")(
        [nodes, SOURCE, INDEX], weights=masked(weights) if weighted else None
    )
    padded = np.where(kept, INDEX, -1)
    expected = fo.gather_scatter(values, SOURCE, padded, 5, "mean", weights=weights)
    assert_same([result, mask_of(result)], [expected, NODES])


def test_only_like_tells_that_the_segments_are_the_masked_nodes():
    inputs = [masked(data(NODES, 3)), SOURCE, fo.Segments.from_index(INDEX)]
    with pytest.warns(UserWarning, match="give values as the input `like`"):
        assert mask_of(layers.GatherScatter()(inputs)) is None
    assert_same(mask_of(layers.GatherScatter()([*inputs, inputs[0]])), NODES)


def test_each_head_has_its_own_mask():
    mask = np.stack([NODES, ~NODES], 1)
    values, weights = data(mask, 3), rng.random((7, 2), np.float32)
    result = layers.GatherScatter("mean")([masked(values), SOURCE, INDEX], weights=weights)
    for head in range(2):
        padded = np.where(mask[SOURCE, head], INDEX, -1)
        alone = fo.gather_scatter(
            values[:, head], SOURCE, padded, 5, "mean", weights=weights[:, head]
        )
        assert_same(result[:, head], alone)


def test_pixels_keep_their_mask():
    first, second = rng.random((2, 1, 3, 4)) < 0.7
    grid, guide, image = tf.ones([1, 2, 2, 2, 12]), masked(data(first, 1)), masked(data(second, 3))
    assert_same(mask_of(layers.BilateralSlice()([grid, guide])), first)
    assert_same(mask_of(layers.BilateralSliceApply()([grid, guide, image])), first & second)
    assert_same(mask_of(layers.BilateralGrid(1)([image, np.array([0])])), second)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_masks_in_a_saved_and_an_exported_model(jit_compile, tmp_path):
    nodes = keras.Input((2,))
    source, target = (keras.Input((), dtype="int64") for _ in range(2))
    x = keras.layers.Masking(FILL)(nodes)
    edges = layers.ScatterSoftmax(0)([layers.Gather(0)([x, source]), target, nodes])
    outputs = [
        layers.Scatter("mean", 0)([edges, target, nodes]),
        layers.GatherScatter("mean")([x, source, target]),
    ]
    keras.Model([nodes, source, target], outputs).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.compile(jit_compile=jit_compile)

    values, padded = data(NODES, 2), np.where(NODES[SOURCE] & (SOURCE >= 0), INDEX, -1)
    weights = fo.scatter_softmax(fo.gather(values, SOURCE, 0), padded, 0)
    expected = [
        fo.scatter_mean(weights, padded, 0, num_segments=5),
        fo.gather_scatter(values, SOURCE, padded, 5, "mean"),
    ]
    assert_same(model.predict_on_batch([values, SOURCE, INDEX]), expected)
    if not jit_compile:
        fo.export(model, tmp_path / "served")
        served = tf.saved_model.load(tmp_path / "served")
        assert_same(served.serve([values, SOURCE, INDEX]), expected)
