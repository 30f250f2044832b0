"""Gives each element the value of its segment."""

import contextlib
from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, INTEGERS, TensorLike, length, optional
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import sizes
from .._primitive import Known, Primitive
from . import fusing, scatter
from .along import call_sharing, over_batch
from .index import Index, index_of
from .portable.layout import Layout
from .segments import resolve

_NUMBERS = FLOATS + INTEGERS


class Gather(Primitive, op="FastopsGatherV2"):
    """With what a scatter has kept, `winners` or `counts`, it is that scatter's gradient."""

    known: ClassVar = {
        "gather": Known(lambda values: gather(values, [1, 0, 1]), [3, 7], [7, 3, 7], [1, 2])
    }

    @staticmethod
    def native(
        values: tf.Tensor,
        index: Index,
        winners: tf.Tensor | None = None,
        counts: tf.Tensor | None = None,
        axis: int = 0,
        name: str | None = None,
    ) -> tf.Tensor:
        if winners is None and counts is None and axis == 0 and fusing.suits_xla(values, index):
            with tf.name_scope(name or "gather"):
                return fusing.look_up(values, fusing.entries_of(index, values.shape[0], "index"))

        def call(index: Index, receipts: int) -> Any:
            return ops.fastops_gather_v2(
                *(values, optional(winners), optional(counts), index.values, *index.known()),
                *(axis, index.validate, receipts, name),
            )

        return call_sharing(
            call, index, lambda: length("values", values, axis), values, axis, False
        )[0]

    @staticmethod
    def portable(values: tf.Tensor, index: Index, axis: int = 0) -> tf.Tensor:
        layout = Layout.by(index, values, axis, sizes(values)[axis])
        elements = layout.spread(layout.matrix(values, layout.count))
        return layout.restore(elements, layout.length, values.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        values, winners, counts = (node.inputs[name] for name in ("values", "winners", "counts"))
        index, axis = index_of(node), node.attribute("axis")
        if winners is not None:
            has_won = Gather.native(tf.ones_like(values), index, winners, axis=axis) > 0
            grad = tf.where(has_won, grad, 0)
        options = {"reduce": "sum" if counts is None else "mean", "axis": axis}
        count = length("values", values, axis)
        return {"values": scatter.Scatter.native(grad, None, index, count, **options)}

    @staticmethod
    def vectorized(node: Node, stacked: set[str]) -> Any:
        if {"winners", "counts"} & set(node.present):
            return None
        values = node.inputs["values"]
        return over_batch(
            node, stacked, {"values"}, lambda index, axis: Gather.native(values, index, axis=axis)
        )


@as_written
def gather(
    values: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Give each element the value of its segment: the adjoint of `scatter_sum`.

    `index` and `validate` are as for `scatter`. The result has the shape that its `src` would have,
    with 0 for padding.

    Example:
        >>> fo.gather([3.0, 7.0], [1, -1, 0]).numpy().tolist()
        [7.0, 0.0, 3.0]
    """
    read_in_place(values)
    (values,) = _convert.data(_NUMBERS, values=values)
    index = resolve("index", index, validate)
    return Gather.call(values, index, axis=_convert.attribute("axis", axis), name=name)


def read_in_place(values: TensorLike) -> None:
    """Once `tf.gather` has read a variable, every plain read copies it whole. This ends that."""
    if isinstance(values, tf.Tensor) or not hasattr(type(values), "handle"):
        return
    # Outside any graph, since XLA lacks the op. A distributed variable may refuse its handle there.
    with tf.init_scope(), contextlib.suppress(ValueError):
        if tf.executing_eagerly() and not tf.is_symbolic_tensor(values.handle):
            tf.raw_ops.DisableCopyOnRead(resource=values.handle)
