"""The gradient of the Hadamard transform: the same op, transposed."""

import tensorflow as tf

from .._convert import widen
from .._gradients import Named, attributes, gradient_of, needed
from .calls import transform


@gradient_of("FastopsHadamard", "x signs?")
def _gradient(op: tf.Operation, inputs: Named, grad: tf.Tensor) -> Named:
    x, signs = inputs["x"], inputs["signs"]
    options = attributes(op, "scale", "normalize", "axis", "block_size", "base")
    transposed = op.get_attr("transpose")
    gradients = {"x": transform(grad, signs, transpose=not transposed, **options)}
    if signs is not None and needed(op, 1):
        signed, other = map(widen, (grad, x) if transposed else (x, grad))
        products = signed * transform(other, None, transpose=True, **options)
        rank = tf.rank(x)
        others = (tf.range(1, rank) + options["axis"]) % rank
        gradients["signs"] = tf.cast(tf.reduce_sum(products, others), signs.dtype)
    return gradients
