"""Passes messages along edges, and reduces them by target."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, INTEGERS, Size, TensorLike, host_size, length, optional, widen
from .._internals import as_written, is_recorded
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive, is_portable
from .._scatter import fusing
from .._scatter.counts import segment_count
from .._scatter.derivatives import words
from .._scatter.gather import Gather, read_in_place
from .._scatter.scatter import FOR_MESSAGES, KEEPING, Scatter, reduction
from .._scatter.sharing import MANY_ELEMENTS
from . import edge_dot, gather_scatter_grad
from .edges import Ends, call_on_edges, ends_of, floats, one_of, portable_ends, resolve_ends

_NUMBERS = FLOATS + INTEGERS


class GatherScatter(Primitive, op="FastopsGatherScatterV2"):
    """With `skips_zeros`, a weight of 0 gives 0 even beside a NaN."""

    known: ClassVar = {
        "gather_scatter": Known(
            lambda weights: gather_scatter([3, 7], [0, 1, 1], [1, 1, 0], weights=weights),
            [1, 2, 4],
            [28, 17],
            [3, 7, 7],
        ),
        "gather_scatter, bias": Known(
            lambda bias: gather_scatter([3, 7], [0, 1, 1], [1, 1, 0], bias=bias, activation="relu"),
            [-4, 2, 4],
            [11, 9],
            [0, 1, 1],
        ),
    }

    @staticmethod
    def outputs(
        values: tf.Tensor,
        weights: tf.Tensor | None,
        bias: tf.Tensor | None,
        ends: Ends,
        count: Size,
        *,
        reduce: str = "sum",
        relu: bool = False,
        skips_zeros: bool = False,
        keeps: bool = False,
        name: str | None = None,
    ) -> Any:
        def call(edges: tuple[Any, ...], validate: bool, receipts: int) -> Any:
            return ops.fastops_gather_scatter_v2(
                *(values, optional(weights), optional(bias), *edges[:2], host_size(count)),
                *(*edges[2:], validate, receipts, reduce, relu, int(keeps), skips_zeros, name),
            )

        return call_on_edges(
            call, ends, lambda: (length("values", values, 0), count), values, "target"
        )

    @staticmethod
    def native(*operands: Any, reduce: str = "sum", **options: Any) -> tf.Tensor:
        keeps = reduce in KEEPING and is_recorded()
        return GatherScatter.outputs(*operands, reduce=reduce, keeps=keeps, **options)[0]

    @staticmethod
    def portable(
        values: tf.Tensor, weights: Any, bias: Any, ends: Ends, count: Size, **options: Any
    ) -> tf.Tensor:
        source, target, _ = portable_ends(ends, length("values", values, 0), count)
        return stepwise(values, weights, bias, (source, target), count, "portable", **options)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        values, weights, bias = (node.inputs[name] for name in ("values", "weights", "bias"))
        ends, options, kept = ends_of(node), node.attributes("reduce", "relu"), node.output("kept")
        if kept is None and options["reduce"] in KEEPING:  # no tape watched the op
            count = _convert.size("num_segments", node.inputs["num_segments"])
            inputs = values, weights, bias, ends, count
            (kept,) = GatherScatter.outputs(*inputs, keeps=True, **options).kept
        is_plain = bias is None and not options["relu"] and _are_for_heads(weights, values, ends)
        if not is_plain or options["reduce"] in ("min", "max"):
            return gather_scatter_grad.gradients(node, ends, kept, grad, is_plain)

        # It is bilinear, so its derivatives of every order are itself and `edge_dot`.
        if kept is not None:  # in the computed type: a share may be too small for 16 bits
            grad = widen(grad) / _lined_up(
                tf.cast(tf.maximum(tf.cast(words(kept), tf.int64), 1), widen(grad).dtype), grad
            )
            weights = None if weights is None else widen(weights)
        gradients = {}
        if node.needs("values"):
            sent = send_back(grad, weights, ends[::-1], values, node.attribute("skips_zeros"))
            gradients["values"] = tf.cast(sent, values.dtype)
        if node.needs("weights"):
            operands = tf.cast(values, grad.dtype), grad, ends
            if weights.shape.rank is None:
                dots = edge_dot.dots_of_any_rank(*operands, tf.shape(weights)[1:], weights.dtype)
            else:
                dots = edge_dot.EdgeDot.native(*operands, weights.shape.rank == 2, weights.dtype)
            # This raises if a size that was unknown has been broadcast.
            dots = tf.reshape(dots, tf.shape(weights), name="gradient_of_weights")
            gradients["weights"] = tf.cast(dots, node.inputs["weights"].dtype)
        return gradients


def send_back(
    rows: tf.Tensor,
    weights: tf.Tensor | None,
    ends: Ends,
    like: tf.Tensor,
    skips_zeros: bool = True,
) -> tf.Tensor:
    """A weighted sum of messages, with as many rows as `like`."""
    count = length("values", like, 0)
    return GatherScatter.native(rows, weights, None, ends, count, skips_zeros=skips_zeros)


def _are_for_heads(weights: tf.Tensor | None, values: tf.Tensor, ends: Ends) -> bool:
    """Whether there is at most one for each edge and head, and none is broadcast."""
    if weights is None or weights.dtype != values.dtype:
        return True
    rank = weights.shape.rank
    if rank != 1 and (rank != 2 or (values.shape.rank or 0) < 3):
        return False
    whole = (ends[0].values.shape.num_elements(), *(values.shape[1:rank] if rank > 1 else ()))
    return all(own != 1 or size == 1 for own, size in zip(weights.shape, whole, strict=True))


def _lined_up(term: tf.Tensor, messages: tf.Tensor) -> tf.Tensor:
    if term.shape.rank is None or messages.shape.rank is None:
        missing = [[0, tf.rank(messages) - tf.rank(term)]]
        return tf.reshape(widen(term), tf.pad(tf.shape(term), missing, constant_values=1))
    for _ in range(messages.shape.rank - term.shape.rank):
        term = tf.expand_dims(term, -1)
    return widen(term)


def stepwise(
    values: tf.Tensor,
    weights: tf.Tensor | None,
    bias: tf.Tensor | None,
    ends: Ends,
    count: Size,
    form: str,
    reduce: str = "sum",
    relu: bool = False,
    skips_zeros: bool = False,
) -> tf.Tensor:
    """By that `form` of gather and scatter. Both ends must be padding wherever one is."""
    messages = getattr(Gather, form)(widen(values), ends[0])
    if weights is not None:
        factors = _lined_up(weights, messages)
        if skips_zeros:
            messages = tf.where(tf.equal(factors, 0), tf.zeros([], messages.dtype), messages)
        messages *= factors
    if bias is not None:
        messages += _lined_up(bias, messages)
    messages = tf.nn.relu(messages) if relu else messages
    return tf.cast(
        getattr(Scatter, form)(messages, None, ends[1], count, reduce=reduce), values.dtype
    )


def _suits_xla(values: tf.Tensor, weights: tf.Tensor, ends: Ends, count: Size) -> bool:
    """With a weight for each feature, of too few edges to be worth sorting."""
    return (
        isinstance(count, int)
        and all(
            fusing.suits_xla(values, end) and end.values.shape == weights.shape[:1] for end in ends
        )
        and count == values.shape[0]
        and weights.shape[1:] == values.shape[1:]
        and weights.shape.num_elements() < MANY_ELEMENTS
    )


def _filtered_by_xla(values: tf.Tensor, weights: tf.Tensor, ends: Ends, count: Size) -> tf.Tensor:
    source, target = map(fusing.entries_of, ends, (count, count), ("source", "target"))
    source, target = tf.where(target < 0, target, source), tf.where(source < 0, source, target)
    messages = fusing.look_up(values, source) * fusing.or_zeros(weights, source)
    return tf.math.unsorted_segment_sum(messages, target, count)


@as_written
def gather_scatter(
    values: TensorLike,
    source: TensorLike,
    target: TensorLike,
    num_segments: TensorLike = None,
    reduce: str = "sum",
    *,
    weights: TensorLike = None,
    bias: TensorLike = None,
    activation: str | None = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Reduce `activation(weights · values[source] + bias)` by `target`, and store no messages.

    Args:
        values: [N, ...]. Integers take no `bias` or `activation`, and `weights` only as [E] or
            [E, heads].
        source: [E] or a `Segments`: the row of `values` that each edge reads.
        target: [E] or a `Segments`: the segment that it joins. An edge with a negative end is
            padding.
        num_segments: By default as many as a `Segments` as `target` has, else the rows of `values`.
        reduce: sum, mean (over the count of edges), min or max.
        weights, bias: Each lines up with the leading axes of [E, *values.shape[1:]]. A size of 1
            is broadcast, if it is known when the function is traced.
        activation: None or "relu".
        validate, name: As for `scatter`.

    Returns:
        [num_segments, ...].

    Example:
        >>> fo.gather_scatter([[1.0], [2.0], [4.0]], [1, 2], [0, 0]).numpy().tolist()
        [[6.0], [0.0], [0.0]]
    """
    reduce = reduction(reduce, FOR_MESSAGES)
    relu = activation is not None and one_of("activation", activation, (None, "relu")) == "relu"
    read_in_place(values)
    if bias is None and not relu:
        values, weights = _convert.data(_NUMBERS, values=values, weights=weights)
    else:
        values, weights, bias = floats({"values": values}, weights=weights, bias=bias)
    ends = resolve_ends(source, target, validate)
    if num_segments is None and ends[1].grouping is None:
        num_segments = length("values", values, 0)
    count = segment_count(ends[1], num_segments)
    is_product = weights is not None and bias is None and not relu and reduce == "sum"
    if is_product and not is_portable() and _suits_xla(values, weights, ends, count):
        with tf.name_scope(name or "gather_scatter"):
            return _filtered_by_xla(values, weights, ends, count)
    return GatherScatter.call(
        values, weights, bias, ends, count, reduce=reduce, relu=relu, name=name
    )
