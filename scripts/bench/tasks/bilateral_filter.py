"""The bilateral filter of a photograph."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Call, Composition, Library, Task, Tensors
from .photographs import LUMA, photograph


@dataclass(frozen=True)
class BilateralFilter(Task):
    """OpenCV measures colour by the sum of the channels' steps, three times ours on grey, and by
    default stops at 1.5 sigmas. So its result is only similar."""

    pixels: tuple[int, int, int]
    sigma_space: float
    by_luma: bool = False
    backward: bool = False
    gpu: bool = False
    sigma_range: float = 0.1
    tolerance = 0.05

    @property
    def sources(self) -> tuple[str, ...]:
        return ("image", "guide")[: 1 + self.by_luma] * self.backward

    def data(self) -> Arrays:
        arrays = {"image": photograph(*self.pixels, "float32" if self.backward else "uint8")}
        arrays |= {"guide": photograph(*self.pixels) @ LUMA} if self.by_luma else {}
        return arrays | (
            {"backprop": noise((*self.pixels, 3), np.float32)} if self.backward else {}
        )

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.bilateral_filter(t["image"], self.sigma_space, self.sigma_range, t.get("guide"))

    def composed(self, t: Tensors) -> tf.Tensor:
        with fo.portable():
            return self.ours(t)

    def compositions(self) -> Iterator[Composition]:
        if self.gpu and not self.backward:
            yield Composition("TF + XLA", self.composed, xla=True)

    def libraries(self) -> Iterator[Library]:
        """OpenCV's default window is the faster, and is too small to count below sigma 3."""
        if not self.gpu:
            window = 0 if self.sigma_space >= 3 else round(6 * self.sigma_space + 1)
            yield Library("OpenCV", "cv2", functools.partial(self._opencv, window), "numpy")

    def _opencv(self, window: int, t: Tensors) -> Call:
        import cv2

        sigmas = (3 * 255 * self.sigma_range, self.sigma_space)
        return lambda: [cv2.bilateralFilter(t["image"][0], window, *sigmas)[None]]
