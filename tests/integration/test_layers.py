import inspect
import json
import sys
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from bilateral import reference as bilateral
from catalogue import CASES
from integration import zoo
from scatter.cases import INDEX, SOURCE
from support import assert_same, rejected

layers = fo.layers
rng = np.random.default_rng(0)


def uniform(*shape):
    return rng.uniform(size=shape).astype(np.float32)


def fit_zoo(**options):
    model, x = zoo.build(), zoo.batch()
    (pooling,) = (layer for layer in model.layers if isinstance(layer, fo.layers.PoolGraphs))
    pooling.supports_jit = True  # it cannot know that every batch has one size
    before = model(x)
    targets = {name: np.full(y.shape, 0.3, np.float32) for name, y in before.items()}
    weights = [weight.numpy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.Adam(0.01), dict.fromkeys(targets, "mse"), **options)
    model.fit(tf.data.Dataset.from_tensors((x, targets)).repeat(10), verbose=0, shuffle=False)

    for name, after in model(x).items():
        assert after.dtype == keras.config.dtype_policy().compute_dtype
        errors = [np.mean((y.numpy().astype(float) - 0.3) ** 2) for y in (after, before[name])]
        assert errors[0] < errors[1], name
    for weight, initial in zip(model.trainable_weights, weights, strict=True):
        assert weight.dtype == "float32"
        assert np.abs(weight.numpy() - initial).max() > 1e-3, weight.path
    return model


def test_zoo_has_every_layer():
    assert {type(layer).__name__ for layer in zoo.build().layers} >= set(layers.__all__)


@pytest.mark.parametrize(
    ("policy", "jit_compile"),
    [
        ("float32", False),
        pytest.param("mixed_float16", True, marks=pytest.mark.slow),
        pytest.param("float32", True, marks=pytest.mark.slow),
        pytest.param("mixed_float16", False, marks=pytest.mark.slow),
        pytest.param("mixed_bfloat16", False, marks=pytest.mark.slow),
        pytest.param("mixed_bfloat16", True, marks=pytest.mark.slow),
    ],
    indirect=["policy"],
)
def test_fit(policy, jit_compile):
    assert fit_zoo(jit_compile=jit_compile).jit_compile == jit_compile


def test_fit_on_a_gpu_with_the_defaults(gpu):
    model = fit_zoo()
    assert model.jit_compile
    assert all("GPU" in weight.value.device for weight in model.weights)


def test_symbolic_outputs_match_real_ones(policy):
    model = zoo.build()
    for name, real in model(zoo.batch()).items():
        symbolic = model.output[name]
        assert symbolic.dtype == real.dtype
        assert real.shape.is_compatible_with(symbolic.shape)
        assert None not in symbolic.shape[1:]


def test_a_model_inside_another(policy):
    """With other sizes, Keras asks each layer for its output without calling it."""
    x = {
        name: keras.Input(batch_shape=value.shape, dtype=value.dtype.name, name=name)
        for name, value in zoo.batch().items()
    }
    inner = zoo.build()
    assert_same(keras.Model(x, inner(x))(zoo.batch()), inner(zoo.batch()), 0)
    rows = keras.Sequential([keras.Input((8,)), layers.Fastfood(4)])
    assert rows(keras.Input((8,), batch_size=32)).dtype == policy.compute_dtype
    steps = keras.layers.TimeDistributed(layers.Fastfood(4))(keras.Input((3, 8)))
    assert (steps.shape, steps.dtype) == ((None, 3, 4), policy.compute_dtype)
    grid, guide, image = keras.Input((2, 2, 2, 12)), keras.Input((3, 3)), keras.Input((3, 3, 3))
    inputs = [grid, guide, image]
    sliced = keras.Model(
        inputs, layers.BilateralSliceApply()([grid * 1, keras.layers.ReLU()(guide), image])
    )
    assert sliced([keras.Input(x.shape[1:], batch_size=2) for x in inputs]).shape == (2, 3, 3, 3)


