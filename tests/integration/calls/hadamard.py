import tensorflow as tf

import tf_fastops as fo
from integration.calls.call import Call, uniform_draws

_uniform = uniform_draws()
_SIGNS = fo.random_signs(4, 0)


def _round_trip(x):
    """The scales are part of x, so that there is a gradient."""
    codes, scales = fo.hadamard_quantize(x, "int4", block_size=2, group_size=2, signs=_SIGNS)
    scales = tf.cast(x[:, :2], tf.float32) * tf.cast(scales, tf.float32)
    return fo.hadamard_dequantize((codes, scales), "int4", block_size=1, dtype=x.dtype)


CALLS = {
    "hadamard": Call(
        lambda x, signs: fo.hadamard_transform(x, 0.5, normalize=True, signs=signs, block_size=24),
        _uniform((2, 24), (24,)),
    ),
    "hadamard_transposed": Call(
        lambda x, signs: fo.hadamard_transform(
            x, axis=0, transpose=True, signs=signs, block_size=12
        ),
        _uniform((24, 2), (24,)),
    ),
    # Blocks of two, which every form sums in one order: a last bit could change a code.
    "hadamard_quantize": Call(_round_trip, _uniform((3, 4)), smooth=False),
    "hadamard_fake_quantize": Call(
        lambda x: fo.hadamard_fake_quantize(x, "mxfp4", block_size=2, group_size=4, signs=_SIGNS),
        _uniform((3, 4)),
        smooth=False,
    ),
}
