"""Lowers the TensorFlow ops that tf2onnx gets wrong. Each function rewrites a node of its graph."""

from typing import Any

import numpy as np
import tf2onnx
from tf2onnx.onnx_opset.controlflow import Select

OPSET = 18  # the first that can scatter a minimum or a maximum
_INT64 = tf2onnx.utils.map_numpy_to_onnx_dtype(np.int64)


def _constant(graph: Any, value: Any, dtype: Any = np.int64) -> str:
    return graph.make_const(tf2onnx.utils.make_name("constant"), np.array(value, dtype)).output[0]


def _op(graph: Any, kind: str, *inputs: str, **attributes: Any) -> str:
    return graph.make_node(kind, list(inputs), attributes).output[0]


def _become(graph: Any, node: Any, kind: str, *inputs: str, **attributes: Any) -> None:
    """The node keeps its name, and the shape and type of its output."""
    graph.replace_inputs(node, list(inputs))
    node.type = kind
    for name, value in attributes.items():
        node.set_attr(name, value)


def _numpy_type(graph: Any, tensor: str) -> np.dtype:
    return np.dtype(tf2onnx.utils.map_onnx_to_numpy_type(graph.get_dtype(tensor)))


def _segment_op(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx would pad every segment to the longest, and takes no extremes of integers."""
    data, keys, count = node.input
    dtype = _numpy_type(graph, data)
    limits = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype)
    reduction, start = {
        "Sum": ("add", 0),
        "Prod": ("mul", 1),
        "Min": ("min", limits.max),
        "Max": ("max", limits.min),
    }[node.type.removeprefix("UnsortedSegment")]
    zero, one, flat = (_constant(graph, [value]) for value in (0, 1, -1))
    row = _op(graph, "Shape", data, start=graph.get_rank(keys))
    width = _op(graph, "ReduceProd", row)
    count = _op(graph, "Reshape", _op(graph, "Cast", count, to=_INT64), one)
    size = _op(graph, "Mul", count, width)

    # A negative key, which TensorFlow drops, counts from the end: it lands in one more row.
    keys = _op(graph, "Max", _op(graph, "Cast", keys, to=_INT64), _constant(graph, -1))
    starts = _op(graph, "Unsqueeze", _op(graph, "Mul", keys, width), flat)
    columns = _op(graph, "Range", *(_op(graph, "Squeeze", x) for x in (zero, width, one)))
    places = _op(graph, "Reshape", _op(graph, "Add", starts, columns), flat)
    table = _op(graph, "Expand", _constant(graph, start, dtype), _op(graph, "Add", size, width))
    # Not ScatterND, whose threads race on a repeated index in ONNX Runtime.
    values = _op(graph, "Reshape", data, flat)
    table = _op(graph, "ScatterElements", table, places, values, reduction=reduction)
    table, shape = _op(graph, "Slice", table, zero, size), _op(graph, "Concat", count, row, axis=0)
    _become(graph, node, "Reshape", table, shape, allowzero=1)


def _floor_quotient(graph: Any, x: str, y: str) -> str:
    """ONNX's Div rounds integers towards zero, and tf2onnx leaves it at that."""
    quotient = _op(graph, "Div", x, y)
    if _numpy_type(graph, x).kind == "f":
        return _op(graph, "Floor", quotient)
    rest = _op(graph, "Sub", x, _op(graph, "Mul", quotient, y))
    rounded_up = _op(graph, "Not", _op(graph, "Equal", rest, _op(graph, "Mod", x, y)))
    return _op(graph, "Sub", quotient, _op(graph, "Cast", rounded_up, to=graph.get_dtype(x)))


def _floor_div(graph: Any, node: Any, *_: Any) -> None:
    _become(graph, node, "Identity", _floor_quotient(graph, *node.input))


def _floor_mod(graph: Any, node: Any, *_: Any) -> None:
    """For floats ONNX has only C's fmod, which is exact, but has the sign of x."""
    x, y = node.input
    dtype = _numpy_type(graph, x)
    if dtype.kind != "f":
        return _become(graph, node, "Mod", x, y)
    rest = _op(graph, "Mod", x, y, fmod=1)
    signs = _op(graph, "Mul", _op(graph, "Sign", rest), _op(graph, "Sign", y))
    differ = _op(graph, "Less", signs, _constant(graph, 0, dtype))
    _become(graph, node, "Where", differ, _op(graph, "Add", rest, y), rest)


def _select(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx multiplies by 0 and 1, which makes a NaN of an infinity that was not chosen."""
    if _numpy_type(graph, node.input[1]).kind == "f":
        node.type = "Where"
    else:  # ONNX Runtime has no Where for several of these types
        Select.version_9(graph, node)


LOWERINGS = {
    **{f"UnsortedSegment{fold}": _segment_op for fold in ("Sum", "Prod", "Min", "Max")},
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "SelectV2": _select,
}
