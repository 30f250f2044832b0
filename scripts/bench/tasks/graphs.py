"""Layers and whole training steps of graph networks."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Call, Library, Task, Tensors
from .scatter import SEGMENT_OPS


class Graph(NamedTuple):
    nodes: int
    edges: int
    draw: str = "uniform"  # or near, popular, or hub: half the edges enter one node, half leave it


MOLECULES = Graph(6_500, 14_000, "near")
CITATIONS = Graph(169_343, 2_315_598, "popular")  # the size of ogbn-arxiv


@functools.cache
def ends_of(graph: Graph) -> Arrays:
    rng = np.random.default_rng(2)
    if graph.draw == "popular":
        weights = rng.permutation(np.arange(1, graph.nodes + 1) ** -0.6)
        counts = rng.multinomial(graph.edges, weights / weights.sum(), 2)
        source, target = (rng.permutation(np.repeat(np.arange(graph.nodes), n)) for n in counts)
    else:
        source, target = rng.integers(0, graph.nodes, (2, graph.edges))
    if graph.draw == "hub":
        target[: graph.edges // 2] = source[1::2] = 0
    if graph.draw == "near":
        steps = rng.integers(1, 7, graph.edges) * rng.choice([-1, 1], graph.edges)
        target = np.clip(source + steps, 0, graph.nodes - 1)
    return {"source": source, "target": target}


def with_segments(t: Tensors, graph: Graph) -> Tensors:
    return t | {end: fo.Segments.from_index(t[end], graph.nodes) for end in ("source", "target")}


def kernels_named(names: tuple[str, ...], features: int, gain: float) -> Arrays:
    rng, deviation = np.random.default_rng(3), gain / features**0.5
    return {name: rng.normal(0, deviation, (features,) * 2).astype(np.float32) for name in names}


def edge_index_of(t: Tensors) -> Any:
    import torch

    return torch.stack([t["source"], t["target"]])


@dataclass(frozen=True)
class Layer(Task):
    """`gather_scatter`. Weights of each edge are constants, as in GCN; of each feature, learnt."""

    graph: Graph
    reduce: str = "sum"
    weights: str = ""  # or edge, feature
    features: int = 128
    ready: bool = False  # ours takes `Segments`
    backward: bool = True

    @property
    def sources(self) -> tuple[str, ...]:
        return ("x", *["weights"] * (self.weights == "feature")) * self.backward

    def data(self) -> Arrays:
        nodes, edges, _ = self.graph
        shapes: dict[str, tuple[int, ...]] = {"x": (nodes, self.features)}
        if self.backward:
            shapes["backprop"] = shapes["x"]
        if self.weights:
            shapes["weights"] = (edges,) if self.weights == "edge" else (edges, self.features)
        floats = {name: noise(shapes[name], np.float32, skip) for skip, name in enumerate(shapes)}
        return floats | ends_of(self.graph)

    def prepare(self, t: Tensors) -> Tensors:
        return with_segments(t, self.graph) if self.ready else t

    def ours(self, t: Tensors) -> tf.Tensor:
        ends = t["source"], t["target"], self.graph.nodes

        return fo.gather_scatter(t["x"], *ends, self.reduce, weights=t.get("weights"))

    def composed(self, t: Tensors) -> tf.Tensor:
        messages = tf.gather(t["x"], t["source"])
        if self.weights:
            messages *= tf.reshape(t["weights"], [self.graph.edges, -1])
        return SEGMENT_OPS[self.reduce](messages, t["target"], self.graph.nodes)

    def libraries(self) -> Iterator[Library]:
        if self.weights != "feature":
            yield Library("PyG", "torch_geometric", self._pyg)
        if self.weights == "edge" and self.reduce == "sum" and self.ready and self.backward:
            yield Library("torch.sparse", "torch", self._sparse)

    def _pyg(self, t: Tensors) -> Call:
        from torch_geometric.nn import SimpleConv

        layer, edge_index = SimpleConv(self.reduce), edge_index_of(t)
        return self.in_torch(lambda: layer(t["x"], edge_index, t.get("weights")), t)

    def _sparse(self, t: Tensors) -> Call:
        """cuSPARSE on a GPU. As ours has `Segments`, it has the matrix and its transpose ready."""
        import torch

        def matrix(edge_index: Any) -> Any:
            size = (self.graph.nodes,) * 2
            csr = torch.sparse_coo_tensor(edge_index, t["weights"], size).coalesce().to_sparse_csr()
            rows, columns = csr.crow_indices().int(), csr.col_indices().int()
            return torch.sparse_csr_tensor(rows, columns, csr.values(), size)

        forward, backward = matrix(edge_index_of(t).flip(0)), matrix(edge_index_of(t))
        x = t["x"].detach()
        return lambda: [forward @ x, backward @ t["backprop"]]


@dataclass(frozen=True)
class Step(Task):
    """A loss after 12 layers on a batch of molecules, and its gradient in their kernels."""

    validate: bool = True
    tolerance = 0.05  # a GPU multiplies in TF32, which each library rounds in its own way
    sources = tuple(f"kernel_{layer}" for layer in range(12))

    def data(self) -> Arrays:
        x = noise((MOLECULES.nodes, 128), np.float32)
        return {"x": x} | ends_of(MOLECULES) | kernels_named(self.sources, 128, gain=0.4)

    @classmethod
    def _loss(cls, t: Tensors, from_neighbours: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        x = t["x"]
        for name in cls.sources:
            x = tf.nn.relu((x + from_neighbours(x)) @ t[name])
        return tf.reduce_mean(tf.square(x))

    def ours(self, t: Tensors) -> tf.Tensor:
        ends = t["source"], t["target"], MOLECULES.nodes
        return self._loss(t, lambda x: fo.gather_scatter(x, *ends, validate=self.validate))

    @classmethod  # so that the variants share one compilation
    def composed(cls, t: Tensors) -> tf.Tensor:
        into = t["target"], MOLECULES.nodes
        return cls._loss(t, lambda x: SEGMENT_OPS["sum"](tf.gather(x, t["source"]), *into))

    def libraries(self) -> Iterator[Library]:
        yield Library("PyG", "torch_geometric", self._pyg)

    def _pyg(self, t: Tensors) -> Call:
        from torch_geometric.nn import SimpleConv

        layer, edge_index = SimpleConv("sum", combine_root="sum"), edge_index_of(t)

        def loss() -> Any:
            x = t["x"]
            for name in self.sources:
                x = (layer(x, edge_index) @ t[name]).relu()
            return x.square().mean()

        return self.in_torch(loss, t)


@dataclass(frozen=True)
class GineStep(Task):
    """A loss after 4 GINE layers and a mean over each molecule, and its gradients."""

    molecules: int = 32
    tolerance = Step.tolerance
    kernels = tuple(f"kernel_{number}" for number in range(8))
    sources = ("x", "edges", *kernels)

    @property
    def graph(self) -> Graph:
        return Graph(26 * self.molecules, 56 * self.molecules, "near")

    def data(self) -> Arrays:
        arrays = {
            "x": noise((self.graph.nodes, 128), np.float32),
            "edges": noise((self.graph.edges, 128), np.float32, 100),
            "molecule": np.arange(self.graph.nodes) * self.molecules // self.graph.nodes,
        }
        return arrays | ends_of(self.graph) | kernels_named(self.kernels, 128, gain=0.9)

    def _loss(
        self, t: Tensors, from_neighbours: Callable[..., Any], pool: Callable[..., Any]
    ) -> Any:
        x = t["x"]
        for first, second in zip(self.kernels[::2], self.kernels[1::2], strict=True):
            x += from_neighbours(x)
            x = tf.nn.relu(tf.nn.relu(x @ t[first]) @ t[second])
        return tf.reduce_mean(tf.square(pool(x)))

    def ours(self, t: Tensors) -> tf.Tensor:
        ends = t["source"], t["target"], self.graph.nodes
        return self._loss(
            t,
            lambda x: fo.gather_scatter(x, *ends, bias=t["edges"], activation="relu"),
            lambda x: fo.scatter_mean(x, t["molecule"], 0, num_segments=self.molecules),
        )

    def composed(self, t: Tensors) -> tf.Tensor:
        def from_neighbours(x: tf.Tensor) -> tf.Tensor:
            messages = tf.nn.relu(tf.gather(x, t["source"]) + t["edges"])
            return SEGMENT_OPS["sum"](messages, t["target"], self.graph.nodes)

        return self._loss(
            t, from_neighbours, lambda x: SEGMENT_OPS["mean"](x, t["molecule"], self.molecules)
        )
