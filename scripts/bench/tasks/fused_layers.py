"""Attention and messages with edge features, forward and backward. Ours take ready `Segments`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Call, Library, Task, Tensors
from .graphs import Graph, Step, ends_of, kernels_named, with_segments
from .scatter import segment_softmax

HEADS, HEAD_FEATURES = 4, 32
FEATURES = HEADS * HEAD_FEATURES


def _noise(shapes: Mapping[str, tuple[int, ...]], dtype: Any = np.float32) -> Arrays:
    return {name: noise(shapes[name], dtype, skip) for skip, name in enumerate(shapes)}


@dataclass(frozen=True)
class EdgeTerms(Task):
    """GINE's sum, whose `term` is the bias, or SchNet's, whose `term` is the weights."""

    graph: Graph
    term: str
    ready: bool = True  # ours takes `Segments`

    @property
    def sources(self) -> tuple[str, ...]:
        return ("x", "edges")

    def data(self) -> Arrays:
        nodes, edges = (self.graph.nodes, FEATURES), (self.graph.edges, FEATURES)
        return _noise({"x": nodes, "edges": edges, "backprop": nodes}) | ends_of(self.graph)

    def prepare(self, t: Tensors) -> Tensors:
        return with_segments(t, self.graph) if self.ready else t

    def ours(self, t: Tensors) -> tf.Tensor:
        terms = {self.term: t["edges"], "activation": "relu" if self.term == "bias" else None}
        return fo.gather_scatter(t["x"], t["source"], t["target"], **terms)

    def _messages(self, x: Any, edges: Any, relu: Callable[[Any], Any]) -> Any:
        return relu(x + edges) if self.term == "bias" else x * edges

    def composed(self, t: Tensors) -> tf.Tensor:
        messages = self._messages(tf.gather(t["x"], t["source"]), t["edges"], tf.nn.relu)
        return tf.math.unsorted_segment_sum(messages, t["target"], self.graph.nodes)

    def libraries(self) -> Iterator[Library]:
        yield Library("PyG", "torch_geometric", self._pyg)

    def _pyg(self, t: Tensors) -> Call:
        from torch_geometric.utils import scatter

        def layer() -> Any:
            x = t["x"].index_select(0, t["source"])
            messages = self._messages(x, t["edges"], lambda sums: sums.relu())
            return scatter(messages, t["target"], 0, self.graph.nodes)

        return self.in_torch(layer, t)


def _attend(t: Tensors, nodes: int, score: str) -> tf.Tensor:
    """From TensorFlow's own ops. GATv2's values are its keys."""
    query, key = tf.gather(t["query"], t["target"]), tf.gather(t["key"], t["source"])
    if score == "dot":
        scores = tf.reduce_sum(query * key, -1) * HEAD_FEATURES**-0.5
    else:
        scores = tf.nn.leaky_relu(query + key, 0.2)
        scores = tf.reduce_sum(scores * t["attention"], -1) if score == "gatv2" else scores

    shares = segment_softmax(scores, t["target"], nodes)
    value = key if score == "gatv2" else tf.gather(t["value"], t["source"])
    return tf.math.unsorted_segment_sum(shares[..., None] * value, t["target"], nodes)


@dataclass(frozen=True)
class Attention(Task):
    graph: Graph
    score: str = "dot"
    dtype: Any = np.float32

    @property
    def sources(self) -> tuple[str, ...]:
        return ("query", "key", "attention" if self.score == "gatv2" else "value")

    def data(self) -> Arrays:
        rows = (self.graph.nodes, HEADS, HEAD_FEATURES)
        scored = rows[:2] if self.score == "additive" else rows
        shapes = {"query": scored, "key": scored, "value": rows, "attention": rows[1:]}
        used = {name: shapes[name] for name in self.sources} | {"backprop": rows}
        return _noise(used, self.dtype) | ends_of(self.graph)

    def prepare(self, t: Tensors) -> Tensors:
        return with_segments(t, self.graph)

    def ours(self, t: Tensors) -> tf.Tensor:
        operands = t["query"], t["key"], t.get("value", t["key"]), t["source"], t["target"]
        return fo.graph_attention(*operands, score=self.score, attention=t.get("attention"))

    def composed(self, t: Tensors) -> tf.Tensor:
        """In float32, since TensorFlow's 16-bit segment sums round after every term."""
        widened = t | {name: tf.cast(t[name], tf.float32) for name in self.sources}
        return tf.cast(_attend(widened, self.graph.nodes, self.score), self.dtype)

    def libraries(self) -> Iterator[Library]:
        if self.dtype == np.float32:
            yield Library("PyG", "torch_geometric", self._pyg)

    def _pyg(self, t: Tensors) -> Call:
        """The steps of its TransformerConv, GATConv and GATv2Conv, without their projections."""
        from torch.nn.functional import leaky_relu
        from torch_geometric.utils import scatter, softmax

        def layer() -> Any:
            query = t["query"].index_select(0, t["target"])
            key = t["key"].index_select(0, t["source"])
            if self.score == "dot":
                scores = (query * key).sum(-1) * HEAD_FEATURES**-0.5
            else:
                scores = leaky_relu(query + key, 0.2)
                scores = (scores * t["attention"]).sum(-1) if self.score == "gatv2" else scores
            shares = softmax(scores, t["target"], num_nodes=self.graph.nodes)
            value = t["value"].index_select(0, t["source"]) if "value" in t else key
            return scatter(shares[..., None] * value, t["target"], 0, self.graph.nodes)

        return self.in_torch(layer, t)


@dataclass(frozen=True)
class AttentionStep(Task):
    """A loss after 4 layers of dot-product attention by plain indices, and its gradients."""

    graph: Graph
    tolerance = Step.tolerance
    roles = ("query", "key", "value")
    sources = tuple(f"{role}_{layer}" for role in roles for layer in range(4))

    def data(self) -> Arrays:
        kernels = kernels_named(self.sources, FEATURES, gain=1)
        return _noise({"x": (self.graph.nodes, FEATURES)}) | ends_of(self.graph) | kernels

    def _loss(self, t: Tensors, attend: Callable[[Tensors], tf.Tensor]) -> tf.Tensor:
        x = t["x"]
        for layer in range(4):
            projected = {
                role: tf.reshape(x @ t[f"{role}_{layer}"], [-1, HEADS, HEAD_FEATURES])
                for role in self.roles
            }
            x = tf.nn.elu(x + tf.reshape(attend(t | projected), [-1, FEATURES]))
        return tf.reduce_mean(tf.square(x))

    def ours(self, t: Tensors) -> tf.Tensor:
        names = (*self.roles, "source", "target")
        return self._loss(t, lambda given: fo.graph_attention(*(given[name] for name in names)))

    def composed(self, t: Tensors) -> tf.Tensor:
        return self._loss(t, lambda given: _attend(given, self.graph.nodes, "dot"))
