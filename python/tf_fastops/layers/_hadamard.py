"""Layers made of Hadamard transforms."""

import math
import random
from typing import Any

import numpy as np
import tensorflow as tf

from .. import _convert
from .._convert import TensorLike
from .._hadamard import hadamard_transform, random_signs
from .._scatter.gather import gather
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._settings import refuse_keras_2


def _known_length(shape: Shape, axis: int) -> int:
    length = shape[axis] if -len(shape) <= axis < len(shape) else None
    if length is None:
        raise ValueError(f"the input has shape {shape}; axis {axis} must have a known length")
    return length


@register
class Hadamard(Layer):
    """`fo.hadamard_transform`, orthonormal by default.

    With `signs_seed`, it holds `fo.random_signs(length, signs_seed)` as the weight `signs`, which
    is not trained. A layer that differs only in `transpose` is its inverse.

    Example:
        >>> fo.layers.Hadamard()(tf.ones([1, 4])).numpy().tolist()
        [[2.0, 0.0, 0.0, 0.0]]
    """

    _arguments = ("normalize", "axis", "transpose", "block_size", "base", "signs_seed")

    def __init__(
        self,
        normalize: bool = True,
        axis: int = -1,
        transpose: bool = False,
        block_size: int | None = None,
        base: TensorLike = None,
        signs_seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.normalize = bool(normalize)
        self.axis = _convert.integer("axis", axis)
        self.transpose = bool(transpose)
        self.block_size = None if block_size is None else at_least(1, "block_size", block_size)
        self.base = None if base is None else np.array(base)
        self.signs_seed = None if signs_seed is None else _convert.integer("signs_seed", signs_seed)
        self.signs = None

    def build(self, input_shape: Shape) -> None:
        if self.signs_seed is not None:
            length = _known_length(input_shape, self.axis)
            _convert.check_memory("the length of the input's axis", length, 12 * length)
            signs = random_signs(length, self.signs_seed)
            self.signs = self._add_array("signs", signs, trainable=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return hadamard_transform(
            x,
            normalize=self.normalize,
            axis=self.axis,
            transpose=self.transpose,
            block_size=self.block_size,
            signs=self.signs,
            base=self.base,
        )

    def compute_mask(self, x: Any, mask: Any = None) -> Any:
        if not _masks.reaches(mask, x, self.axis):
            return mask
        _masks.warn_of_unused(self, "an axis that it transforms", mask)
        return None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class Fastfood(Layer):
    """A dense layer without a bias, in O(n log n) time and O(n) weights: `S·H·G·Π·H·B x`.

    The last axis is padded with zeros to n, a power of two, and as many independent blocks of n
    are stacked as give `units` outputs. H is orthonormal. The diagonals S (`scales`), G (`gains`)
    and B (`signs`) are trained, and Π (`permutation`) is not. At first the entries of the matrix
    have variance 1 / the number of inputs.

    Args:
        units: The length of the output's last axis.
        seed: For the first values of G, Π and B.

    Example:
        >>> fo.layers.Fastfood(100)(tf.ones([2, 30])).shape
        TensorShape([2, 100])
    """

    _arguments = ("units", "seed")
    _BUILD_BYTES = 48  # for each unit: the weights, and the arrays that they are drawn in

    def __init__(self, units: int, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = at_least(1, "units", units)
        _convert.check_memory("units", self.units, self._BUILD_BYTES * self.units)
        self.seed = None if seed is None else at_least(0, "seed", seed)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self._features = at_least(1, "the input's last size", _known_length(input_shape, -1))
        self._size = size = 1 << (self._features - 1).bit_length()
        self._blocks = -(-self.units // size)
        _convert.check_memory("the input's last size", self._features, self._BUILD_BYTES * size)
        # Python's generator is one that keras.utils.set_random_seed sets.
        rng = np.random.default_rng(random.getrandbits(64) if self.seed is None else self.seed)
        positions = np.arange(self._blocks * size)
        shuffled = rng.permuted(positions.reshape(-1, size), axis=1).ravel()
        self.signs = self._add_array("signs", rng.choice([-1.0, 1.0], positions.size))
        self.permutation = self._add_array("permutation", shuffled, trainable=False)
        self.gains = self._add_array("gains", rng.standard_normal(positions.size))
        scale = math.sqrt(size / self._features)
        self.scales = self._add_array("scales", np.full(self.units, scale))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = _convert.tensor_of("the input", x)
        refuse_keras_2(self)
        if x.shape[-1] != self._features:
            raise ValueError(f"the input has shape {x.shape}; it must end in {self._features}")
        if self._size > self._features:
            x = tf.pad(x, [[0, 0]] * (x.shape.rank - 1) + [[0, self._size - self._features]])
        x = tf.concat([x] * self._blocks, -1)
        x = hadamard_transform(x, normalize=True, block_size=self._size, signs=self.signs)
        x = gather(x, self.permutation, validate=False)
        x = hadamard_transform(x, normalize=True, block_size=self._size, signs=self.gains)
        return x[..., : self.units] * tf.convert_to_tensor(self.scales)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)
