"""This family's catalogue. See `catalogue`."""

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from case import Case, uniform_draws
from hadamard import reference
from hadamard import reference_quantization as quantization
from raw_call import RawCall, floats

_uniform = uniform_draws()
_SIGNS = fo.random_signs(4, 0)
# Blocks of two, which every form sums in one order: a last bit could change a code.
_ROTATION = {"block_size": 2, "signs": _SIGNS}


def _transform(shape, **options):
    return Case(
        lambda x, signs: fo.hadamard_transform(x, signs=signs, **options),
        lambda x, signs: reference.expected(x, signs, **options)[0],
        _uniform(shape, (24,)),
    )


def _round_trip(x):
    """The scales are part of x, so that there is a gradient."""
    codes, scales = fo.hadamard_quantize(x, "int4", group_size=2, **_ROTATION)
    scales = tf.cast(x[:, :2], tf.float32) * tf.cast(scales, tf.float32)
    return fo.hadamard_dequantize((codes, scales), "int4", block_size=1, signs=None, dtype=x.dtype)


def _expected_round_trip(x):
    codes, scales = quantization.quantize(x, "int4", group_size=2, **_ROTATION)
    return quantization.decode(codes, x[:, :2] * scales, "int4")


def _expected_fake(x):
    quantized = quantization.quantize(x, "mxfp4", group_size=4, **_ROTATION)
    return quantization.dequantized(*quantized, "mxfp4", **_ROTATION)[0]


_CODES, _SCALES = quantization.any_bytes("int4", 5, 40, 8)
_PACKING = {"format": "int4", "block_size": 8, "signs": fo.random_signs(40, 0)}


def _product(x):
    """The scales depend on x, or XLA would decode the gradient's weights as it compiles."""
    scales = _SCALES + 0 * tf.cast(tf.stop_gradient(tf.reduce_sum(x)), tf.float32)
    return fo.quantized_matmul(x, fo.Quantized(_CODES, scales, **_PACKING))


CASES = {
    "hadamard_transform": _transform((2, 24), scale=0.5, normalize=True, block_size=24),
    "hadamard_transform_transposed": _transform((24, 2), axis=0, transpose=True, block_size=12),
    "hadamard_quantize": Case(
        _round_trip, _expected_round_trip, _uniform((3, 4)), smooth=False, tolerance=1e-6
    ),
    "hadamard_fake_quantize": Case(
        lambda x: fo.hadamard_fake_quantize(x, "mxfp4", group_size=4, **_ROTATION),
        _expected_fake,
        _uniform((3, 4)),
        smooth=False,
        tolerance=1e-6,
    ),
    "quantized_matmul": Case(
        _product,
        lambda x: quantization.product(x, _CODES, _SCALES, **_PACKING)[0],
        _uniform((3, 40)),
        smooth=False,
        tolerance=1e-6,
        sums_in_float32=True,
    ),
}

_INT8 = {"codes": np.arange(72, dtype=np.int8).reshape(3, 24)}
RAW_CALLS = [RawCall("FastopsHadamardDequantize", _INT8 | floats(scales=(3, 4), signs=(24,)), {})]
FREE_AXES = {
    "FastopsHadamard": "x:0 x:1",
    "FastopsHadamardDequantize": "codes:1",
    "FastopsHadamardFakeQuantize": "x:0",
    "FastopsHadamardQuantize": "x:0",
    "FastopsQuantizedMatmul": "x:0",
}
