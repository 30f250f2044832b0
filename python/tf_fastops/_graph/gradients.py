"""Gradients of the fused layers. The first is one op, and the later ones are composed."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._convert import length, optional, size
from .._gradients import Named, attributes, gradient_of, needed
from .._native import ops
from .._scatter.along import BOTH_GROUPINGS, index_of
from .._scatter.index import Index
from . import calls, composed

_EDGES = f"source target {BOTH_GROUPINGS}"
_ATTENDING = f"query key value attention? weights? bias? {_EDGES}"
_SENDING = f"values weights? bias? {_EDGES}"
_ATTENDED = ("query", "key", "value", "attention", "weights", "bias")
_SENT = ("values", "weights", "bias")
_SCORING = ("score", "scale", "negative_slope")


def _ends(inputs: Named) -> tuple[Index, Index]:
    return index_of(inputs, "source", False, "source_"), index_of(inputs, "target", False)


def _edges_by_source(inputs: Named, nodes: str) -> list[Any]:
    source, target = _ends(inputs)
    source = calls.as_source(source, nodes, inputs[nodes], validate=False, group=True)
    return calls.edge_inputs(source, target)


def _wanted_terms(op: tf.Operation, inputs: Named, names: tuple[str, ...]) -> dict[str, bool]:
    given = [name for name in names if inputs[name] is not None]
    return {
        f"with_{name}_grad": name in given and needed(op, given.index(name))
        for name in ("weights", "bias")
    }


def _returned(inputs: Named, names: tuple[str, ...], wanted: Named, tensors: Any) -> Named:
    """By name, those of a gradient op's outputs that are not left empty."""
    return {
        name: tensor
        for name, tensor in zip(names, tensors, strict=True)
        if inputs[name] is not None and wanted.get(f"with_{name}_grad", True)
    }


def _of_gradient(
    op: tf.Operation,
    inputs: Named,
    names: tuple[str, ...],
    grads: tuple[tf.Tensor | None, ...],
    forward: Callable[..., tf.Tensor],
) -> Named:
    """Differentiates the gradient of `forward`, which takes the inputs with these names."""
    wanted = attributes(op, "with_weights_grad", "with_bias_grad")
    upstream = {n: g for n, g in _returned(inputs, names, wanted, grads).items() if g is not None}
    # Copies, since a tape would add up the gradients of a tensor that is given twice.
    given = {n: tf.identity(inputs[n]) for n in (*names, "backprop") if inputs[n] is not None}
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        outer.watch(given)
        with tf.GradientTape(watch_accessed_variables=False) as inner:
            inner.watch(given)
            output = forward(*map(given.get, names))
        firsts = inner.gradient(output, [given[name] for name in upstream], given["backprop"])
    seconds: Named = outer.gradient(firsts, given, list(upstream.values()), "zero")
    return seconds


@gradient_of("FastopsGraphAttention", _ATTENDING)
def _attention(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    wanted = _wanted_terms(op, inputs, _ATTENDED)
    gradients = ops.fastops_graph_attention_grad(
        *(inputs[name] for name in _ATTENDED[:3]),
        *(optional(inputs[name]) for name in _ATTENDED[3:]),
        *_edges_by_source(inputs, "value"),
        *op.outputs,
        grad,
        **attributes(op, *_SCORING),
        **wanted,
    )
    return _returned(inputs, _ATTENDED, wanted, gradients)


@gradient_of("FastopsGraphAttentionGrad", f"{_ATTENDING} output normalisers backprop")
def _attention_gradient(op: tf.Operation, inputs: Named, *grads: tf.Tensor | None) -> Named:
    """What flows through `output` is in the composed form's gradient already."""

    def forward(*operands: Any) -> tf.Tensor:
        arguments: tuple[Any, ...] = (*operands, *_ends(inputs))
        return composed.attend(*arguments, **attributes(op, *_SCORING))

    return _of_gradient(op, inputs, _ATTENDED, grads, forward)


@gradient_of("FastopsEdgeMessages", f"{_SENDING} num_segments")
def _messages(op: tf.Operation, inputs: Named, grad: tf.Tensor, *_: Any) -> Named:
    options, wanted = attributes(op, "reduce", "relu"), _wanted_terms(op, inputs, _SENT)
    values, weights, bias = (inputs[name] for name in _SENT)
    outputs = op.outputs
    if not op.get_attr("with_side_outputs") and options["reduce"] != "sum":  # no tape watched it
        count = size("num_segments", inputs["num_segments"])
        outputs = calls.edge_messages_op(
            values, weights, bias, *_ends(inputs), count, validate=False, **options
        )
    gradients = ops.fastops_edge_messages_grad(
        values,
        optional(weights),
        optional(bias),
        *_edges_by_source(inputs, "values"),
        *outputs[1:],
        grad,
        **options,
        **wanted,
    )
    return _returned(inputs, _SENT, wanted, gradients)


@gradient_of("FastopsEdgeMessagesGrad", f"{_SENDING} winning_edges count backprop")
def _messages_gradient(op: tf.Operation, inputs: Named, *grads: tf.Tensor | None) -> Named:
    def forward(values: tf.Tensor, weights: Any, bias: Any) -> tf.Tensor:
        count, options = length("backprop", inputs["backprop"], 0), attributes(op, "reduce", "relu")
        return composed.edge_messages(values, weights, bias, *_ends(inputs), count, **options)

    return _of_gradient(op, inputs, _SENT, grads, forward)
