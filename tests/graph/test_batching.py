import functools
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import rejected

LIMITS = {"nodes": 10, "edges": 12, "graphs": 3}


def graph(number, nodes, edges):
    rng = np.random.default_rng(number)
    source, target = rng.integers(0, max(nodes, 1), (2, edges), np.int32)
    return {
        "nodes": rng.random((nodes, 2), np.float32),
        "source": source,
        "target": target,
        "edges": rng.integers(1, 9, edges),
        "labels": np.int64(number + 1),
    }


def dataset_of(graphs):
    specs = {
        name: tf.TensorSpec(x.shape if name == "labels" else (None, *x.shape[1:]), x.dtype)
        for name, x in zip(graphs[0], map(np.asarray, graphs[0].values()), strict=True)
    }
    return tf.data.Dataset.from_generator(lambda: iter(graphs), output_signature=specs)


def padded(parts, length, fill=0):
    joined = np.concatenate(parts)
    return np.pad(
        joined, [(0, length - len(joined))] + [(0, 0)] * (joined.ndim - 1), constant_values=fill
    )


def test_batches_end_at_each_limit_and_keep_every_graph_in_order():
    sizes = [
        [(1, 1), (0, 0), (2, 3)],
        [(4, 2), (6, 10)],
        [(1, 0), (3, 8)],
        [(3, 5)],
        [(10, 12)],
        [(1, 1)],
    ]
    numbers = iter(range(99))
    groups = [[graph(next(numbers), *size) for size in group] for group in sizes]
    groups[1][1]["source"][0] = -7
    batches = fo.batch_graphs(dataset_of([g for group in groups for g in group]), **LIMITS)
    assert all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(batches.element_spec))
    for _ in range(2):  # an epoch leaves nothing behind
        for (inputs, labels, weights), group in zip(
            batches.as_numpy_iterator(), groups, strict=True
        ):
            counts = [len(g["nodes"]) for g in group]
            starts = np.cumsum([0, *counts[:-1]])
            expected = {
                "nodes": padded([g["nodes"] for g in group], 10),
                "edges": padded([g["edges"] for g in group], 12),
                "sizes": padded([counts], 3, -1),
                "graph": padded([np.repeat(np.arange(len(group)), counts)], 10, -1),
            }
            for end in ("source", "target"):
                shifted = [
                    np.where(g[end] < 0, -1, g[end] + s) for g, s in zip(group, starts, strict=True)
                ]
                expected[end] = padded(shifted, 12, -1)
            assert inputs.keys() == expected.keys()
            for name, wanted in expected.items():
                np.testing.assert_array_equal(inputs[name], wanted, strict=True)
            np.testing.assert_array_equal(labels, padded([[g["labels"] for g in group]], 3))
            np.testing.assert_array_equal(
                weights, padded([np.ones(len(group), np.float32)], 3), strict=True
            )


def test_graphs_of_one_size_without_labels_and_no_graphs():
    one = {"nodes": [7, 8], "source": [0], "target": [1]}
    same = tf.data.Dataset.from_tensors(one).repeat(4)
    first, second = fo.batch_graphs(same, nodes=7, edges=4, graphs=9).as_numpy_iterator()
    assert first["target"].tolist() == [1, 3, 5, -1] and second["nodes"].tolist() == [
        7,
        8,
        0,
        0,
        0,
        0,
        0,
    ]
    assert first.keys() == {"nodes", "source", "target", "graph", "sizes"}
    assert list(fo.batch_graphs(same.take(0), **LIMITS)) == []


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (graph(0, 11, 1), r"cannot fit in nodes=10; it has\] \[11"),
        (graph(0, 2, 13), r"cannot fit in edges=12; it has\] \[13"),
        (
            graph(0, 2, 1) | {"target": np.int32([2])},
            "target must be below the number of nodes",
        ),
        (graph(0, 2, 1) | {"target": np.int32([0, 0])}, "target must be as long as source"),
        (graph(0, 2, 1) | {"edges": np.int64([])}, "edges must be as long as source"),
    ],
)
def test_a_graph_that_is_wrong_raises(wrong, message):
    for limits in [LIMITS, {"graphs": 3}][: 1 if "fit" in message else 2]:
        with rejected(message):
            list(fo.batch_graphs(dataset_of([graph(1, 2, 2), wrong]), **limits))