def test_an_empty_array_is_an_index_of_no_edges(device):
    nodes, none = uniform(3, 2), np.array([])
    assert_same(layers.GraphAttention(2)([nodes, none, none]), np.zeros((3, 2), np.float32))
    assert_same(layers.GatherScatter()([nodes, none, none]), np.zeros((3, 2), np.float32))
    assert layers.EdgeDot()([nodes, nodes, none, none]).shape == (0,)
    assert layers.Gather(0)([nodes, none]).shape == (0, 2)
    assert_same(layers.Scatter(num_segments=2)([none, none]), np.zeros(2, np.float32))
    assert_same(fo.scatter([], tf.constant([]), num_segments=2), np.zeros(2, np.float32))


def test_every_layer_computes_its_output_shape():
    model = zoo.build()
    for layer in model.layers:
        if type(layer).__name__ in layers.__all__:
            inputs = layer._inbound_nodes[0].arguments.args[0]  # `layer.input` is flattened
            shapes = keras.tree.map_structure(lambda x: x.shape, inputs)
            assert layer.compute_output_shape(shapes) == layer.output.shape, layer.name


@pytest.mark.parametrize(
    ("layer", "shapes", "expected"),
    [
        (layers.Scatter("max", 1, 4, True), [(None, 7, 2), (7,)], ((None, 4, 2), (None, 4, 2))),
        (layers.Scatter(axis=0), [(7, 2), (7,)], (None, 2)),
        (layers.Scatter(axis=0), [(7, 2), (7,), (3, 9)], (3, 2)),
        (layers.Scatter(axis=0), [(7, 2), fo.Segments((0,), (0,), (0,), (4,))], (3, 2)),
        (layers.ScatterSoftmax(), [(2, None), (7,)], (2, 7)),
        (layers.Gather(0), [(5, 2), fo.Segments((7,), (7,), (7,), (6,))], (7, 2)),
        (layers.GatherScatter(), [(5, 2), (None,), (None,)], (5, 2)),
        (layers.BilateralSlice(), [(1, 2, 2, 2, 3, 4), (None, 5, 6)], (1, 5, 6, 3, 4)),
        (layers.BilateralSliceApply(), [(1, 2, 2, 2, 8), (1, 5, 6), (1, 5, 6, 3)], (1, 5, 6, 2)),
        (layers.BilateralGrid(2), [(None, 5, 6, 3), (None,)], (None, 5, 6, 3)),
    ],
)
def test_output_shapes_before_building(layer, shapes, expected):
    assert layer.compute_output_shape(shapes) == expected


def test_a_model_computes_its_output_shapes():
    model = zoo.build()
    shapes = model.compute_output_shape({name: x.shape for name, x in model.input.items()})
    assert shapes == {name: y.shape for name, y in model.output.items()}


def test_layers_pass_their_options_on(device):
    grid, guide, image = CASES["bilateral_slice_apply"].tensors()
    src, nodes, weights, signs = uniform(7, 2), uniform(4, 2), uniform(7), fo.random_signs(24, 5)
    x, base = uniform(24, 2), fo.hadamard_matrix(12)[::-1]
    cases = [
        (
            layers.BilateralSlice(True)([grid, guide]),
            fo.bilateral_slice(grid, guide, align_corners=True),
        ),
        (
            layers.BilateralSliceApply(False, True)([grid, guide, image]),
            fo.bilateral_slice_apply(grid, guide, image, False, align_corners=True),
        ),
        (
            layers.Hadamard(False, 0, True, 12, base, 5)(x),
            fo.hadamard_transform(x, axis=0, transpose=True, block_size=12, signs=signs, base=base),
        ),
        (layers.Scatter("min", 0, 6, True)([src, INDEX]), fo.scatter_min(src, INDEX, 0, None, 6)),
        (layers.Scatter("mul", 0)([src, INDEX, x]), fo.scatter_prod(src, INDEX, 0, None, 24)),
        (
            layers.Scatter("sum", 0, 3, validate=False)([src, INDEX]),
            fo.scatter_sum(src, INDEX, 0)[:3],
        ),
        (layers.ScatterSoftmax(0)([src, INDEX]), fo.scatter_softmax(src, INDEX, 0)),
        (layers.Gather(0)([nodes, SOURCE]), fo.gather(nodes, SOURCE, 0)),
        (
            layers.GatherScatter("max", 6)([nodes, SOURCE, INDEX], weights=weights),
            fo.gather_scatter(nodes, SOURCE, INDEX, 6, "max", weights=weights),
        ),
        (layers.GatherScatter()([x, SOURCE, INDEX]), fo.gather_scatter(x, SOURCE, INDEX, 24)),
        (
            layers.GatherScatter()([nodes, SOURCE, INDEX, src]),
            fo.gather_scatter(nodes, SOURCE, INDEX, 7),
        ),
    ]
    for actual, expected in cases:
        assert_same(actual, expected)


