"""Gradients of the bilateral ops, to any order.

A slice is linear in the grid and in the input, and piecewise linear along each axis. Its slope
along an axis is the same op with that axis's bit set in `derivative`.
"""

import tensorflow as tf

from .._gradients import Named, attributes, gradient_of, needed
from .calls import slice_gradients, slice_grid

ALONG_Z, ALONG_X, ALONG_Y = 1, 2, 4
_ABSENT = {"input": None, "coords": None, "grid_index": None}


def validates(op: tf.Operation, inputs: Named) -> bool:
    """Eagerly, the forward op has checked. A graph drops that op if only the gradient is used."""
    checks = inputs.get("grid_index") is not None and not tf.executing_eagerly()
    return checks and op.get_attr("validate")


def _options(op: tf.Operation, inputs: Named) -> Named:
    names = ["align_corners", "derivative", *(["has_offset"] if "input" in inputs else [])]
    return attributes(op, *names) | {"validate": validates(op, inputs)}


def _slice(op: tf.Operation, inputs: Named, backprop: tf.Tensor) -> Named:
    return slice_gradients(**_ABSENT | inputs, backprop=backprop, **_options(op, inputs))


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
        return slice_gradients(**at, backprop=weights, **options) | {
            "backprop": slice_grid(**at, **options)
        }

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


def _slice_gradient(op: tf.Operation, inputs: Named, *grads: tf.Tensor) -> Named:
    at = _ABSENT | inputs
    backprop = at.pop("backprop")
    names = [name for name in ("grid", "guide", "input", "coords") if at[name] is not None]
    steps = dict(zip(names, grads, strict=True))
    return second_gradients(at, backprop, steps, _options(op, inputs))


for _prefix, _optional in (("Fastops", " coords? grid_index?"), ("", "")):
    for _name, _inputs in (("Slice", "grid guide"), ("SliceApply", "grid guide input")):
        _op = f"{_prefix}Bilateral{_name}"
        gradient_of(_op, _inputs + _optional)(_slice)
        gradient_of(f"{_op}Grad", f"{_inputs} backprop{_optional}")(_slice_gradient)


@gradient_of("FastopsBilateralSplat", "values guide grid_height grid_width grid_depth coords?")
def _splat(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    at = (grad, inputs["guide"], None, inputs["coords"], None)
    options = _options(op, inputs)
    gradients = {}
    if needed(op, 1) or inputs["coords"] is not None:
        gradients = slice_gradients(*at, inputs["values"], **options)
    return gradients | {"values": slice_grid(*at, **options)}