def test_mistakes_in_the_arguments():
    one = graph(0, 2, 1)
    unknown = dataset_of([one]).map(lambda g: g | {"nodes": tf.transpose(g["nodes"])})
    for dataset, limits, message in [
        ([one], LIMITS, "dataset is a list"),
        (dataset_of([one | {"charges": [1.0]}]), LIMITS, "charges .* Name it in node_fields"),
        (dataset_of([one | {"sizes": [1]}]), LIMITS, "field sizes, which batch_graphs adds"),
        (dataset_of([{"nodes": [1], "source": [0]}]), LIMITS, "source and target, or neither"),
        (dataset_of([{"labels": 1}]), LIMITS, "it needs nodes, or one in node_fields"),
        (dataset_of([one]), LIMITS | {"node_fields": ["forces"]}, "node_fields has 'forces'"),
        (dataset_of([one]), LIMITS | {"node_fields": "labels"}, "must be a list of keys"),
        (dataset_of([one]), LIMITS | {"edge_fields": ["nodes"]}, "nodes cannot be in both"),
        (dataset_of([one]), {"graphs": 2, "nodes": 9}, "to pad, give both"),
        (tf.data.Dataset.range(3), LIMITS, "each must be a dict"),
        (
            dataset_of([one | {"source": np.float32([0])}]),
            LIMITS,
            "source is .* a vector of integers",
        ),
        (unknown, LIMITS, "nodes has shape .* only the number of nodes and of edges may vary"),
        (dataset_of([one]), LIMITS | {"graphs": 0}, "graphs is 0"),
        (dataset_of([one]), LIMITS | {"nodes": 2.5}, "nodes is 2.5"),
    ]:
        with rejected(message):
            fo.batch_graphs(dataset, **limits)


