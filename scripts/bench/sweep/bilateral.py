"""Draws the bilateral functions, over the sizes of images and grids."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from ..tasks.base import Task
from ..tasks.photographs import LUMA, photograph
from .portable import AgainstPortable, between

_FUNCTIONS = (
    "bilateral_slice",
    "bilateral_slice_apply",
    "bilateral_splat",
    "apply_bilateral_grid",
    "rays",
    "apply_lut",
    "bilateral_filter",
    "total_variation",
)
_Shapes = dict[str, tuple[int, ...]]


def _arrays(shapes: _Shapes, dtype: Any) -> Arrays:
    def array(name: str, shape: tuple[int, ...]) -> np.ndarray:
        rng = np.random.default_rng(len(name))
        if name == "grid_index":
            return rng.integers(0, shapes["grid"][0], shape)
        if name == "coords" or (name == "image" and "coords" in shapes):
            return rng.random(shape, np.float32).astype(dtype)
        if name in ("image", "guide"):
            photo = (
                photograph(shape[0], shape[1], shape[2]) * 0.98 + 0.01
            )  # off the kinks at 0 and 1
            return (photo if name == "image" else photo @ LUMA).astype(dtype)
        return noise(shape, dtype, len(name))

    return {name: array(name, shape) for name, shape in shapes.items()}


def _call(
    rng: np.random.Generator, function: str, most_pixels: float, backward: bool
) -> tuple[_Shapes, dict[str, Any]]:
    """The shapes of the inputs and of `backprop`, and the other arguments."""
    batch, aspect = round(between(rng, 1, 16)), between(rng, 0.5, 2)
    height = round((between(rng, 4096 * batch, most_pixels) / batch / aspect) ** 0.5)
    pixels, channels = (batch, height, round(height * aspect)), round(between(rng, 1, 16))
    side, depth = round(between(rng, 4, 64)), round(between(rng, 2, 32))
    nodes, rgb, views = (side, side, depth), (*pixels, 3), round(between(rng, 1, 200))
    grid = (batch, *nodes, channels)
    match function:
        case "bilateral_slice":
            return {"grid": grid, "guide": pixels, "backprop": (*pixels, channels)}, {}
        case "bilateral_slice_apply":
            inputs, outputs = rng.integers(1, 5, 2).tolist()
            shapes = {"grid": (batch, *nodes, outputs * (inputs + 1)), "guide": pixels}
            return shapes | {"input": (*pixels, inputs), "backprop": (*pixels, outputs)}, {}
        case "bilateral_splat":
            shapes = {"values": (*pixels, channels), "guide": pixels, "backprop": grid}
            return shapes, {"grid_shape": nodes}
        case "apply_bilateral_grid":
            return {"grid": (batch, *nodes, 12), "image": rgb, "backprop": rgb}, {}
        case "rays":
            rays = round(between(rng, 1024, 2**18))
            shapes = {
                "grid": (views, 16, 16, 8, 12),
                "grid_index": (rays,),
                "coords": (rays, 1, 1, 2),
            }
            return shapes | {"image": (rays, 1, 1, 3), "backprop": (rays, 1, 1, 3)}, {}
        case "apply_lut":
            options = {"interpolation": str(rng.choice(["trilinear", "tetrahedral"]))}
            return {"table": (side, side, side, 3), "image": rgb, "backprop": rgb}, options
        case "bilateral_filter":
            # The portable form of a large sigma has no gradient under XLA.
            sigma = round(between(rng, 0.5, 1 if backward else 16), 1)
            shapes = {"image": rgb, "backprop": rgb} | (
                {"guide": pixels} if rng.integers(2) else {}
            )
            return shapes, {"sigma_space": sigma, "sigma_range": 0.1}
    return {"grids": (views, min(side, 32), side, depth, channels), "backprop": ()}, {}


def draw(rng: np.random.Generator, gpu: bool, variant: str) -> Iterator[tuple[str, Task]]:
    dtype = bfloat16 if variant == "bfloat16" else np.float32
    for function in itertools.cycle(_FUNCTIONS):
        backward = bool(rng.integers(2))
        shapes, options = _call(rng, function, 8e6 if gpu else 5e5, backward)
        if not backward or not shapes["backprop"]:
            del shapes["backprop"]
        inputs = [name for name in shapes if name not in ("backprop", "grid_index", "coords")]
        notes = [f"{name} {'×'.join(map(str, shapes[name]))}" for name in inputs]
        notes += [*map(str, options.values()), *["both passes"] * backward]
        task = AgainstPortable(
            functools.partial(getattr(fo, function, fo.apply_bilateral_grid), **options),
            functools.partial(_arrays, shapes, dtype),
            tuple(inputs) * backward,
            tolerance=0.02,  # the two forms of the filter sum in different ways
        )
        yield f"{function} of {', '.join(notes)}", task
