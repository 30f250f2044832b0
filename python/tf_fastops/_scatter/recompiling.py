"""Warns of a number of segments that makes XLA compile for every index."""

import functools
import warnings

import tensorflow as tf

from .._internals import under_xla

_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def warn_if_counted_under_xla(index: tf.Tensor) -> None:
    if under_xla() and _reads_an_argument(index):
        _warn_once()


def _reads_an_argument(tensor: tf.Tensor) -> bool:
    """Whether it depends on the values of a function's argument, and not on shapes alone."""
    waiting, seen = [tensor], set()
    while waiting:
        tensor = waiting.pop()
        if not tf.is_symbolic_tensor(tensor) or tensor.op in seen or tensor.op.type in _SHAPE_OPS:
            continue
        seen.add(tensor.op)
        if tensor.op.type == "Placeholder":
            captured = [
                outer for outer, inner in getattr(tensor.graph, "captures", ()) if inner is tensor
            ]
            if not captured:
                return True
            waiting += captured
        waiting += tensor.op.inputs
    return False


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "Under XLA, a number of segments that is the largest index + 1 makes the function compile "
        "again for every new index. Pass num_segments, as a number or from a shape such as "
        "tf.shape(nodes)[0]; give a layer num_segments or the input `like`; or pass a Segments "
        "that was built outside the function.",
        stacklevel=4,
    )
