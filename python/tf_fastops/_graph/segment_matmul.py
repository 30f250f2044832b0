"""A matrix for each segment. This op and the sum of outer products are each other's gradients."""

from typing import Any, ClassVar

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, Size, TensorLike, host_sizes, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._portable_parts import checked_keys, int32, sizes
from .._primitive import Known, Primitive
from .._scatter.segments import Segments, resolve


@as_written
def segment_matmul(
    x: TensorLike,
    kernels: TensorLike,
    index: TensorLike,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute `x[i] @ kernels[index[i]]` for each row, as for typed edges or a mixture of experts.

    On a GPU, float32 follows TensorFlow's switch for TensorFloat-32, as it is when this is traced.

    Args:
        x: [N, K].
        kernels: [S, K, F].
        index: [N] in any order, or a `Segments`, which spares the sort. A negative entry gives 0.
        validate, name: As for `scatter`.

    Returns:
        [N, F].

    Example:
        >>> kernels = [[[1.0], [1.0]], [[1.0], [-1.0]]]
        >>> fo.segment_matmul([[3.0, 2.0], [3.0, 2.0]], kernels, [1, 0]).numpy().tolist()
        [[1.0], [5.0]]
    """
    x, kernels, _ = _convert.data(FLOATS, x=x, kernels=kernels, nothing=None)
    if not kernels.shape.is_compatible_with([None] * 3):
        raise ValueError(f"kernels has shape {kernels.shape}; it must be [S, K, F]")
    if not isinstance(index, Segments):
        index = Segments.from_index(index, _count(kernels), validate=validate)
    indices = resolve("index", index, validate, lambda: _convert.length("x", x, 0)).values
    return SegmentMatmul.call(
        x,
        kernels,
        indices,
        _convert.tensor_of("index", index.order),
        _convert.tensor_of("index", index.offsets),
        tensor_float=tf.config.experimental.tensor_float_32_execution_enabled(),
        name=name,
    )


def _count(kernels: tf.Tensor) -> Size:
    return _convert.length("kernels", kernels, 0)


def _transposed(kernels: tf.Tensor) -> tf.Tensor:
    return tf.transpose(kernels, [0, 2, 1])


def _grouping(node: Node) -> Named:
    fields = {name: node.inputs[name] for name in ("indices", "order", "offsets")}
    return fields | node.attributes("tensor_float")


class SegmentMatmul(Primitive, op="FastopsSegmentMatmul"):
    known: ClassVar = {
        "segment_matmul": Known(
            lambda kernels: segment_matmul([[1, 2], [3, 4], [5, 6]], kernels, [1, 0, 1]),
            [[[1], [1]], [[1], [-1]]],
            [-1, 7, -1],
            [3, 4, 6, 8],
        )
    }

    @staticmethod
    def native(*tensors: tf.Tensor, **options: Any) -> tf.Tensor:
        return ops.fastops_segment_matmul(*tensors, **options)

    @staticmethod
    def portable(
        x: tf.Tensor, kernels: tf.Tensor, indices: tf.Tensor, *_: tf.Tensor, **__: Any
    ) -> tf.Tensor:
        count, inputs, outputs = map(int32, sizes(kernels))
        keys = checked_keys("index", indices, count, False)
        rows = tf.where(tf.expand_dims(keys < count, 1), widen(x), tf.zeros([], widen(x).dtype))
        matrices = tf.pad(widen(kernels), [[0, 1], [0, 0], [0, 0]])
        # Whichever stores less: every matrix times every row, or a matrix for each row.
        if isinstance(count, int) and isinstance(inputs, int) and count < inputs:
            length = int32(sizes(x)[0])
            beside = tf.reshape(tf.transpose(matrices, [1, 0, 2]), [inputs, (count + 1) * outputs])
            products = tf.reshape(tf.matmul(rows, beside), [length * (count + 1), outputs])
            result = tf.gather(products, tf.range(length) * (count + 1) + keys)
        else:
            result = tf.reduce_sum(tf.expand_dims(rows, 2) * tf.gather(matrices, keys), 1)
        return tf.cast(result, x.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        x, kernels, gradients = node.inputs["x"], node.inputs["kernels"], {}
        if node.needs("x"):
            gradients["x"] = SegmentMatmul.native(grad, _transposed(kernels), **_grouping(node))
        if node.needs("kernels"):
            gradients["kernels"] = SegmentOuter.native(x, grad, _count(kernels), **_grouping(node))
        return gradients


class SegmentOuter(Primitive, op="FastopsSegmentOuter"):
    """For each segment, the sum of the outer products of its rows of x and y."""

    @staticmethod
    def native(x: tf.Tensor, y: tf.Tensor, count: Size, **others: Any) -> tf.Tensor:
        return ops.fastops_segment_outer(x, y, num_segments=host_sizes(count)[0], **others)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        return {
            "x": SegmentMatmul.native(node.inputs["y"], _transposed(grad), **_grouping(node)),
            "y": SegmentMatmul.native(node.inputs["x"], grad, **_grouping(node)),
        }