def test_fit_compiles_once():
    traces = []

    class Classifier(keras.Model):
        def __init__(self):
            super().__init__()
            self.attend, self.dense = (
                fo.layers.GraphAttention(2, dropout=0.1),
                keras.layers.Dense(1),
            )

        def call(self, inputs):
            traces.append({name: tuple(x.shape) for name, x in inputs.items()})
            x = self.attend([inputs["nodes"], inputs["source"], inputs["target"]])
            return self.dense(fo.scatter_mean(x, inputs["graph"], 0, num_segments=3))

    model = Classifier()
    model.compile("sgd", "mse", jit_compile=True)
    batches = fo.batch_graphs(dataset_of([graph(n, 1 + n % 5, n % 7) for n in range(12)]), **LIMITS)
    losses = model.fit(batches.cache(), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert all(shapes["nodes"] == (10, 2) and shapes["source"] == (12,) for shapes in traces)


def molecules(count):
    """As slices of ragged tensors, with fields and labels at every level."""
    rng = np.random.default_rng(count)
    nodes, edges = rng.integers(0, 6, count), rng.integers(0, 4, count)
    edges[nodes == 0] = 0

    def ragged(lengths, *row):
        values = rng.random((lengths.sum(), *row), np.float32)
        return tf.RaggedTensor.from_row_lengths(values, lengths)

    ends = [rng.integers(0, np.repeat(nodes, edges)) for _ in range(2)]
    return {
        "nodes": ragged(nodes, 2),
        "positions": ragged(nodes, 3),
        "source": tf.RaggedTensor.from_row_lengths(ends[0], edges),
        "target": tf.RaggedTensor.from_row_lengths(ends[1], edges),
        "shifts": ragged(edges, 3),
        "cell": rng.random((count, 3, 3), np.float32),
        "name": np.arange(count).astype(str),
        "labels": {"energy": rng.random(count, np.float32), "forces": ragged(nodes, 3)},
    }


LEVELS = {"node_fields": ["positions", "forces"], "edge_fields": ["shifts"]}


@pytest.mark.parametrize("limits", [{"graphs": 7}, {"graphs": 300, "nodes": 17, "edges": 9}])
def test_every_field_is_joined_along_its_level(limits):
    data = molecules(600)
    batches = fo.batch_graphs(tf.data.Dataset.from_tensor_slices(data), **limits, **LEVELS)
    parts = []
    for inputs, labels, *weights in batches.as_numpy_iterator():
        real = inputs["sizes"] >= 0, inputs["graph"] >= 0, inputs["source"] >= 0
        graphs, nodes, edges = real
        sizes = inputs["sizes"][graphs]
        assert inputs["graph"][nodes].tolist() == np.repeat(range(len(sizes)), sizes).tolist()
        source = inputs["source"][edges]
        np.testing.assert_array_equal(*inputs["graph"][[source, inputs["target"][edges]]])
        part = {"source": source - (np.cumsum(sizes) - sizes)[inputs["graph"][source]]}
        for kept, keys in zip(
            real, ["cell energy", "nodes positions forces", "shifts"], strict=True
        ):
            part |= {key: (inputs | labels)[key][kept] for key in keys.split()}
        parts.append(part | {"name": inputs["name"][graphs].astype(str)})
        if weights:
            np.testing.assert_equal(weights[0], {"energy": graphs, "forces": nodes})
        else:
            assert all(kept.all() for kept in real) and len(sizes) in (7, 600 % 7)
    for key in parts[0]:
        whole = (data | data["labels"])[key]
        joined = np.concatenate([part[key] for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole, "flat_values", whole))
    if "nodes" not in limits:
        assert len(batches) == len(parts) == 86


def test_packing_is_greedy_across_its_steps():
    sizes = np.random.default_rng(0).integers(0, 9, 2000)
    points = tf.RaggedTensor.from_row_lengths(np.zeros(sizes.sum()), sizes)
    clouds = tf.data.Dataset.from_tensor_slices({"points": points})
    expected = [[]]
    for size in sizes:
        expected += [[]] * bool(sum(expected[-1]) + size > 1500)
        expected[-1].append(size)
    batches = fo.batch_graphs(clouds, graphs=999, nodes=1500, node_fields=["points"])
    assert [b["sizes"][b["sizes"] >= 0].tolist() for b in batches.as_numpy_iterator()] == expected


def test_ragged_constants_and_ends_of_unknown_rank():
    def batch(nodes):
        graphs = tf.data.Dataset.from_tensor_slices({"nodes": tf.ragged.constant(nodes)})
        padding = functools.partial(tf.numpy_function, lambda: np.int64([-1]), [], tf.int64)
        graphs = graphs.map(lambda graph: graph | {"source": padding(), "target": padding()})
        return fo.batch_graphs(graphs, graphs=3).get_single_element()

    assert batch([[], [[1, 2], [3, 4]], [[5, 6]]])["nodes"].numpy().tolist() == [
        [1, 2],
        [3, 4],
        [5, 6],
    ]
    with rejected(r"every row of nodes must have shape \[2\]"):
        batch([[[1, 2]], [[3], [4, 5, 6]]])


def summing_model(batches, *layers):
    x = fo.graph_inputs(batches)
    nodes = x["nodes"]
    for layer in layers:
        nodes = layer(nodes)
    return keras.Model(x, fo.layers.PoolGraphs()([nodes, x["graph"], x["sizes"]]))


def off_by(errors):
    graphs = [
        {"nodes": np.ones((1 + n % 4, 1), np.float32), "labels": np.float32([1 + n % 4 + error])}
        for n, error in enumerate(errors)
    ]
    columns = {key: [graph[key] for graph in graphs] for key in graphs[0]}
    nodes = tf.ragged.constant([x.tolist() for x in columns["nodes"]], ragged_rank=1)
    return tf.data.Dataset.from_tensor_slices(
        {"nodes": nodes, "labels": np.stack(columns["labels"])}
    )


@pytest.mark.parametrize(
    ("errors", "limits"),
    [
        ([4, 4], {"graphs": 16}),
        ([1, 3, 8], {"graphs": 16, "nodes": 30}),
        ([1, 3, 8], {"graphs": 2}),
    ],
)
def test_loss_and_metrics_are_exact(errors, limits, tmp_path):
    batches = fo.batch_graphs(off_by(errors), **limits)
    summing_model(batches).save(tmp_path / "m.keras")
    model = keras.saving.load_model(tmp_path / "m.keras")
    with warnings.catch_warnings(action="ignore"):
        model.compile(loss="mae", metrics=["mae"], jit_compile=True)
    assert model.jit_compile == ("nodes" in limits)
    np.testing.assert_allclose(model.evaluate(batches, verbose=0), [4, 4], 1e-6)


def test_epochs_predictions_and_normalisation_are_exact():
    class Count(keras.metrics.Sum):
        def update_state(self, labels, *_, **__):
            super().update_state(tf.ones_like(labels))

    graphs = off_by([0] * 200)
    batches = fo.batch_graphs(graphs.shuffle(200), graphs=64)
    normalise = keras.layers.BatchNormalization(momentum=0)
    model = summing_model(batches, normalise)
    model.compile("sgd", "mse", metrics=[Count(name="count")])
    assert model.fit(batches, epochs=3, verbose=0, shuffle=False).history["count"] == [200] * 3
    assert normalise.moving_mean.numpy() == 1
    predicted = summing_model(batches).predict(fo.batch_graphs(graphs, graphs=64), verbose=0)
    np.testing.assert_array_equal(predicted[:, 0], 1 + np.arange(200) % 4)


def test_batches_pass_through_tf_data_and_signatures_but_cannot_be_split():
    batches = fo.batch_graphs(off_by([0] * 5), graphs=2).cache().prefetch(1)
    total = tf.function(
        lambda x, y: tf.reduce_sum(x["sizes"]), input_signature=batches.element_spec
    )
    assert [total(*batch) for batch in batches.concatenate(batches.take(1))] == [3, 7, 1, 3]
    with rejected("distribute_datasets_from_function"):
        batches.rebatch(1)
    with rejected("must come from batch_graphs"):
        fo.graph_inputs(off_by([0]))


def test_the_manuals_remedies_for_padded_nodes():
    graphs = off_by([0] * 3).map(lambda g: {"nodes": g["nodes"] * 2, "labels": g["nodes"] * 4})
    batches = fo.batch_graphs(graphs, graphs=4, nodes=20, node_fields=["labels"])
    x, normalise = fo.graph_inputs(batches), keras.layers.BatchNormalization(momentum=0)
    model = keras.Model(x, normalise(x["nodes"], mask=x["graph"] >= 0))
    loss = keras.losses.MeanAbsoluteError(reduction="mean_with_sample_weight")
    model.compile(keras.optimizers.SGD(0.0), loss, weighted_metrics=["mae"])
    history = model.fit(batches, verbose=0, shuffle=False).history
    np.testing.assert_allclose([history["loss"], history["mae"]], 4, 1e-4)
    assert normalise.moving_mean.numpy() == 2
