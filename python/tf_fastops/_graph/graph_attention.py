"""Attention over the edges of a graph: one op for wide heads, and else made of three."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import TensorLike, length, optional, widen
from .._internals import as_written, is_recorded
from .._native import ops
from .._node import Named, Node, pull_back_twice
from .._primitive import Known, Primitive, is_portable
from .._scatter.gather import Gather
from .._scatter.scatter_softmax import ScatterSoftmax
from .._scatter.sharing import checked, grouped
from .._scatter.stored import stored_index
from .edge_attention import attend_with_edges, for_each_head
from .edge_dot import EdgeDot, log_of
from .edges import Ends, floats, number_as_text, one_of, resolve_ends
from .gather_scatter import GatherScatter

SCORES = ("dot", "additive", "gatv2")
_OPERANDS = ("query", "key", "value", "attention", "weights", "bias")
_SCORING = ("score", "scale", "negative_slope")


def _inputs(operands: Any, ends: Ends) -> list[Any]:
    source, target = ends
    edges = source.values, target.values, *target.known()[:3], *source.known()[:3]
    return [*operands[:3], *map(optional, operands[3:]), *edges]


def _ends(node: Node) -> Ends:
    return stored_index(node, "source", False, False), stored_index(node, "target", False, False)


class GraphAttention(Primitive, op="FastopsGraphAttention"):
    """Its operands are `_OPERANDS`, and the ends."""

    known: ClassVar = {
        # The scores are equal, so each of the two edges has half the weight.
        "graph_attention": Known(
            lambda key: graph_attention(
                [[[1]]], key, [[[2]], [[6]]], [0, 1], [0, 0], score="gatv2", attention=[[1]]
            ),
            [[[3]], [[3]]],
            [4],
            [-1, 1],
        )
    }

    @staticmethod
    def native(*operands: Any, **options: Any) -> tf.Tensor:
        *tensors, (source, target) = operands
        query, value = tensors[0], tensors[2]
        target = grouped(target, length("query", query, 0), "target")
        if is_recorded():  # the gradient needs that grouping, which also checks
            source = grouped(source, length("value", value, 0), "source")
        elif source.validate:
            source = checked(source, length("value", value, 0), "source")
        inputs = _inputs(tensors, (source, target))
        return ops.fastops_graph_attention(*inputs, with_residuals=is_recorded(), **options)[0]

    @staticmethod
    def portable(*operands: Any, **options: Any) -> tf.Tensor:
        return composed(*operands, form="portable", **options)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        operands, (source, target) = [node.inputs[name] for name in _OPERANDS], _ends(node)
        ends = grouped(source, length("value", operands[2], 0), "source"), target
        options = node.attributes(*_SCORING, "with_residuals")
        attended = node.outputs
        if grad.dtype.size == 2 and not options["with_residuals"]:  # no tape watched the op
            options["with_residuals"] = True
            attended = ops.fastops_graph_attention(*_inputs(operands, ends), **options)
        options |= {f"with_{name}_grad": node.needs(name) for name in ("weights", "bias")}
        results = ops.fastops_graph_attention_grad(
            *_inputs(operands, ends), *attended, grad, **options
        )
        return {name: x for name, x in zip(_OPERANDS, results, strict=True) if node.needs(name)}


class GraphAttentionGrad(Primitive, op="FastopsGraphAttentionGrad"):
    @staticmethod
    def gradient(node: Node, *grads: tf.Tensor | None) -> Named:
        """What flows through `output` is in the composed form's gradient already."""
        left_out = [name for name in ("weights", "bias") if not node.attribute(f"with_{name}_grad")]
        steps = {
            name: grad
            for name, grad in zip(_OPERANDS, grads, strict=True)
            if grad is not None and name in node.present and name not in left_out
        }

        def forward(*operands: Any) -> tf.Tensor:
            return composed(*operands, _ends(node), form="native", **node.attributes(*_SCORING))

        return pull_back_twice(forward, node, _OPERANDS, steps)


def composed(*operands: Any, form: str, score: str, scale: Any, negative_slope: str) -> tf.Tensor:
    """From that `form` of three ops, with scores in the computed type. `scale` may be a tensor."""
    query, key, value, attention, weights, bias, ends = operands
    count, dtype = length("query", query, 0), tf.float64 if value.dtype.size == 8 else tf.float32
    if score == "dot":
        if isinstance(scale, str) and not scale:
            depth = length("key", key, 2)
            known = isinstance(depth, int)
            scale = (
                repr(max(depth, 1) ** -0.5)
                if known
                else tf.cast(tf.maximum(depth, 1), dtype) ** -0.5
            )
        fixed = scale if isinstance(scale, str) else "1"
        scores = getattr(EdgeDot, form)(key, query, ends, True, dtype, fixed)
        if not isinstance(scale, str):
            exists = tf.logical_not(scores < dtype.min)
            scores = tf.where(exists, tf.where(exists, scores, 0) * tf.cast(scale, dtype), scores)
    else:
        scores = _leaky_scores(query, key, attention, ends, form, float(negative_slope))
    if bias is not None:  # -inf wins, even over a NaN
        bias = widen(_like(bias, scores, "bias"))
        scores = tf.where(
            (bias < dtype.min) | (scores < dtype.min),
            log_of(tf.zeros_like(bias, tf.bool), dtype),
            scores + bias,
        )
    shares = getattr(ScatterSoftmax, form)(scores, ends[1], count, allows_no_share=True)
    if weights is not None:
        shares *= tf.where(
            tf.equal(shares, 0), tf.zeros([], dtype), widen(_like(weights, scores, "weights"))
        )
    return getattr(GatherScatter, form)(value, shares, None, ends, count, skips_zeros=True)


