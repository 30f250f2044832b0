"""A softmax within each segment."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike, host_size, widen
from .._internals import as_written, is_deterministic
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive
from . import derivatives
from .along import call_sharing, over_batch
from .counts import segment_count
from .index import Index, index_of
from .portable import reductions
from .portable.layout import Layout
from .segments import resolve

_times = tf.math.multiply_no_nan  # 0 wherever its second factor is, whatever the first


def _segments_of(node: Node) -> tuple[Index, Size]:
    return index_of(node), _convert.size("num_segments", node.inputs["num_segments"])


class ScatterSoftmax(Primitive, op="FastopsScatterSoftmaxV2"):
    """With `allows_no_share`, a segment that is all -inf gives 0."""

    known: ClassVar = {
        "scatter_softmax": Known(
            lambda src: scatter_softmax(src, [0, 1, 0]), [3, 7, 3], [0.5, 1, 0.5], [0, 0, 0]
        )
    }

    @staticmethod
    def native(
        src: tf.Tensor,
        index: Index,
        count: Size,
        axis: int = 0,
        log: bool = False,
        allows_no_share: bool = False,
        name: str | None = None,
    ) -> tf.Tensor:
        def call(index: Index, receipts: int) -> Any:
            return ops.fastops_scatter_softmax_v2(
                *(src, index.values, host_size(count), *index.known()),
                *(axis, index.validate, receipts, log, allows_no_share, name),
            )

        return call_sharing(call, index, lambda: count, src, axis, is_deterministic())[0]

    @staticmethod
    def portable(
        src: tf.Tensor, index: Index, count: Size, axis: int = 0, **options: bool
    ) -> tf.Tensor:
        layout = Layout.by(index, src, axis, count)
        result = reductions.softmax(layout, layout.elements(src), **options)
        return layout.restore(result, layout.length, src.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        operands = node.outputs[0], grad, *_segments_of(node)
        return {"src": ScatterSoftmaxGrad.native(*operands, **node.attributes("axis", "log"))}

    @staticmethod
    def vectorized(node: Node, stacked: set[str]) -> Any:
        src, count = node.inputs["src"], node.inputs["num_segments"]
        options = node.attributes("log", "allows_no_share")

        def call(index: Index, axis: int) -> tf.Tensor:
            return ScatterSoftmax.native(src, index, count, axis, **options)

        return over_batch(node, stacked, {"src"}, call)


class ScatterSoftmaxGrad(Primitive, op="FastopsScatterSoftmaxGrad"):
    """A segment whose softmax is NaN gets 0 if the loss does not use it, and so does padding."""

    @staticmethod
    def native(
        softmax: tf.Tensor, backprop: tf.Tensor, index: Index, count: Size, axis: int, log: bool
    ) -> tf.Tensor:
        def call(index: Index, receipts: int) -> Any:
            return ops.fastops_scatter_softmax_grad(
                *(softmax, backprop, index.values, host_size(count), *index.known()),
                *(axis, index.validate, receipts, log),
            )

        return call_sharing(call, index, lambda: count, backprop, axis, is_deterministic())[0]

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor, *_: Any) -> Named:
        along = derivatives.Along(*_segments_of(node), node.attribute("axis"))
        y, g, outer = map(widen, (node.inputs["softmax"], node.inputs["backprop"], grad))

        def totals(terms: tf.Tensor) -> tf.Tensor:
            return along.gather(along.reduce(terms))

        if node.attribute("log"):  # of g - e^y sum(g), at the members
            sums = along.reduce(g)
            outer = tf.where(along.is_member(sums), outer, 0)
            shares = _times(tf.exp(y), outer)
            of_y, of_g = -_times(shares, along.gather(sums)), outer - totals(shares)
        else:  # of y (g - sum(y g))
            of_y = _times(g - totals(_times(y, g)), outer) - _times(totals(_times(y, outer)), g)
            of_g = ScatterSoftmaxGrad.native(y, outer, *along, log=False)
        return {"softmax": tf.cast(of_y, grad.dtype), "backprop": tf.cast(of_g, grad.dtype)}


def _normalize(
    src: TensorLike, index: TensorLike, axis: int, count: TensorLike, validate: bool, **options: Any
) -> tf.Tensor:
    (src,) = _convert.data(FLOATS, src=src)
    axis = _convert.attribute("axis", axis)
    index = resolve("index", index, validate, lambda: _convert.length("src", src, axis))
    return ScatterSoftmax.call(src, index, segment_count(index, count), axis=axis, **options)


@as_written
def scatter_softmax(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute a softmax within each segment, shaped as `src`. Padding gives 0. See `scatter`.

    Example:
        >>> fo.scatter_softmax([3.0, 7.0, 3.0], [0, 1, 0]).numpy().tolist()
        [0.5, 1.0, 0.5]
    """
    return _normalize(src, index, axis, num_segments, validate, name=name)


@as_written
def scatter_log_softmax(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute the logarithm of `scatter_softmax` without underflow. Padding gives -inf.

    Example:
        >>> fo.scatter_log_softmax([0.0, -200.0], [0, 0]).numpy().tolist()
        [0.0, -200.0]
    """
    return _normalize(src, index, axis, num_segments, validate, log=True, name=name)
