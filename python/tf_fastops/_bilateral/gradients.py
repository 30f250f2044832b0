"""Gradients of the bilateral ops, to any order.

A slice is linear in the grid and in the input, and piecewise linear along each axis. Its slope
along an axis is the same op with that axis's bit set in `derivative`.
"""

import tensorflow as tf

from .._gradients import Named, attributes, gradient_of, needed
from .calls import slice_gradients, slice_grid

ALONG_Z, ALONG_X, ALONG_Y = 1, 2, 4
_ABSENT = {"input": None, "coords": None, "grid_index": None}


def _options(op: tf.Operation, inputs: Named) -> Named:
    names = ["align_corners", "derivative", *(["has_offset"] if "input" in inputs else [])]
    return attributes(op, *names) | {"validate": False}  # the forward op has checked


def _slice(op: tf.Operation, inputs: Named, backprop: tf.Tensor) -> Named:
    return slice_gradients(**_ABSENT | inputs, backprop=backprop, **_options(op, inputs))


def _without_offset(grid: tf.Tensor, input: tf.Tensor) -> tf.Tensor:
    columns = tf.shape(input)[3] + 1
    rows = tf.reshape(grid, [-1, columns])
    return tf.reshape(tf.where(tf.range(columns) < columns - 1, rows, 0), tf.shape(grid))


def _slice_gradient(op: tf.Operation, inputs: Named, *grads: tf.Tensor) -> Named:
    """The gradient op's outputs, dotted with `grads`, are <backprop, change of the slice>."""
    options = _options(op, inputs)
    names = [name for name in ("grid", "guide", "input", "coords") if inputs.get(name) is not None]
    steps = dict(zip(names, grads, strict=True))
    sources = {name: inputs[name] for name in [*names, "backprop"]}

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        # Copies, so that one tensor passed in two roles is not counted twice.
        tape.watch(sources := {name: tf.identity(tensor) for name, tensor in sources.items()})
        at = _ABSENT | inputs | sources
        backprop = at.pop("backprop")
        change = slice_grid(**at | {"grid": steps["grid"]}, **options)
        if "input" in steps:
            grid = _without_offset(at["grid"], at["input"]) if options["has_offset"] else at["grid"]
            change += slice_grid(**at | {"grid": grid, "input": steps["input"]}, **options)
        moves = {ALONG_Z: steps["guide"]}
        if "coords" in steps:
            moves |= {ALONG_X: steps["coords"][..., 0], ALONG_Y: steps["coords"][..., 1]}
        pixels = tf.concat([tf.shape(change)[:3], tf.ones([tf.rank(change) - 3], tf.int32)], 0)
        for axis, move in moves.items():
            if not options["derivative"] & axis:
                slope = slice_grid(**at, **options | {"derivative": options["derivative"] | axis})
                change += tf.reshape(move, pixels) * slope
        products = backprop * change
    gradients: Named = tape.gradient(products, sources)
    return gradients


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