def _like(term: tf.Tensor, scores: tf.Tensor, name: str) -> tf.Tensor:
    """Raises unless it has their size: it would otherwise be broadcast."""
    return tf.reshape(term, tf.shape(scores), name=name)


def _leaky_scores(
    query: tf.Tensor, key: tf.Tensor, attention: Any, ends: Ends, form: str, slope: float
) -> tf.Tensor:
    gather = getattr(Gather, form)
    sums = gather(widen(query), ends[1]) + gather(widen(key), ends[0])
    # tf.nn.leaky_relu would round its slope to float32.
    scores = tf.where(sums > 0, sums, sums * tf.constant(slope, sums.dtype))
    if attention is not None:
        scores = tf.reduce_sum(scores * widen(attention), -1)
    source = ends[0].signed()
    exists = (source >= 0) & (source < tf.cast(length("key", key, 0), source.dtype))
    exists = tf.expand_dims(exists, -1)
    return tf.where(exists, scores, log_of(exists, scores.dtype))


def _suits_three_ops(operands: list[Any], ends: Ends, score: str) -> bool:
    """The one op is the faster for wide heads in whole vectors. It also names what is amiss."""
    (query, key, value), attention = (x.shape for x in operands[:3]), operands[3]
    terms = [term.shape for term in operands[4:] if term is not None]
    if score == "gatv2" or attention is not None or value.rank != 3:
        return False
    if not key.rank == query.rank == (3 if score == "dot" else 2):
        return False
    (heads, width), depth = value[1:], key[2] if score == "dot" else 4
    if None in (heads, width, depth) or key[1:] != query[1:] or key[1] != heads:
        return False
    for end, nodes in zip(ends, (key[0], query[0]), strict=True):
        if end.grouping and nodes is not None and end.grouping[2].shape[0] not in (None, nodes + 1):
            return False
    edges = ends[0].values.shape
    if edges.rank != 1 or not (
        key[:1].is_compatible_with(value[:1])
        and edges.is_compatible_with(ends[1].values.shape)
        and all(term.is_compatible_with([edges[0], heads]) for term in terms)
    ):
        return False
    return bool(heads * width < 64 or any(size % 4 or size > 128 for size in (depth, width)))


@as_written
def graph_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    source: TensorLike,
    target: TensorLike,
    *,
    score: str = "dot",
    scale: TensorLike = None,
    attention: TensorLike = None,
    negative_slope: float = 0.2,
    bias: TensorLike = None,
    weights: TensorLike = None,
    edge_key: TensorLike = None,
    edge_value: TensorLike = None,
    return_weights: bool = False,
    validate: bool = True,
    name: str | None = None,
) -> Any:
    """Give each target the sum over its edges of `softmax(score + bias) · weights · value[source]`.

    Args:
        query: [M, H, D], or [M, H] for an additive score.
        key: The same for the N sources.
        value: [N, H, F].
        source, target: As for `gather_scatter`.
        score: Of an edge s → t. "dot" is `scale · ⟨query[t], key[s]⟩`, "additive" (GAT) is
            `leaky_relu(query[t] + key[s])`, and "gatv2" the dot product of that with `attention`.
        scale: A number or a scalar tensor, for "dot". By default 1/√D.
        attention: [H, D], for "gatv2".
        negative_slope: Of the leaky ReLU.
        bias: [E, H] or [E]. -inf leaves an edge out.
        weights: [E, H] or [E], such as a dropout mask.
        edge_key, edge_value: A row for each edge, added to `key[source]` and to `value[source]`.
        return_weights: Also return the softmax, [E, H], with 0 for padding.
        validate, name: As for `scatter`.

    Returns:
        [M, H, F]. A node with no edges, or whose scores are all -inf, gets 0.

    Example:
        >>> query, key, value = tf.ones([1, 1, 4]), tf.ones([2, 1, 4]), [[[2.0]], [[6.0]]]
        >>> fo.graph_attention(query, key, value, [0, 1], [0, 0]).numpy().tolist()
        [[[4.0]]]
    """
    one_of("score", score, SCORES)
    nodes = {"query": query, "key": key, "value": value}
    terms = {"attention": attention, "weights": weights, "bias": bias}
    if edge_key is not None or edge_value is not None or return_weights:
        terms |= {"edge_key": edge_key, "edge_value": edge_value}
        scoring = {"score": score, "scale": scale, "negative_slope": negative_slope}
        rest = scoring | {"validate": validate, "name": name}
        return attend_with_edges(
            graph_attention, nodes | terms, source, target, return_weights, **rest
        )
    operands = floats(nodes, **terms)
    operands[4:] = [for_each_head(term, operands[2]) for term in operands[4:]]
    ends = resolve_ends(source, target, validate)
    options = {"score": score, "negative_slope": number_as_text("negative_slope", negative_slope)}
    if scale is not None and score != "dot":
        raise ValueError(f"scale was given, but score is {score!r}; only 'dot' has one")
    if _convert.is_tensor(scale):
        scale = tf.ensure_shape(_convert.tensor_of("scale", scale), [], name="scale")
    else:
        scale = "" if scale is None else number_as_text("scale", scale)
    if isinstance(scale, str) and (is_portable() or not _suits_three_ops(operands, ends, score)):
        return GraphAttention.call(*operands, ends, scale=scale, name=name, **options)
    with tf.name_scope(name or "graph_attention"):
        form = "portable" if is_portable() else "native"
        return composed(*operands, ends, form=form, scale=scale, **options)
