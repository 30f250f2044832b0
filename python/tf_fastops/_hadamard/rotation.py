"""The rotation of the ops that quantise, for their gradients and portable forms."""

import math

import tensorflow as tf

from .._convert import widen
from .hadamard_transform import HadamardTransform


def default_block(length: int) -> int:
    """What a `block_size` of 0 means to those ops."""
    return math.gcd(length, 32768)


def known_length(x: tf.Tensor, instead: str) -> int:
    length: int | None = x.shape[-1] if x.shape.rank else None
    if length is None:
        raise ValueError(
            f"in a gradient or inside fo.portable(), the last axis of {x.shape} needs a known "
            f"length, or a {instead}"
        )
    return length


def rotate(x: tf.Tensor, signs: tf.Tensor | None, block_size: int, back: bool = False) -> tf.Tensor:
    """In at least 32 bits."""
    return HadamardTransform.call(
        widen(x),
        None if signs is None else widen(signs),
        transpose=back,
        block_size=block_size or default_block(known_length(x, "block_size")),
    )
