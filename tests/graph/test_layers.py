from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from graph import reference
from scatter.cases import INDEX, SOURCE
from support import assert_same, rejected

FIXTURES = Path(__file__).parents[1] / "fixtures" / "fused_graph_layers"
SCORES = ("dot", "additive", "gatv2")
NODES, EDGES = (
    np.float32(np.sin(np.arange(15)).reshape(5, 3)),
    np.float32(np.cos(np.arange(21)).reshape(7, 3)),
)
INPUTS = {"nodes": NODES, "edges": EDGES, "source": SOURCE, "target": INDEX}
pytestmark = pytest.mark.usefixtures("full_precision")


def every_layer():
    keras.utils.set_random_seed(0)
    x = {
        name: keras.Input(a.shape[1:], dtype=a.dtype.name, name=name) for name, a in INPUTS.items()
    }
    ends = [x["source"], x["target"]]
    nodes, edges = keras.layers.Dense(3)(x["nodes"]), keras.layers.Dense(3)(x["edges"])
    outputs = {
        score: fo.layers.GraphAttention(2, 3, score, 0.3)([nodes, *ends]) for score in SCORES
    }
    outputs["dots"] = fo.layers.EdgeDot()([nodes, x["nodes"], *ends])
    outputs["gine"] = fo.layers.GatherScatter(activation="relu")([nodes, *ends], bias=edges)
    outputs["schnet"] = fo.layers.GatherScatter("max")([nodes, *ends], weights=edges)
    return keras.Model(x, outputs)


@pytest.mark.parametrize("score", SCORES)
def test_attention_holds_its_projections(score):
    layer = fo.layers.GraphAttention(2, 3, score)
    layer.build([(None, 3), (None,), (None,)])
    layer.bias.assign(np.arange(6))
    held = {weight.name: weight.numpy().astype(float) for weight in layer.weights}
    projected = {
        n.removesuffix("_kernel"): (NODES @ w).reshape(5, 3, 2)
        for n, w in held.items()
        if "kernel" in n
    }
    if score == "additive":
        projected |= {
            n: (projected["value"] * held[f"{n}_vector"]).sum(-1) for n in ("query", "key")
        }
    if score == "gatv2":
        projected |= {"key": projected["value"], "attention": held["attention"]}
    expected = reference.attention(
        **projected, source=SOURCE, target=INDEX, backprop=np.ones((5, 3, 2)), score=score
    )
    assert_same(
        layer([NODES, SOURCE, INDEX]),
        np.float32(expected["output"][0].reshape(5, 6) + np.arange(6)),
    )
    assert layer.compute_output_shape([(9, 3), (4,), (4,)]) == (9, 6)


def test_dropout_is_for_training_and_keeps_the_mean():
    layer = fo.layers.GraphAttention(1, 2, dropout=0.5, seed=1)
    inputs = [
        np.ones((2, 1), np.float32),
        np.zeros(20_000, int),
        fo.Segments.from_offsets([0, 0, 20_000]),
    ]
    plain, first, second = (
        layer(inputs, training=training)[1].numpy() for training in (False, True, True)
    )
    np.testing.assert_allclose(plain, layer.value_kernel.numpy()[0], 1e-5)
    np.testing.assert_allclose(first, plain, 0.03)
    assert (first != plain).all() and (first != second).all()


def test_every_weight_has_a_gradient(policy):
    model = every_layer()
    with tf.GradientTape() as tape:
        outputs = model(INPUTS, training=True)
    assert {output.dtype.name for output in outputs.values()} == {policy.compute_dtype}
    for gradient in tape.gradient(outputs, model.trainable_weights):
        assert np.isfinite(gradient).all() and np.any(gradient)


def masked(array, kept):
    return keras.layers.Masking(-9.0)(np.where(np.array(kept)[:, None], array, np.float32(-9)))


def test_masks_make_padding():
    kept_nodes, kept_edges = np.array([1, 0, 1, 1, 1], bool), np.array([1, 1, 1, 1, 0, 1, 1], bool)
    nodes = masked(NODES, kept_nodes)
    source = np.where(kept_nodes[SOURCE], SOURCE, -1)
    attend = fo.layers.GraphAttention(2)
    attended = attend([nodes, fo.Segments.from_index(SOURCE, 5), INDEX])
    assert_same(attended, attend([nodes.numpy(), source, INDEX]))
    assert_same(attended._keras_mask, kept_nodes)

    mean = fo.layers.GatherScatter("mean", activation="relu")
    sent = mean([nodes, SOURCE, INDEX], bias=masked(EDGES, kept_edges))
    assert_same(sent, mean([NODES, np.where(kept_edges, source, -1), INDEX], bias=EDGES))

    dots = fo.layers.EdgeDot()([nodes, NODES, SOURCE, INDEX])
    assert_same(dots._keras_mask, source >= 0)


def test_saving_and_portable_forms(tmp_path):
    model = every_layer()
    model.save(tmp_path / "model.keras")
    assert_same(keras.saving.load_model(tmp_path / "model.keras")(INPUTS), model(INPUTS))
    with fo.portable():
        portable = model(INPUTS)
    assert_same(portable, model(INPUTS))


def test_stored_models_still_open():
    expected = dict(np.load(FIXTURES / "outputs.npz"))
    gradient = expected.pop("gradient")
    assert_same(keras.saving.load_model(FIXTURES / "model.keras")(INPUTS), expected)
    saved = tf.saved_model.load(FIXTURES / "saved_model")
    assert_same(saved.step(INPUTS), (expected, gradient))


def test_mistakes():
    for build, message in [
        (lambda: fo.layers.GraphAttention(0), "units is 0"),
        (lambda: fo.layers.GraphAttention(1, score="gat"), "score is 'gat'"),
        (lambda: fo.layers.GraphAttention(1, dropout=1), "dropout is 1"),
        (lambda: fo.layers.GraphAttention(1)([NODES[None], SOURCE, INDEX]), "nodes has shape"),
        (lambda: fo.layers.GraphAttention(1)(NODES), r"it takes \[nodes, source, target\]"),
        (lambda: fo.layers.GatherScatter(activation="tanh"), "activation is 'tanh'"),
        (
            lambda: fo.layers.EdgeDot()([NODES, SOURCE, INDEX]),
            r"takes \[left, right, source, target\]",
        ),
    ]:
        with rejected(message):
            build()
