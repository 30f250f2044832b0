"""The command line that the GCN and the GAT share: train on a few nodes, test on the last ones."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from citations import Graph, read_graph

import tf_fastops as fo
from tf_fastops_cli import options

# From symbolic features, source and target, and the number of classes, to each node's logits.
Network = Callable[[Any, fo.Segments, fo.Segments, int], Any]


def split(graph: Graph, per_class: int, tests: int) -> np.ndarray:
    """Which nodes train: the first of each class. None may be among the last `tests`."""
    chosen = np.zeros(len(graph.labels), bool)
    for label in range(len(graph.classes)):
        chosen[np.flatnonzero(graph.labels == label)[:per_class]] = True
    if chosen[-tests:].any():
        raise ValueError(
            f"the last {tests} of {len(chosen)} nodes include some of the first {per_class} of a "
            "class; lower --test-nodes or --train-per-class, or shuffle the .content file"
        )
    return chosen


def model_inputs(graph: Graph) -> tuple[np.ndarray, fo.Segments, fo.Segments]:
    """Features whose rows add up to 1, and edges: both directions of each link, and self-loops."""
    nodes = len(graph.labels)
    loops = np.arange(nodes).repeat(2).reshape(-1, 2)
    edges = np.unique(np.concatenate([graph.links, graph.links[:, ::-1], loops]), axis=0)
    totals = np.abs(graph.features).sum(1, keepdims=True)
    # Grouped once, for every layer of every step.
    source, target = (fo.Segments.from_index(end, nodes) for end in edges.T)
    return graph.features / np.where(totals > 0, totals, 1), source, target


def _run(network: Network, args: argparse.Namespace) -> None:
    graph = read_graph(args.folder)
    training = split(graph, args.train_per_class, args.test_nodes)
    print(
        f"{len(training)} nodes, {len(graph.links)} links, {graph.features.shape[1]} features, "
        f"{training.sum()} nodes to train on"
    )
    sizes = zip(graph.classes, np.bincount(graph.labels), strict=True)
    print("Classes:", ", ".join(f"{name} ({size})" for name, size in sizes))
    keras.utils.set_random_seed(args.seed)
    data = model_inputs(graph)
    features, source, target = inputs = tf.nest.map_structure(
        lambda x: keras.Input(x.shape[1:], dtype=x.dtype.name), data
    )
    model = keras.Model(inputs, network(features, source, target, len(graph.classes)))
    model.compile(
        keras.optimizers.Adam(args.learning_rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )

    # The whole graph is one batch, and the weights pick the nodes that the loss averages.
    batch = (data, graph.labels, (training / training.mean()).astype(np.float32))
    model.fit(tf.data.Dataset.from_tensors(batch).repeat(args.steps), shuffle=False)
    right = model.predict_on_batch(data).argmax(1) == graph.labels
    print(
        f"Test accuracy on the last {args.test_nodes} nodes: {right[-args.test_nodes :].mean():.1%}"
    )


def main(network: Network, description: str | None, argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=description)
    default = " (default: %(default)s)"
    parser.add_argument("folder", type=Path, help="holds one .content and one .cites file")
    parser.add_argument("--steps", type=options.count, default=200, help=default)
    parser.add_argument("--learning-rate", type=options.rate, default=0.01, help=default)
    parser.add_argument("--train-per-class", type=options.count, default=20, help=default)
    parser.add_argument("--test-nodes", type=options.count, default=1000, help=default)
    parser.add_argument("--seed", type=options.seed, default=0, help=default)
    try:
        _run(network, parser.parse_args(argv))
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
