"""The attention layer of graph networks."""

from typing import Any

import keras
import tensorflow as tf

from .. import _convert
from .._graph.edges import one_of, resolve_ends
from .._graph.graph_attention import SCORES, graph_attention
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._indices import as_index, at_ends, ungrouped
from ._settings import refuse_keras_2


@register
class GraphAttention(Layer):
    """`fo.graph_attention` of `[nodes, source, target]`, with its projections.

    `nodes` is [N, features], and the output [N, heads * units]. In a bipartite graph, a fourth
    input holds the nodes that `target` counts, and the output has their rows. `edges=` [E, any
    width] is projected, and added to each edge's key and value. `return_attention_scores=True` also
    returns the softmax, [E, heads].

    In training, `dropout` is the rate at which each head drops an edge's weight. A masked node
    sends nothing, and a masked edge is padding.

    Example:
        >>> nodes, source, target = np.ones((3, 5)), np.array([0, 1]), np.array([2, 2])
        >>> fo.layers.GraphAttention(4, heads=2)([nodes, source, target]).shape
        TensorShape([3, 8])
    """

    _arguments = ("units", "heads", "score", "dropout", "seed", "validate")

    def __init__(
        self,
        units: int,
        heads: int = 1,
        score: str = "gatv2",
        dropout: float = 0.0,
        *,
        seed: int | None = None,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = at_least(1, "units", units)
        self.heads = at_least(1, "heads", heads)
        self.score = one_of("score", score, SCORES)
        self.dropout = float(dropout)
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout is {dropout}; it must be at least 0 and below 1")
        self.seed = None if seed is None else _convert.integer("seed", seed)
        self.seed_generator = keras.random.SeedGenerator(self.seed) if self.dropout else None
        self.validate = bool(validate)

    def _parts(self, inputs: Any) -> list[Any]:
        return self._unpack(inputs, "nodes", "source", "target", optional="target_nodes")

    def build(self, inputs_shape: Any, edges_shape: Any = None) -> None:
        nodes, _, _, targets = self._parts(inputs_shape)
        self._is_bipartite, self._has_edges = targets is not None, edges_shape is not None
        width = self.heads * self.units

        def weight(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer="glorot_uniform")

        def kernel(name: str, of: str, shape: Any) -> keras.Variable:
            if len(shape) != 2 or shape[1] is None:
                raise ValueError(
                    f"{of} has shape {tuple(shape)}; it must be [N, features], features known"
                )
            return weight(name, shape[1], width)

        # GAT scores the projected values by two vectors, and GATv2 takes them for the keys.
        # Stored files hold the weights in this order.
        self.value_kernel = kernel("value_kernel", "nodes", nodes)
        if self.score == "additive":
            self.query_vector = weight("query_vector", self.heads, self.units)
            self.key_vector = weight("key_vector", self.heads, self.units)
        if self.score != "additive" or self._is_bipartite:
            self.query_kernel = kernel("query_kernel", "target_nodes", targets or nodes)
        if self.score == "dot":
            self.key_kernel = kernel("key_kernel", "nodes", nodes)
        if self.score == "gatv2":
            self.attention = weight("attention", self.heads, self.units)
        self.bias = self.add_weight(name="bias", shape=(width,), initializer="zeros")
        if self._has_edges:
            self.edge_value_kernel = kernel("edge_value_kernel", "edges", edges_shape)
        if self._has_edges and self.score == "dot":
            self.edge_key_kernel = kernel("edge_key_kernel", "edges", edges_shape)

    def call(
        self,
        inputs: Any,
        mask: Any = None,
        training: bool = False,
        *,
        edges: tf.Tensor | None = None,
        return_attention_scores: bool = False,
        inputs_mask: Any = None,  # Keras's name for `mask` when there are edges
        edges_mask: Any = None,
    ) -> Any:
        refuse_keras_2(self)
        nodes, *ends, targets = self._parts(inputs)
        if (targets is not None, edges is not None) != (self._is_bipartite, self._has_edges):
            raise ValueError(
                f"{self.name} was built {'with' if self._is_bipartite else 'without'} target_nodes "
                f"and {'with' if self._has_edges else 'without'} edges; call it in the same way"
            )
        of_nodes, *of_ends = _masks.each(inputs_mask if mask is None else mask, 3)
        source, target = map(as_index, ends, of_ends)
        if _masks.reaches(of_nodes, nodes, -1):
            _masks.warn_of_unused(self, "the features", of_nodes)
            of_nodes = None
        if (kept := _masks.both(at_ends(of_nodes, source, self.validate), edges_mask)) is not None:
            count = _convert.length("the mask", kept, 0)
            source = _masks.padded(ungrouped(source, count, 0, self.validate)[0], kept, 0)

        key, value = self._key_and_value(nodes, "")
        edge_key, edge_value = (
            (None, None) if edges is None else self._key_and_value(edges, "edge_")
        )
        results = graph_attention(
            self._query(nodes if targets is None else targets, value),
            key,
            value,
            source,
            target,
            score=self.score,
            attention=self.attention if self.score == "gatv2" else None,
            weights=self._dropout_mask(source, target) if training and self.dropout else None,
            edge_key=edge_key,
            edge_value=edge_value,
            return_weights=return_attention_scores,
            validate=self.validate,
        )
        attended, *scores = tf.nest.flatten(results)
        output = tf.reshape(attended, [-1, self.heads * self.units]) + self.bias
        return (output, *scores) if return_attention_scores else output

    def _project(self, rows: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        return tf.reshape(keras.ops.matmul(rows, kernel), [-1, self.heads, self.units])

    def _key_and_value(self, rows: tf.Tensor, prefix: str) -> tuple[tf.Tensor, tf.Tensor]:
        value = self._project(rows, getattr(self, f"{prefix}value_kernel"))
        if self.score == "dot":
            return self._project(rows, getattr(self, f"{prefix}key_kernel")), value
        return value if self.score == "gatv2" else tf.reduce_sum(value * self.key_vector, -1), value

    def _query(self, targets: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        if self.score != "additive":
            return self._project(targets, self.query_kernel)
        projected = self._project(targets, self.query_kernel) if self._is_bipartite else value
        return tf.reduce_sum(projected * self.query_vector, -1)

    def _dropout_mask(self, source: Any, target: Any) -> tf.Tensor:
        edges = _convert.length("source", resolve_ends(source, target, False)[0].values, 0)
        ones = tf.ones([edges, self.heads], self.compute_dtype)
        return keras.random.dropout(ones, self.dropout, seed=self.seed_generator)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """That of the nodes whose rows the output has. Keras gives the scores none."""
        at = 3 if len(inputs) == 4 else 0
        of_rows = _masks.each(mask, 4)[at]
        return None if _masks.reaches(of_rows, inputs[at], -1) else of_rows

    def compute_output_shape(self, inputs_shape: Any, edges_shape: Any = None) -> Shape:
        nodes, _, _, targets = self._parts(inputs_shape)
        return ((targets or nodes)[0], self.heads * self.units)
