"""The gradients. That of the transform is the same op, transposed."""

import tensorflow as tf

from .._convert import widen
from .._gradients import Named, attributes, gradient_of, needed
from .calls import ROTATION, default_block, dequantize, transform

tf.no_gradient("FastopsHadamardQuantize")


def _sum_for_signs(products: tf.Tensor, axis: int, signs: tf.Tensor) -> tf.Tensor:
    rank = tf.rank(products)
    return tf.cast(tf.reduce_sum(products, (tf.range(1, rank) + axis) % rank), signs.dtype)


@gradient_of("FastopsHadamard", "x signs?")
def _gradient(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    x, signs = inputs["x"], inputs["signs"]
    options = attributes(op, "scale", "normalize", "axis", "block_size", "base")
    transposed = op.get_attr("transpose")
    gradients = {"x": transform(grad, signs, transpose=not transposed, **options)}
    if signs is not None and needed(op, 1):
        signed, other = map(widen, (grad, x) if transposed else (x, grad))
        products = signed * transform(other, None, transpose=True, **options)
        gradients["signs"] = _sum_for_signs(products, options["axis"], signs)
    return gradients


@gradient_of("FastopsHadamardFakeQuantize", "x signs?")
def _straight_through(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    """Without the rounding, the two rotations leave signs² · x."""
    x, signs = inputs["x"], inputs["signs"]
    if signs is None:
        return {"x": grad}
    signed = widen(grad) * widen(signs)
    gradients = {"x": tf.cast(signed * widen(signs), x.dtype)}
    if needed(op, 1):
        gradients["signs"] = _sum_for_signs(2 * signed * widen(x), -1, signs)
    return gradients


@gradient_of("FastopsHadamardDequantize", "codes scales signs?")
def _dequantize_gradient(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    codes, scales, signs = inputs["codes"], inputs["scales"], inputs["signs"]
    format, block_size = attributes(op, "format", "block_size").values()
    grad, gradients = widen(grad), {}

    def decode(scales: tf.Tensor, block_size: int) -> tf.Tensor:
        return dequantize(
            codes, scales, None, format=format, block_size=block_size, dtype=tf.float32
        )

    if signs is not None and needed(op, 2):
        gradients["signs"] = _sum_for_signs(grad * decode(scales, block_size), -1, signs)
    if scales.dtype.is_floating and needed(op, 1):
        rotated = _rotate(grad, None if signs is None else widen(signs), block_size)
        products = rotated * decode(tf.ones_like(scales), 1)
        shape = tf.shape(scales)
        group_size = tf.shape(products)[-1:] // tf.maximum(shape[-1], 1)
        groups = tf.reshape(products, tf.concat([shape, group_size], 0))
        gradients["scales"] = tf.reduce_sum(groups, -1)
    return gradients


def _rotate(x: tf.Tensor, signs: tf.Tensor | None, block_size: int) -> tf.Tensor:
    if not block_size:
        if not x.shape.rank or x.shape[-1] is None:
            raise ValueError(
                "the gradient of hadamard_dequantize in the scales needs a last axis of known "
                "length, or a block_size"
            )
        block_size = default_block(x.shape[-1])
    return transform(x, signs, transpose=False, block_size=block_size, **ROTATION)
