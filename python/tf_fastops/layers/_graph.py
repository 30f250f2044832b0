"""Layers that pass messages along the edges of a graph."""

import warnings
from typing import Any

import tensorflow as tf

from .. import _convert
from .._convert import Size
from .._graph.edge_dot import edge_dot
from .._graph.edges import one_of
from .._graph.gather_scatter import gather_scatter
from .._scatter.gather import gather
from .._scatter.scatter import FOR_MESSAGES, reduction, scatter
from .._scatter.segments import Segments
from . import _masks
from ._base import Layer, Shape, register
from ._indices import as_index, at_ends, symbolic_index, ungrouped
from ._scatter import Gather, Reduction

__all__ = ["EdgeDot", "GatherScatter"]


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
        if (kept := _masks.both(at_ends(of_values, source, self.validate), of_terms)) is not None:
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
