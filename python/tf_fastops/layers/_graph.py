"""Layers that pass messages along the edges of a graph."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from .. import _convert
from .._convert import Size
from .._graph.edge_dot import edge_dot
from .._graph.edges import one_of, resolve_ends
from .._graph.gather_scatter import gather_scatter
from .._graph.graph_attention import SCORES, graph_attention
from .._scatter.gather import gather
from .._scatter.scatter import FOR_MESSAGES, reduction, scatter
from .._scatter.segments import Segments
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._indices import as_index, symbolic_index, ungrouped
from ._scatter import Gather, Reduction
from ._settings import refuse_keras_2

__all__ = ["EdgeDot", "GatherScatter", "GraphAttention"]


def _at_ends(mask: Any, index: Any, validate: bool) -> tf.Tensor | None:
    """A mask of the nodes, at one end of each edge."""
    if mask is None:
        return None
    return gather(tf.cast(mask, tf.float32), index, 0, validate=validate) > 0


@register
class GatherScatter(Reduction):
    """`fo.gather_scatter` of `[values, source, target]`, and the keywords `weights` and `bias`.

    The output has as many rows as `values`, unless `num_segments`, a fourth input `like` or a
    `target` that is a `fo.Segments` says otherwise. An edge whose source node, index, weight or
    bias is masked is padding.

    Example:
        >>> source, target = np.array([0, 1]), np.array([2, 2])
        >>> fo.layers.GatherScatter()([np.float32([1, 2, 4]), source, target]).numpy().tolist()
        [0.0, 0.0, 3.0]
    """

    _arguments = ("reduce", "num_segments", "activation", "validate")

    def __init__(
        self,
        reduce: str = "sum",
        num_segments: int | None = None,
        *,
        activation: str | None = None,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_segments, validate, **kwargs)
        self.activation = one_of("activation", activation, (None, "relu"))

        self.reduce = reduction(reduce, FOR_MESSAGES)

    def call(
        self,
        inputs: Any,
        weights: tf.Tensor | None = None,
        mask: Any = None,
        inputs_mask: Any = None,  # Keras's name for `mask` when there are weights or a bias
        weights_mask: Any = None,
        *,
        bias: tf.Tensor | None = None,
        bias_mask: Any = None,
    ) -> tf.Tensor:
        values, *ends, like = self._unpack(inputs, "values", "source", "target", optional="like")
        of_values, *of_ends = _masks.each(inputs_mask if mask is None else mask, 3)
        source, target = map(as_index, ends, of_ends)
        count = self._count(like, 0)
        if count is None and not isinstance(target, Segments):
            count = _convert.length("values", values, 0)
        of_terms = _masks.both(weights_mask, bias_mask)
        if (kept := _masks.both(_at_ends(of_values, source, self.validate), of_terms)) is not None:
            edges = _convert.length("the mask", kept, 0)
            target, count = ungrouped(target, edges, count, self.validate)
            target = _masks.padded(target, kept, 0)
            if len(kept.shape) > 1:
                return self._head_by_head(values, source, target, count, weights, bias)
        terms = {"weights": weights, "bias": bias, "activation": self.activation}
        return gather_scatter(
            values, source, target, count, self.reduce, **terms, validate=self.validate
        )

    def _head_by_head(
        self,
        values: tf.Tensor,
        source: Any,
        target: tf.Tensor,
        count: Size,
        weights: Any,
        bias: Any,
    ) -> tf.Tensor:
        """For a target that differs between the heads of an edge, which no fused op takes."""
        has_source = gather(tf.ones(tf.shape(values)[:1]), source, 0, validate=False) > 0
        messages = gather(_convert.widen(values), source, 0, validate=self.validate)
        if weights is not None:
            messages *= _masks.with_rank(_convert.widen(weights), len(values.shape))
        if bias is not None:
            messages += _masks.with_rank(_convert.widen(bias), len(values.shape))
        messages = tf.nn.relu(messages) if self.activation else messages
        target = _masks.padded(target, has_source, 0)
        sums = scatter(messages, target, 0, None, count, self.reduce, validate=self.validate)
        return tf.cast(sums, values.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """That of the input whose rows the output has."""
        of_values, _, _, of_like = _masks.each(mask, 4)
        if len(inputs) == 4:
            return of_like if of_like is not None and len(of_like.shape) == 1 else None
        if self.num_segments is None and not isinstance(as_index(inputs[2]), Segments):
            return of_values
        if of_values is not None:
            warnings.warn(
                f"Layer '{self.name}' does not pass on the mask of values, as its output may be "
                "for other nodes. If they are the same, give values as the input `like` too",
                stacklevel=2,
            )
        return None

    def compute_output_shape(
        self, input_shape: Any, weights_shape: Any = None, bias_shape: Any = None
    ) -> Shape:
        names = ("values", "source", "target")
        values, *ends, like = self._unpack(input_shape, *names, optional="like")
        others = [] if like is None else [self._symbolic(like)]
        return self._traced_shape([self._symbolic(values), *map(symbolic_index, ends), *others])


@register
class EdgeDot(Layer):
    """`fo.edge_dot` of `[left, right, source, target]`. An edge with a masked end is masked.

    Example:
        >>> nodes, source, target = np.float32([[1, 2], [3, 4]]), np.array([0, 1]), np.array([1, 1])
        >>> fo.layers.EdgeDot()([nodes, nodes, source, target]).numpy().tolist()
        [11.0, 25.0]
    """

    _arguments = ("validate",)
    _inputs = ("left", "right", "source", "target")

    def __init__(self, *, validate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.validate = bool(validate)

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        left, right, *ends = self._unpack(inputs, *self._inputs)
        source, target = map(as_index, ends, _masks.each(mask, 4)[2:])
        return edge_dot(left, right, source, target, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        *of_nodes, of_source, of_target = _masks.each(mask, 4)
        kept = _masks.both(_masks.only(of_source), _masks.only(of_target))
        for nodes, index, of_these in zip(inputs[:2], inputs[2:], of_nodes, strict=True):
            if _masks.reaches(of_these, nodes, -1):
                _masks.warn_of_unused(self, "the features", of_these)
            elif of_these is not None:
                at_end = Gather(0, validate=False).compute_mask([nodes, index], of_these)
                kept = _masks.both(kept, at_end)
        return kept

    def compute_output_shape(self, input_shape: Any) -> Shape:
        left, right, *ends = self._unpack(input_shape, *self._inputs)
        nodes = map(self._symbolic, (left, right))
        return self._traced_shape([*nodes, *map(symbolic_index, ends)])


@register
class GraphAttention(Layer):
    """`fo.graph_attention` of `[nodes, source, target]`, with its projections.

    `nodes` is [N, features], and the output [N, heads * units]. In training, `dropout` is the rate
    at which each head drops an edge's weight. A masked node sends nothing.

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

    def build(self, input_shape: Any) -> None:
        nodes = tuple(self._unpack(input_shape, "nodes", "source", "target")[0])
        if len(nodes) != 2 or nodes[1] is None:
            raise ValueError(f"nodes has shape {nodes}; it must be [N, features], features known")

        def weight(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer="glorot_uniform")

        # GAT scores the projected values by two vectors, and GATv2 takes them for the keys.
        width = self.heads * self.units
        self.value_kernel = weight("value_kernel", nodes[1], width)
        if self.score == "additive":
            self.query_vector = weight("query_vector", self.heads, self.units)
            self.key_vector = weight("key_vector", self.heads, self.units)
        else:
            self.query_kernel = weight("query_kernel", nodes[1], width)
        if self.score == "dot":
            self.key_kernel = weight("key_kernel", nodes[1], width)
        if self.score == "gatv2":
            self.attention = weight("attention", self.heads, self.units)
        self.bias = self.add_weight(name="bias", shape=(width,), initializer="zeros")

    def call(self, inputs: Any, mask: Any = None, training: bool = False) -> tf.Tensor:
        refuse_keras_2(self)
        nodes, *ends = self._unpack(inputs, "nodes", "source", "target")
        of_nodes, *of_ends = _masks.each(mask, 3)
        source, target = map(as_index, ends, of_ends)
        if _masks.reaches(of_nodes, nodes, -1):
            _masks.warn_of_unused(self, "the features", of_nodes)
        elif (kept := _at_ends(of_nodes, source, self.validate)) is not None:
            edges = _convert.length("the mask", kept, 0)
            source = _masks.padded(ungrouped(source, edges, 0, self.validate)[0], kept, 0)

        query, key, value = self._projections(nodes)
        attended = graph_attention(
            query,
            key,
            value,
            source,
            target,
            score=self.score,
            attention=self.attention if self.score == "gatv2" else None,
            weights=self._dropout_mask(source, target) if training and self.dropout else None,
            validate=self.validate,
        )
        return tf.reshape(attended, [-1, self.heads * self.units]) + self.bias

    def _projections(self, nodes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        def project(kernel: keras.Variable) -> tf.Tensor:
            return tf.reshape(keras.ops.matmul(nodes, kernel), [-1, self.heads, self.units])

        value = project(self.value_kernel)
        if self.score == "additive":
            query, key = (
                tf.reduce_sum(value * v, -1) for v in (self.query_vector, self.key_vector)
            )
            return query, key, value
        key = project(self.key_kernel) if self.score == "dot" else value
        return project(self.query_kernel), key, value

    def _dropout_mask(self, source: Any, target: Any) -> tf.Tensor:
        edges = _convert.length("source", resolve_ends(source, target, False)[0].values, 0)
        ones = tf.ones([edges, self.heads], self.compute_dtype)
        return keras.random.dropout(ones, self.dropout, seed=self.seed_generator)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        (of_nodes,) = _masks.each(mask, 1)
        return None if _masks.reaches(of_nodes, inputs[0], -1) else of_nodes

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (input_shape[0][0], self.heads * self.units)
