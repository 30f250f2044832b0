"""The rotation of the ops that quantise, for their gradients and portable forms."""

import math

import tensorflow as tf

from .._convert import widen
from .._internals import last_size
from .hadamard_transform import HadamardTransform


def default_block(length: int) -> int:
    """What a `block_size` of 0 means to those ops."""
    return math.gcd(length, 32768)


def known_length(x: tf.Tensor, instead: str) -> int:
    if (length := last_size(x)) is None:
        raise ValueError(
            f"in a gradient or inside fo.portable(), the last axis of {x.shape} needs a known "
            f"length, or a {instead}"
        )
    return length


def rotate(x: tf.Tensor, signs: tf.Tensor | None, block_size: int, back: bool = False) -> tf.Tensor:
    """In at least 32 bits. As in the kernels, a power of two first keeps the sums in range."""
    block_size = block_size or default_block(known_length(x, "block_size"))
    growth = 2.0 ** (((block_size - 1).bit_length() + 1) // 2)
    return HadamardTransform.call(
        widen(x) * (1 / growth),
        None if signs is None else widen(signs),
        scale=repr(growth),
        transpose=back,
        block_size=block_size,
    )
