"""Whole edits of a photograph, from an image to an image."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays
from tf_fastops._bilateral.apply_hdrnet import apply_hdrnet, curves

from ..cases import noise
from .base import Call, Composition, Formula, Library, Task, Tensors
from .photographs import in_floats, interpolate, luma, near_identities, photograph, slice_apply


def _around_our_slice(formula: Formula) -> Iterator[Composition]:
    yield Composition("slice-apply + TF ops", formula, xla=False)
    yield Composition("slice-apply + XLA", formula, xla=True)


@dataclass(frozen=True)
class ApplyBilateralGrid(Task):
    pixels: tuple[int, int, int]
    dtype: str = "uint8"
    backward: bool = False
    around_our_slice: bool = False  # the peers are `bilateral_slice_apply` with conversions

    @property
    def sources(self) -> tuple[str, ...]:
        return ("grid", "image") * self.backward

    def data(self) -> Arrays:
        image = photograph(*self.pixels, self.dtype)
        arrays = {"grid": near_identities(self.pixels[0]), "image": image}
        return arrays | ({"backprop": noise(image.shape, np.float32, 9)} if self.backward else {})

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.apply_bilateral_grid(t["grid"], t["image"])

    def composed(self, t: Tensors) -> tf.Tensor:
        apply = fo.bilateral_slice_apply if self.around_our_slice else slice_apply
        return in_floats(lambda x: apply(t["grid"], luma(x), x), t["image"])

    def compositions(self) -> Iterator[Composition]:
        return _around_our_slice(self.composed) if self.around_our_slice else super().compositions()


@dataclass(frozen=True)
class ViewOfScene(Task):
    """The loss of one view through `BilateralGrid`, with the total variation of all views."""

    pixels: tuple[int, int, int]
    views: int

    @property
    def sources(self) -> tuple[str, ...]:
        return ("grids", "image")

    @functools.cached_property
    def _layer(self) -> fo.layers.BilateralGrid:
        layer = fo.layers.BilateralGrid(self.views, tv_weight=10)
        layer.build(None)
        return layer

    def data(self) -> Arrays:
        image = photograph(*self.pixels)
        return {
            "grids": near_identities(self.views),
            "image": image,
            "view": np.arange(self.pixels[0]),
            "target": image**2,
        }

    def prepare(self, t: Tensors) -> Tensors:
        assert self._layer.built  # outside the trace
        return t

    def ours(self, t: Tensors) -> tf.Tensor:
        output, _, losses = self._layer.stateless_call(
            [t["grids"]], [], [t["image"], t["view"]], return_losses=True
        )
        return tf.reduce_mean(tf.square(output - t["target"])) + losses[0]

    def composed(self, t: Tensors) -> tf.Tensor:
        grids, image = t["grids"], t["image"]
        output = slice_apply(tf.gather(grids, t["view"]), luma(image), image, align=True)
        leads = [(slice(None),) * axis for axis in (1, 2, 3)]
        steps = [grids[(*lead, slice(1, None))] - grids[(*lead, slice(-1))] for lead in leads]
        variation = sum(tf.reduce_mean(tf.square(step)) for step in steps)
        return tf.reduce_mean(tf.square(output - t["target"])) + 10 * variation


@dataclass(frozen=True)
class ApplyHdrnet(Task):
    """The guide and the slice of a uint8 image, without the network that gives the grid."""

    pixels: tuple[int, int, int]
    guide: str

    def data(self) -> Arrays:
        units = 3 if self.guide == "curves" else 16
        return {
            "grid": near_identities(self.pixels[0]),
            "image": photograph(*self.pixels, "uint8"),
            "kernel": np.eye(3, units, dtype=np.float32) + noise((3, units), np.float32) / 10,
            "bias": noise((units,), np.float32, 1) / 10,
            "output_kernel": np.full((units, 1), 1 / 3, np.float32),
            "output_bias": np.zeros(1, np.float32),
            "knots": np.linspace([0] * 3, [1] * 3, 17, axis=1, dtype=np.float32) ** 0.8,
        }

    def ours(self, t: Tensors) -> tf.Tensor:
        return apply_hdrnet(**t if self.guide == "curves" else t | {"knots": None})

    def composed(self, t: Tensors) -> tf.Tensor:
        """Sums of products, which XLA fuses; it would not fuse a dense layer."""

        def formula(x: tf.Tensor) -> tf.Tensor:
            mixed = sum(x[..., c : c + 1] * t["kernel"][c] for c in range(3)) + t["bias"]
            curved = self.guide == "curves"
            responses = curves(mixed, t["knots"]) if curved else tf.nn.relu(mixed)
            total = tf.reduce_sum(responses * t["output_kernel"][:, 0], -1) + t["output_bias"]
            return fo.bilateral_slice_apply(t["grid"], total if curved else tf.sigmoid(total), x)

        return in_floats(formula, t["image"])

    def compositions(self) -> Iterator[Composition]:
        return _around_our_slice(self.composed)


@dataclass(frozen=True)
class ApplyLut(Task):
    pixels: tuple[int, int, int]
    dtype: str

    def data(self) -> Arrays:
        identity = np.moveaxis(np.indices([33] * 3, np.float32), 0, -1) / 32
        table = np.ascontiguousarray(identity**0.8 * 0.9 + identity[..., ::-1] * 0.1)
        return {"table": table, "image": photograph(*self.pixels, self.dtype)}

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.apply_lut(t["table"], t["image"])

    def composed(self, t: Tensors) -> tf.Tensor:
        table = t["table"][None]
        return in_floats(lambda x: interpolate(table, tf.unstack(x, axis=3), True), t["image"])

    def libraries(self) -> Iterator[Library]:
        if self.dtype == "uint8":
            yield Library("Pillow", "PIL", self._pillow, "numpy")
        else:
            yield Library("grid_sample", "torch", self._grid_sample)

    def _pillow(self, t: Tensors) -> Call:
        from PIL import Image, ImageFilter

        table = ImageFilter.Color3DLUT(33, t["table"].transpose(2, 1, 0, 3).copy())
        image = Image.fromarray(t["image"][0])
        return lambda: [np.asarray(image.filter(table))[None]]

    def _grid_sample(self, t: Tensors) -> Call:
        import torch

        table = t["table"].permute(3, 2, 1, 0)[None].contiguous()

        def formula() -> Any:
            colours = torch.nn.functional.grid_sample(
                table, t["image"][None] * 2 - 1, padding_mode="border", align_corners=True
            )
            return colours[0].permute(1, 2, 3, 0)

        return self.in_torch(formula, t)


@dataclass(frozen=True)
class Rays(Task):
    """Both passes of `BilateralGrid`'s op, for rays that each come from one of many views."""

    rays: int
    views: int

    @property
    def sources(self) -> tuple[str, ...]:
        return ("grids", "colours")

    def data(self) -> Arrays:
        rng, shape = np.random.default_rng(0), (self.rays, 1, 1)
        return {
            "grids": near_identities(self.views),
            "colours": rng.random((*shape, 3), np.float32),
            "coords": rng.random((*shape, 2), np.float32),
            "view": rng.integers(0, self.views, self.rays),
            "backprop": noise((*shape, 3), np.float32),
        }

    def ours(self, t: Tensors) -> tf.Tensor:
        where = {"coords": t["coords"], "grid_index": t["view"]}
        return fo.apply_bilateral_grid(t["grids"], t["colours"], align_corners=True, **where)

    def composed(self, t: Tensors) -> tf.Tensor:
        with fo.portable():
            return self.ours(t)