@pytest.mark.parametrize(
    "layer",
    [
        layers.BilateralSlice(True),
        layers.BilateralSliceApply(False, True),
        layers.BilateralGrid(np.int64(2), [1, 2, 3], np.float32(0.5), validate=False),
        layers.Hadamard(False, 1, True, 12, fo.hadamard_matrix(12), 3),
        layers.Fastfood(5, 1),
        layers.Scatter("max", 0, 4, True, validate=False),
        layers.ScatterSoftmax(0, 4, validate=False),
        layers.Gather(0, validate=False),
        layers.GatherScatter("min", 4, validate=False),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_config_survives_json(layer):
    copy = keras.layers.deserialize(json.loads(json.dumps(keras.layers.serialize(layer))))
    assert type(copy) is type(layer)
    names = inspect.signature(type(layer).__init__).parameters.keys() - {"self", "kwargs"}
    np.testing.assert_equal(*({name: getattr(x, name) for name in names} for x in (copy, layer)))


def test_bilateral_grid_starts_as_the_identity():
    layer, image = layers.BilateralGrid(2, tv_weight=1.0), uniform(3, 4, 5, 3)
    assert_same(layer([image, np.array([1, 0, 1])]), image)
    assert layer.grids.shape == (2, 16, 16, 8, 12)
    assert layer.losses == [0]


@pytest.mark.parametrize("grid_shape", [(2, 3, 4), (1, 1, 4)])
def test_bilateral_grid_values_and_loss(grid_shape):
    layer, image, views = layers.BilateralGrid(3, grid_shape, 0.5), uniform(2, 4, 5, 3), [2, 0]
    layer.build(None)
    layer.grids.assign(grids := uniform(3, *grid_shape, 12))
    expected = bilateral.slice_apply(grids[views], image @ [0.299, 0.587, 0.114], image, align=True)
    np.testing.assert_allclose(layer([image, np.array(views)]), expected, atol=1e-5)
    steps = [np.diff(grids, axis=axis) for axis in (1, 2, 3) if grids.shape[axis] > 1]
    np.testing.assert_allclose(layer.losses, [0.5 * sum(np.mean(s**2) for s in steps)], 1e-5)


def test_transposed_hadamard_is_the_inverse():
    x = uniform(3, 40)
    rotated = layers.Hadamard(signs_seed=7)(x)
    assert_same(layers.Hadamard(transpose=True, signs_seed=7)(rotated), x)


@pytest.mark.parametrize(("features", "size", "units"), [(8, 8, 8), (5, 8, 19), (1, 1, 3)])
def test_fastfood_is_its_product_of_matrices(features, size, units):
    layer, x = layers.Fastfood(units), uniform(2, 3, features)
    layer.build(x.shape)
    zoo.moved(layer)
    blocks = -(-units // size)
    h = np.kron(np.eye(blocks), fo.hadamard_matrix(size)) / np.sqrt(size)
    first = h @ np.diag(layer.signs.numpy()) @ np.tile(np.eye(size, features), (blocks, 1))
    second = h @ np.diag(layer.gains.numpy()) @ first[layer.permutation.numpy()]
    matrix = layer.scales.numpy()[:, None] * second[:units]
    np.testing.assert_allclose(layer(x), x @ matrix.T, atol=1e-5)


def test_fastfood_seed_and_variance():
    same, again, other = (layers.Fastfood(2000, seed)(tf.eye(300)) for seed in (1, 1, 2))
    assert_same(same, again, 0)
    assert not np.allclose(same, other)
    assert np.var(same) * 300 == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_like_follows_the_batch(jit_compile):
    inputs = [keras.Input(()), keras.Input((), dtype="int64"), keras.Input(())]
    model = keras.Model(inputs, layers.Scatter(axis=0)(inputs))
    model.compile(jit_compile=jit_compile)
    assert model.jit_compile == jit_compile
    for count in (5, 6, 8):
        counts = model.predict_on_batch([np.ones(7), INDEX, np.zeros(count)])
        np.testing.assert_array_equal(counts, np.bincount(INDEX[INDEX >= 0], minlength=count))


def test_keras_leaves_xla_off_if_the_size_depends_on_data():
    inputs = [keras.Input(()), keras.Input((), dtype="int64")]
    model = keras.Model(inputs, layers.Scatter(axis=0)(inputs))
    with pytest.warns(UserWarning, match="jit_compile"):
        model.compile(jit_compile=True)
    np.testing.assert_array_equal(model.predict_on_batch([np.ones(7), INDEX]), [2, 0, 3, 0, 1])


@pytest.mark.parametrize("offsets", [False, True])
def test_segments_as_a_model_input(offsets, tmp_path):
    segments = fo.Segments.from_offsets([0, 3, 7]) if offsets else fo.Segments.from_index(INDEX)
    src = uniform(7, 2)
    inputs = [
        keras.Input((2,)),
        fo.Segments(*(keras.Input((), dtype=field.dtype.name) for field in segments)),
    ]
    keras.Model(inputs, layers.Scatter("max", 0)(inputs)).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_same(model.predict_on_batch([src, segments]), fo.scatter_max(src, segments, 0)[0])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: layers.BilateralSlice()(keras.Input((2,))), r"takes \[grid, guide\]"),
        (lambda: layers.Scatter()([keras.Input((2,))]), r"list of 1.*\[src, index, like\]"),
        (lambda: layers.Scatter()([keras.Input((2,))] * 2), "index has dtype float32"),
        (lambda: layers.Scatter(num_segments=2)([INDEX] * 3), "num_segments is 2 and like"),
        (lambda: layers.Scatter("median"), "reduce is 'median'"),
        (lambda: layers.Scatter(return_arg=True), "min or max"),
        (lambda: layers.GatherScatter("prod"), "reduce is 'prod'"),
        (lambda: layers.Hadamard()(keras.Input((3,))), "4"),
        (lambda: layers.Hadamard(signs_seed=0)(keras.Input((None,))), "known length"),
        (lambda: layers.Fastfood(0), "units is 0"),
        (lambda: layers.BilateralGrid(1, (4, 4)), "grid_shape"),
        (lambda: layers.BilateralGrid(1, tv_weight=-1), "tv_weight"),
        (lambda: layers.BilateralGrid(1)([uniform(1, 2, 2, 4), np.array([0])]), "RGB"),
        (lambda: layers.BilateralGrid(1)([uniform(1, 2, 2, 3), np.array([1])]), "grid_index"),
    ],
)
def test_bad_use_is_named(function, message):
    with rejected(message):
        function()


def test_trained_layers_refuse_a_keras_2_model(monkeypatch):
    """tf-keras would bring a second TensorFlow, so this stands in for its record of a call."""
    context = types.SimpleNamespace(in_call=False)
    legacy = types.SimpleNamespace(call_context=lambda: context)
    monkeypatch.setitem(sys.modules, "tf_keras.src.engine.base_layer_utils", legacy)
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    image = tf.ones([1, 2, 2, 3])
    for call in (
        lambda: layers.Fastfood(3)(image),
        lambda: layers.BilateralGrid(1)([image, tf.constant([0])]),
    ):
        context.in_call = False
        assert call().shape == image.shape
        context.in_call = True
        with rejected("TF_USE_LEGACY_KERAS"):
            call()
