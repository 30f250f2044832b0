"""A bilateral grid applied to a photograph."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo

from ..cases import noise
from ..harness import Arrays
from .base import Call, Library, Task, Tensors

NODES = (16, 16, 8)


def photograph(batch: int, height: int, width: int) -> np.ndarray:
    """Tiled up to size, since enlarging would make it smoother than a real one."""
    import skimage.data

    tile = skimage.data.astronaut().astype(np.float32) / 255
    counts = (batch, -(-height // tile.shape[0]), -(-width // tile.shape[1]), 1)
    return np.ascontiguousarray(np.tile(tile, counts)[:, :height, :width])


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
            "guide": image @ np.array([0.299, 0.587, 0.114], np.float32),
            "image": image,
        }
        return arrays | ({"backprop": noise(image.shape, np.float32, 9)} if self.backward else {})

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.bilateral_slice_apply(t["grid"], t["guide"], t["image"])

    def composed(self, t: Tensors) -> tf.Tensor:
        batch, height, width = self.pixels
        units = (
            (tf.range(height, dtype=tf.float32)[:, None] + 0.5) / height,
            (tf.range(width, dtype=tf.float32) + 0.5) / width,
            t["guide"],
        )
        axes = []
        for unit, nodes in zip(units, NODES, strict=True):
            position = tf.clip_by_value(unit * nodes - 0.5, 0, nodes - 1)
            low = tf.cast(position, tf.int32)
            mix = position - tf.floor(position)
            axes.append([(low, 1 - mix), (tf.minimum(low + 1, nodes - 1), mix)])
        rows, item = tf.reshape(t["grid"], [-1, 12]), tf.range(batch)[:, None, None]
        corners = []
        for (y, in_y), (x, in_x), (z, in_z) in itertools.product(*axes):
            node = ((item * NODES[0] + y) * NODES[1] + x) * NODES[2] + z
            corners.append((in_y * in_x * in_z)[..., None] * tf.gather(rows, node))
        colours = tf.pad(t["image"], [[0, 0]] * 3 + [[0, 1]], constant_values=1)
        products = tf.reshape(tf.add_n(corners), [-1, 3, 4]) * tf.reshape(colours, [-1, 1, 4])
        return tf.reshape(tf.reduce_sum(products, -1), [*self.pixels, 3])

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
