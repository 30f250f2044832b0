"""Networks that compute on each edge, where XLA can fuse a gather with what follows it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Task, Tensors
from .graphs import Graph, Step, ends_of, kernels_named

FEATURES, RADII = 128, 32
ATOMS, MESH = Graph(6_500, 130_000, "near"), Graph(100_000, 1_000_000)
Gather = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def _our_gather(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    return fo.gather(values, index, 0)


@dataclass(frozen=True)
class Forces(Task):
    """A loss on the forces of three SchNet layers, and its gradient in their kernels."""

    graph: Graph = ATOMS
    tolerance = Step.tolerance
    filters, kernels = (tuple(f"{kind}_{i}" for i in range(3)) for kind in ("filter", "kernel"))
    sources = (*filters, *kernels)

    def data(self) -> Arrays:
        nodes = self.graph.nodes
        arrays = {
            "x": noise((nodes, FEATURES), np.float32),
            "positions": noise((nodes, 3), np.float32, 1),
        }
        for name, kernel in kernels_named(self.filters, FEATURES, gain=0.5).items():
            arrays[name] = kernel[:RADII]
        return arrays | ends_of(self.graph) | kernels_named(self.kernels, FEATURES, gain=0.5)

    def _loss(self, t: Tensors, gather: Gather, convolve: Gather) -> tf.Tensor:
        x, positions = t["x"], t["positions"]
        with tf.GradientTape() as tape:
            tape.watch(positions)
            steps = gather(positions, t["source"]) - gather(positions, t["target"])
            distances = tf.sqrt(tf.reduce_sum(tf.square(steps), 1, keepdims=True) + 1e-6)
            radial = tf.exp(-tf.square(distances - tf.linspace(0.0, 5.0, RADII)))
            for filters, kernel in zip(self.filters, self.kernels, strict=True):
                x += tf.tanh(convolve(x, radial @ t[filters]) @ t[kernel])
            energy = tf.reduce_sum(x)
        return tf.reduce_mean(tf.square(tf.convert_to_tensor(tape.gradient(energy, positions))))

    def ours(self, t: Tensors) -> tf.Tensor:
        ends = t["source"], t["target"]
        return self._loss(t, _our_gather, lambda x, w: fo.gather_scatter(x, *ends, weights=w))

    def composed(self, t: Tensors) -> tf.Tensor:
        def convolve(x: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
            messages = tf.gather(x, t["source"]) * filters
            return tf.math.unsorted_segment_sum(messages, t["target"], self.graph.nodes)

        return self._loss(t, tf.gather, convolve)


@dataclass(frozen=True)
class EdgeDense(Task):
    """A dense layer on the two ends of each edge, and a sum by target, in both passes."""

    graph: Graph = MESH
    tolerance = Step.tolerance
    sources = ("x", "kernel")

    def data(self) -> Arrays:
        shape = self.graph.nodes, FEATURES
        arrays = {"x": noise(shape, np.float32), "backprop": noise(shape, np.float32, 1)}
        kernel = np.concatenate(list(kernels_named(("from", "to"), FEATURES, gain=1).values()))
        return arrays | ends_of(self.graph) | {"kernel": kernel}

    def _messages(self, t: Tensors, gather: Gather) -> tf.Tensor:
        ends = [gather(t["x"], t[end]) for end in ("source", "target")]
        return tf.nn.relu(tf.concat(ends, 1) @ t["kernel"])

    def ours(self, t: Tensors) -> tf.Tensor:
        messages = self._messages(t, _our_gather)
        return fo.scatter_sum(messages, t["target"], 0, num_segments=self.graph.nodes)

    def composed(self, t: Tensors) -> tf.Tensor:
        messages = self._messages(t, tf.gather)
        return tf.math.unsorted_segment_sum(messages, t["target"], self.graph.nodes)
