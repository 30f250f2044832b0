"""A bilateral grid applied to a photograph."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from .base import Call, Library, Task, Tensors

NODES = (16, 16, 8)
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def photograph(batch: int, height: int, width: int, dtype: str = "float32") -> np.ndarray:
    """Tiled up to size, since enlarging would make it smoother than a real one."""
    import skimage.data

    tile = skimage.data.astronaut()
    tile = tile if dtype == "uint8" else tile.astype(np.float32) / 255
    counts = (batch, -(-height // tile.shape[0]), -(-width // tile.shape[1]), 1)
    return np.ascontiguousarray(np.tile(tile, counts)[:, :height, :width])


def near_identities(count: int) -> np.ndarray:
    identity = np.eye(3, 4, dtype=np.float32).ravel()
    return identity + noise((count, *NODES, 12), np.float32) / 10


def in_floats(formula: Callable[[tf.Tensor], tf.Tensor], image: tf.Tensor) -> tf.Tensor:
    """With the conversions that a uint8 image needs."""
    if image.dtype != tf.uint8:
        return formula(image)
    result = formula(tf.cast(image, tf.float32) / 255)
    return tf.cast(tf.round(tf.clip_by_value(result, 0, 1) * 255), tf.uint8)


def luma(image: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(image * LUMA, -1)


def interpolate(grid: tf.Tensor, units: Sequence[tf.Tensor], align: bool) -> tf.Tensor:
    """`grid`, [B, n, n, n, C], at three coordinates in [0, 1] that broadcast to [B, H, W]."""
    batch, *sizes, channels = grid.shape
    axes = []
    for unit, nodes in zip(units, sizes, strict=True):
        position = tf.clip_by_value(
            unit * (nodes - 1) if align else unit * nodes - 0.5, 0, nodes - 1
        )
        low = tf.cast(position, tf.int32)
        mix = position - tf.floor(position)
        axes.append([(low, 1 - mix), (tf.minimum(low + 1, nodes - 1), mix)])
    rows, item = tf.reshape(grid, [-1, channels]), tf.range(batch)[:, None, None]
    corners = []
    for (y, in_y), (x, in_x), (z, in_z) in itertools.product(*axes):
        node = ((item * sizes[0] + y) * sizes[1] + x) * sizes[2] + z
        corners.append((in_y * in_x * in_z)[..., None] * tf.gather(rows, node))
    return tf.add_n(corners)


def slice_apply(
    grid: tf.Tensor, guide: tf.Tensor, image: tf.Tensor, align: bool = False
) -> tf.Tensor:
    y, x = (
        tf.linspace(0.0, 1.0, size) if align else (tf.range(size, dtype=tf.float32) + 0.5) / size
        for size in image.shape[1:3]
    )
    matrices = interpolate(grid, (y[:, None], x, guide), align)
    colours = tf.pad(image, [[0, 0]] * 3 + [[0, 1]], constant_values=1)
    products = tf.reshape(matrices, [-1, 3, 4]) * tf.reshape(colours, [-1, 1, 4])
    return tf.reshape(tf.reduce_sum(products, -1), image.shape)


@dataclass(frozen=True)
class SliceApply(Task):
    pixels: tuple[int, int, int]
    backward: bool = False

    @property
    def sources(self) -> tuple[str, ...]:
        return ("grid", "guide", "image") * self.backward

    def data(self) -> Arrays:
        image = photograph(*self.pixels)
        arrays = {
            "grid": noise((self.pixels[0], *NODES, 12), np.float32),
            "guide": image @ LUMA,
            "image": image,
        }
        return arrays | ({"backprop": noise(image.shape, np.float32, 9)} if self.backward else {})

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.bilateral_slice_apply(t["grid"], t["guide"], t["image"])

    def composed(self, t: Tensors) -> tf.Tensor:
        return slice_apply(t["grid"], t["guide"], t["image"])

    def libraries(self) -> Iterator[Library]:
        yield Library("grid_sample", "torch", self._grid_sample)

    def _grid_sample(self, t: Tensors) -> Call:
        import torch

        y, x = ((torch.arange(n, device=t["grid"].device) + 0.5) / n for n in self.pixels[1:])

        def formula() -> Any:
            points = torch.stack(torch.broadcast_tensors(x, y[:, None], t["guide"]), -1) * 2 - 1
            matrices = torch.nn.functional.grid_sample(
                t["grid"].permute(0, 4, 3, 1, 2),
                points[:, None],
                padding_mode="border",
                align_corners=False,
            )
            matrices = matrices[:, :, 0].permute(0, 2, 3, 1).unflatten(-1, (3, 4))
            return (matrices[..., :3] * t["image"][..., None, :]).sum(-1) + matrices[..., 3]

        return self.in_torch(formula, t)
