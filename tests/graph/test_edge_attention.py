"""Attention with edge features, returned weights and bipartite input, against a loop over edges."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from graph.reference_neighbours import attention_by_edges
from scatter.cases import INDEX, SOURCE
from support import assert_same, gradients, rejected

pytestmark = pytest.mark.usefixtures("full_precision")
every_score = pytest.mark.parametrize("score", ["dot", "additive", "gatv2"])


def operands(score):
    rng, scored = np.random.default_rng(0), (2,) if score == "additive" else (2, 4)
    shapes = {"query": (5, *scored), "key": (4, *scored), "value": (4, 2, 3), "bias": (7,)}
    shapes |= {"edge_key": (7, *scored), "edge_value": (7, 2, 3), "weights": (7,)}
    shapes |= {"attention": scored} if score == "gatv2" else {}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


@every_score
@pytest.mark.parametrize("without", ["", "edge_key", "edge_value", "edge_key edge_value"])
def test_output_and_weights(score, without, device):
    floats = {name: x for name, x in operands(score).items() if name not in without.split()}
    floats["bias"][[1, 6]] = -np.inf  # leaves node 4 with no edge
    expected = attention_by_edges(source=SOURCE, target=INDEX, score=score, **floats)
    for source, target in (SOURCE, INDEX), map(fo.Segments.from_index, (SOURCE, INDEX), (4, 5)):
        options = {"source": source, "target": target, "score": score}
        assert_same(fo.graph_attention(**floats, **options), expected[0], 1e-12)
        assert_same(fo.graph_attention(**floats, **options, return_weights=True), expected, 1e-12)

    def weights_by(query):
        return fo.graph_attention(**floats | {"query": query}, **options, return_weights=True)[1]

    assert np.isfinite(gradients(weights_by, [floats["query"]])[0]).all()


@pytest.mark.parametrize("scale", [0.3, tf.constant(0.3, tf.float64)], ids=["number", "tensor"])
def test_scale(scale):
    floats, ends = operands("dot"), {"source": SOURCE, "target": INDEX}
    results = fo.graph_attention(**floats, **ends, scale=scale, return_weights=True)
    assert_same(results, attention_by_edges(**floats, **ends, scale=0.3), 1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_key": np.ones((1, 2, 4))}, "edge_key has shape"),
        ({"edge_value": np.ones((7, 3))}, "edge_value has shape"),
        ({"edge_value": np.ones((7, 2, 3), np.float32)}, "edge_value has dtype"),
        ({"value": np.ones((5, 2, 3))}, "value has shape"),
        ({"source": SOURCE + 1}, "is 4 at position 1"),
    ],
)
def test_bad_input(change, message):
    with rejected(message):
        fo.graph_attention(**operands("dot") | {"source": SOURCE, "target": INDEX} | change)


def bipartite_model(score):
    shapes = {"nodes": 3, "targets": 6, "edges": 1}
    x = {name: keras.Input((width,), name=name) for name, width in shapes.items()}
    x |= {name: keras.Input((), dtype="int64", name=name) for name in ("source", "target")}
    layer = fo.layers.GraphAttention(4, 2, score, name="attend")
    inputs = [x["nodes"], x["source"], x["target"], x["targets"]]
    edges = keras.layers.Masking(9)(x["edges"])
    return keras.Model(x, layer(inputs, edges=edges, return_attention_scores=True))


@every_score
def test_layer(score, tmp_path):
    rng = np.random.default_rng(1)
    shapes = {"nodes": (4, 3), "targets": (5, 6), "edges": (7, 1)}
    x = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    x["edges"][0] = 9
    bipartite_model(score).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    w = {weight.name: weight.numpy() for weight in model.get_layer("attend").weights}

    def project(name, kernel):
        return (x[name] @ w[kernel + "_kernel"]).reshape(-1, 2, 4)

    floats = {"query": project("targets", "query")}
    for prefix, rows in (("", "nodes"), ("edge_", "edges")):
        floats[f"{prefix}value"] = project(rows, f"{prefix}value")
        keys = project(rows, prefix + ("key" if score == "dot" else "value"))
        floats[f"{prefix}key"] = (keys * w["key_vector"]).sum(-1) if "key_vector" in w else keys
    if score == "additive":
        floats["query"] = (floats["query"] * w["query_vector"]).sum(-1)
    output, shares = attention_by_edges(
        **floats,
        source=np.r_[-1, SOURCE[1:]],
        target=INDEX,
        score=score,
        attention=w.get("attention"),
    )
    results = model.predict_on_batch(x | {"source": SOURCE, "target": INDEX})
    assert_same(list(results), [np.float32(output.reshape(5, 8)), np.float32(shares)])


def test_layer_must_be_called_as_it_was_built():
    layer, inputs = fo.layers.GraphAttention(2), [np.ones((5, 3)), SOURCE, INDEX]
    layer(inputs)
    with rejected("built without target_nodes and without edges"):
        layer(inputs, edges=np.ones((7, 2)))


def test_only_the_nodes_get_a_mask():
    nodes = keras.layers.Masking()(np.eye(5, 3))
    output, scores = fo.layers.GraphAttention(2)(
        [nodes, SOURCE, INDEX], return_attention_scores=True
    )
    assert output._keras_mask.numpy().tolist() == [True] * 3 + [False] * 2
    assert getattr(scores, "_keras_mask", None) is None
