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
        for name, x in graphs[0].items()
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
    assert first.keys() == {"nodes", "source", "target", "graph"}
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
    with rejected(message):
        list(fo.batch_graphs(dataset_of([graph(1, 2, 2), wrong]), **LIMITS))


def test_mistakes_in_the_arguments():
    one = graph(0, 2, 1)
    unknown = dataset_of([one]).map(lambda g: g | {"nodes": tf.transpose(g["nodes"])})
    for dataset, limits, message in [
        ([one], LIMITS, "dataset is a list"),
        (
            dataset_of([one | {"label": one["labels"][None]}]),
            LIMITS,
            "each must be a dict of nodes",
        ),
        (tf.data.Dataset.range(3), LIMITS, "each must be a dict of nodes"),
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
