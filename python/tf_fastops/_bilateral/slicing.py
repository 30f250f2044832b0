"""What slice and slice-apply share. No `input` means a plain slice.

A slice is linear in the grid and in the input, and piecewise linear along each axis. Its slope
along an axis is the same op with that axis's bit set in `derivative`. So the family has gradients
of any order.
"""

import functools
from typing import Any

import tensorflow as tf

from .._convert import optional
from .._native import ops
from .._node import Named, Node
from .batches import as_one_batch

ALONG_Z, ALONG_X, ALONG_Y = 1, 2, 4


def any_slice(
    grid: tf.Tensor,
    guide: tf.Tensor,
    input: tf.Tensor | None = None,
    coords: tf.Tensor | None = None,
    grid_index: tf.Tensor | None = None,
    **options: Any,
) -> tf.Tensor:
    op = ops.fastops_bilateral_slice if input is None else ops.fastops_bilateral_slice_apply
    return op(grid, guide, *optional(input), optional(coords), optional(grid_index), **options)


def slice_gradients(
    backprop: tf.Tensor,
    grid: tf.Tensor,
    guide: tf.Tensor,
    input: tf.Tensor | None = None,
    coords: tf.Tensor | None = None,
    grid_index: tf.Tensor | None = None,
    **options: Any,
) -> Named:
    op = ops.fastops_bilateral_slice_grad
    op = op if input is None else ops.fastops_bilateral_slice_apply_grad
    *grads, coords_grad = op(
        grid, guide, *optional(input), backprop, optional(coords), optional(grid_index), **options
    )
    names = [*["grid", "guide", "input"][: len(grads)], "coords"]
    return dict(zip(names, grads + list(coords_grad), strict=False))


def options_of(node: Node) -> Named:
    """Eagerly, the forward op has validated. A graph drops it if only the gradient is used."""
    names = ["derivative"] * ("guide" in node.inputs) + ["has_offset"] * ("input" in node.inputs)
    checks = "grid_index" in node.present and not tf.executing_eagerly()
    validate = checks and node.attribute("validate")
    return node.attributes("align_corners", *names) | {"validate": validate}


def gradient_of_slice(node: Node, grad: tf.Tensor) -> Named:
    return slice_gradients(grad, **node.inputs, **options_of(node))


def vectorized_slice(node: Node, stacked: set[str]) -> Any:
    bank = ["grid"] * ("grid_index" in node.present)
    return as_one_batch(functools.partial(any_slice, **options_of(node)), node, stacked, bank)


def _without_offset(grid: tf.Tensor, input: tf.Tensor) -> tf.Tensor:
    columns = tf.shape(input)[3] + 1
    rows = tf.reshape(grid, [-1, columns])
    return tf.reshape(tf.where(tf.range(columns) < columns - 1, rows, 0), tf.shape(grid))


def second_gradients(at: Named, backprop: tf.Tensor, steps: Named, options: Named) -> Named:
    """The gradient op's outputs, dotted with `steps`, are <backprop, change of the slice>.

    That change is a sum of slices, one for each step. Each is differentiated by hand: a
    tape would record nothing here when forward mode calls this for a `tf.function`.
    """

    def term(at: Named, weights: tf.Tensor, options: Named) -> Named:
        return slice_gradients(weights, **at, **options) | {"backprop": any_slice(**at, **options)}

    # A step that stands in for an input leaves a term that does not depend on that input.
    terms = [term(at | {"grid": steps["grid"]}, backprop, options)]
    del terms[-1]["grid"]
    if "input" in steps:
        grid = _without_offset(at["grid"], at["input"]) if options["has_offset"] else at["grid"]
        terms.append(term(at | {"grid": grid, "input": steps["input"]}, backprop, options))
        del terms[-1]["input"]
        if options["has_offset"]:
            terms[-1]["grid"] = _without_offset(terms[-1]["grid"], at["input"])

    moves = {ALONG_Z: steps["guide"]}
    if "coords" in steps:
        moves |= {ALONG_X: steps["coords"][..., 0], ALONG_Y: steps["coords"][..., 1]}
    pixels = tf.concat([tf.shape(backprop)[:3], tf.ones([tf.rank(backprop) - 3], tf.int32)], 0)
    for axis, move in moves.items():
        if not options["derivative"] & axis:
            distance = tf.reshape(move, pixels)
            slope = options | {"derivative": options["derivative"] | axis}
            terms.append(term(at, backprop * distance, slope))
            terms[-1]["backprop"] *= distance

    parts = {name: [t[name] for t in terms if name in t] for name in [*steps, "backprop"]}
    return {name: tf.add_n(part) for name, part in parts.items() if part}


def gradient_of_slice_gradients(node: Node, *grads: tf.Tensor) -> Named:
    at = dict(node.inputs)
    backprop = at.pop("backprop")
    names = [name for name in ("grid", "guide", "input", "coords") if name in node.present]
    return second_gradients(at, backprop, dict(zip(names, grads, strict=True)), options_of(node))
