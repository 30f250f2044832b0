"""Rotated quantisation in NumPy and ml_dtypes, straight from the formats' definitions."""

import math

import ml_dtypes
import numpy as np

from hadamard import reference as hadamard

FORMATS = ["int8", "int4", "mxfp4"]
E2M1, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu


def _block(length, block_size):
    return block_size or math.gcd(length, 32768)


def _pack(nibbles):
    return (nibbles[..., ::2] & 15) | (nibbles[..., 1::2] << 4)


def _integers(groups, largest, top):
    scales = np.where(np.isfinite(largest), largest / np.float32(top), np.float32("nan"))
    scales[scales < np.finfo(np.float32).tiny] = 0
    return np.where(scales > 0, np.rint(groups / scales), 0).astype(np.int8), scales


def _mxfp4(groups, largest):
    exponents = np.clip(np.floor(np.log2(largest.astype(np.float64))) - 2, -127, 127)
    finite = np.isfinite(largest)
    codes = np.where(finite, np.clip(groups / 2**exponents, -6, 6), 0).astype(E2M1)
    return codes.view(np.uint8), np.where(finite, exponents + 127, 255).astype(np.uint8)


def quantize(x, format, block_size=None, group_size=None, signs=None):
    """The kernels give these very bytes if float32 holds every partial sum."""
    *leading, length = x.shape
    block = _block(length, block_size)
    group = group_size or (math.gcd(length, 32) if format == "mxfp4" else block)
    signs = 1.0 if signs is None else np.asarray(signs, np.float64)
    with np.errstate(all="ignore"):
        y = np.asarray(x, np.float64) * signs
        y = hadamard.transform(y, block_size=block) + 0 if block > 1 else y  # only that keeps -0
        groups = (y.astype(np.float32) * np.float32(block**-0.5)).reshape(*leading, -1, group)
        largest = np.abs(groups).max(-1, keepdims=True)
        if format == "mxfp4":
            codes, scales = _mxfp4(groups, largest)
        else:
            codes, scales = _integers(groups, largest, 127 if format == "int8" else 7)
    codes = codes.reshape(x.shape)
    return codes if format == "int8" else _pack(codes.view(np.uint8)), scales[..., 0]


def decode(codes, scales, format):
    """The rotated values, in float64."""
    if format != "int8":
        nibbles = np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], -1)
        codes = nibbles.view(E2M1 if format == "mxfp4" else ml_dtypes.int4)
    steps = (scales.view(E8M0) if format == "mxfp4" else scales).astype(np.float64)
    return codes.astype(np.float64) * np.repeat(steps, codes.shape[-1] // steps.shape[-1], -1)


def dequantized(codes, scales, format, block_size=None, signs=None):
    """As the arguments of `assert_within` after the first."""
    y = decode(np.asarray(codes), np.asarray(scales), format)
    block = _block(y.shape[-1], block_size)
    return hadamard.expected(y, signs, normalize=True, transpose=True, block_size=block)


def any_bytes(format, units, length, group):
    """Codes of every value, and scales of either sign."""
    rng = np.random.default_rng(length)
    codes = rng.integers(0, 256, (units, length if format == "int8" else length // 2), np.uint8)
    if format == "mxfp4":
        return codes, rng.integers(120, 125, (units, length // group), np.uint8)
    scales = rng.normal(size=(units, length // group)).astype(np.float32) / 64
    return codes.view(np.int8) if format == "int8" else codes, scales


def product(x, codes, scales, format, block_size=None, signs=None):
    """The product, and the size that each of its values has if its terms are unrelated."""
    x = np.asarray(x).astype(np.float64) * (1 if signs is None else np.asarray(signs))
    weights, block = decode(codes, scales, format), _block(x.shape[-1], block_size)
    rotated = hadamard.transform(x, block_size=block) / block**0.5
    norms = np.linalg.norm(x, axis=-1, keepdims=True) * np.linalg.norm(weights, axis=-1)
    return rotated @ weights.T, norms / x.shape[-1] ** 0.5


def assert_product(actual, expected, sizes):
    """The result is rounded once. Tensor cores also take a rotated bfloat16 x in that type."""
    actual = np.asarray(actual)
    rounding, noise = {"bfloat16": (2**-8, 2**-6), "float16": (2**-11, 1e-4)}.get(
        actual.dtype.name, (2**-24, 1e-5)
    )
    actual = actual.astype(np.float64)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    excess = np.abs(actual - expected) - (rounding * np.abs(expected) + noise * sizes + 2**-25)
    assert np.all(excess[~np.isnan(expected)] <= 0), np.nanmax(excess)
