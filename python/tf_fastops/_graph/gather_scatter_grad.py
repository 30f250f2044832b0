"""The gradient of messages that have terms, or of which the smallest or largest is taken."""

from typing import Any

import numpy as np
import tensorflow as tf

from .._convert import length, optional, widen
from .._native import ops
from .._node import Named, Node, pull_back_twice
from .._primitive import Primitive
from .._scatter.derivatives import words
from .._scatter.gather import Gather
from .._scatter.index import Index
from .._scatter.scatter import Scatter
from . import gather_scatter
from .edges import Ends, call_on_edges, ends_of

_TERMS = ("values", "weights", "bias")


class GatherScatterGrad(Primitive, op="FastopsGatherScatterGrad"):
    @staticmethod
    def native(
        values: tf.Tensor,
        weights: tf.Tensor | None,
        bias: tf.Tensor | None,
        ends: Ends,
        kept: tf.Tensor | None,
        backprop: tf.Tensor,
        wanted: set[str],
        **options: Any,
    ) -> Named:
        """The gradient of `values`, and those of the terms in `wanted`."""
        options |= {f"with_{name}_grad": name in wanted for name in _TERMS[1:]}

        def call(edges: tuple[Any, ...], validate: bool, receipts: int) -> Any:
            inputs = values, optional(weights), optional(bias), *edges, optional(kept), backprop
            return ops.fastops_gather_scatter_grad(
                *inputs, validate=validate, num_new_receipt=receipts, **options
            )

        def counts() -> tuple[Any, Any]:
            return length("values", values, 0), length("backprop", backprop, 0)

        outputs = call_on_edges(call, ends, counts, values, "source")
        return {name: outputs[i] for i, name in enumerate(_TERMS) if i == 0 or name in wanted}

    @staticmethod
    def gradient(node: Node, *grads: tf.Tensor | None) -> Named:
        return second_gradients(node, ends_of(node), node.inputs["kept"], grads)


def gradients(
    node: Node, ends: Ends, kept: tf.Tensor | None, grad: tf.Tensor, is_plain: bool
) -> Named:
    """`is_plain` says that there is no term but weights for whole heads."""
    values, weights, bias = (node.inputs[name] for name in _TERMS)
    wanted = set() if is_plain else {name for name in _TERMS[1:] if node.needs(name)}
    options = node.attributes("reduce", "relu")
    results = GatherScatterGrad.native(values, weights, bias, ends, kept, grad, wanted, **options)
    if is_plain and node.needs("weights"):
        results["weights"] = _of_winning_weights(values, weights, ends[0], kept, grad)
    return results


def _of_winning_weights(
    values: tf.Tensor, weights: tf.Tensor, source: Index, winners: tf.Tensor, grad: tf.Tensor
) -> tf.Tensor:
    """One edge is behind each output, so nothing here is as large as the messages."""
    edges = tf.cast(words(winners), tf.int64)
    edges = tf.where(tf.equal(edges, np.int64(2**32 - 1)), np.int64(-1), edges)
    nodes = Gather.native(tf.cast(source.values, tf.int64), Index(tf.reshape(edges, [-1])))
    nodes = tf.where(edges < 0, edges, tf.reshape(nodes, tf.shape(edges)))
    terms = widen(grad) * Gather.native(widen(values), Index(nodes))
    if weights.shape.rank == 2:
        heads = tf.shape(weights, tf.int64)[1]
        own = tf.reshape(tf.range(heads), [-1] + [1] * (values.shape.rank - 2))
        edges = edges * heads + own
    flat = Index(tf.reshape(edges, [-1]))
    sums = Scatter.native(tf.reshape(terms, [-1]), None, flat, tf.size(weights))
    return tf.cast(tf.reshape(sums, tf.shape(weights)), weights.dtype)


def second_gradients(node: Node, ends: Ends, kept: tf.Tensor | None, grads: Any) -> Named:
    values, weights, backprop = (node.inputs[name] for name in ("values", "weights", "backprop"))
    options, count = node.attributes("reduce", "relu"), length("backprop", backprop, 0)
    steps = {
        name: grad
        for name, grad in zip(_TERMS, grads, strict=False)
        if grad is not None
        and name in node.present
        and (name == "values" or node.attribute(f"with_{name}_grad"))
    }
    if options["relu"] or options["reduce"] in ("min", "max"):
        both = _padded_alike(ends, length("values", values, 0), count)

        def forward(*terms: Any) -> tf.Tensor:
            return gather_scatter.stepwise(*terms, both, count, "native", **options)  # type: ignore[call-arg]

        return pull_back_twice(forward, node, _TERMS, steps)

    # It is bilinear: the outputs, dotted with the steps, are <backprop, the change of the sum>.
    send = gather_scatter.GatherScatter.native
    of_values = steps["values"] if "values" in steps else tf.zeros_like(values)
    change = send(of_values, weights, steps.get("bias"), ends, count, **options)
    if weights is None:
        return {"backprop": change}
    if "weights" in steps:
        change += send(values, steps["weights"], None, ends, count, **options)
    wanted = {"weights"} if node.needs("weights") else set()
    factors = steps.get("weights", weights)
    results = GatherScatterGrad.native(
        of_values, factors, None, ends, kept, backprop, wanted, **options
    )
    if "weights" not in steps:
        del results["values"]
    return results | {"backprop": change}


def _padded_alike(ends: Ends, sources: Any, targets: Any) -> Ends:
    first, second = (end.signed() for end in ends)
    exists = (first >= 0) & (first < tf.cast(sources, first.dtype))
    exists &= (second >= 0) & (second < tf.cast(targets, second.dtype))
    first, second = (tf.where(exists, end, tf.constant(-1, end.dtype)) for end in (first, second))
    return Index(first), Index(second)
