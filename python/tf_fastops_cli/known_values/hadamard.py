import tensorflow as tf

import tf_fastops as fo

from .known import Known


def _round_trip(x: tf.Tensor) -> tf.Tensor:
    """[1, 2, 3, 8] rotates to [7, -3, -4, 2], whose scale is 1: x[0] stands in for that."""
    return fo.hadamard_dequantize((fo.hadamard_quantize(x, "int4").codes, x[:1]), "int4")


KNOWN = {
    "hadamard_transform": Known(fo.hadamard_transform, [1, 2, 3, 4], [10, -2, -4, 0], [4, 0, 0, 0]),
    "hadamard_quantize and hadamard_dequantize": Known(
        _round_trip, [1, 2, 3, 8], [1, 2, 3, 8], [14, 0, 0, 0]
    ),
    # It rotates to [7, -3, -4, 2], and 7 saturates at 6.
    "hadamard_fake_quantize": Known(
        lambda x: fo.hadamard_fake_quantize(x, "mxfp4"),
        [1, 2, 3, 8],
        [0.5, 1.5, 2.5, 7.5],
        [1, 1, 1, 1],
    ),
}
