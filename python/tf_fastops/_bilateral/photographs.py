"""Functions from an image to an image, and the loss that keeps learned grids smooth."""

import math
import numbers
from typing import Any

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls
from .functions import check_where, index_of
from .images import floats_for, image_of, luma, to_unit, unit_type

_apply_grid = replaceable(calls.apply_grid)
_look_up = replaceable(calls.look_up)
_filter_image = replaceable(calls.filter_image)
_variation = replaceable(calls.variation)


@as_written
def apply_bilateral_grid(
    grid: TensorLike,
    image: TensorLike,
    *,
    align_corners: bool = False,
    coords: TensorLike = None,
    grid_index: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """`bilateral_slice_apply` of an RGB image, with its BT.601 luma as the guide.

    Args:
        grid: [B, GH, GW, D, 12] or [B, GH, GW, D, 3, 4], of any float type. With a batch of 1, it
            serves every image.
        image: [B, H, W, 3], of floats in [0, 1], uint8 or uint16.
        align_corners, coords, grid_index, validate, name: As for `bilateral_slice`.

    Returns:
        [B, H, W, 3], of the image's type. Integers are rounded and saturated.
    """
    image = image_of("image", image)
    if coords is not None:
        check_where(None, coords)
        coords = floats_for(image, "coords", coords)
    return _apply_grid(
        image,
        floats_for(image, "grid", grid),
        coords,
        index_of(grid_index),
        align_corners=bool(align_corners),
        validate=bool(validate),
        name=name,
    )


@as_written
def apply_lut(table: TensorLike, image: TensorLike, *, name: str | None = None) -> tf.Tensor:
    """Interpolate `table[r, g, b]` trilinearly at each pixel's colour, with corners aligned.

    Args:
        table: [R, G, B, 3], of any float type; or with a batch axis, a table for each image.
        image: [batch, H, W, 3], of floats, uint8 or uint16. Colours are clamped into [0, 1].
        name: A name for the op.

    Returns:
        [batch, H, W, 3], of the image's type. Integers are rounded and saturated.
    """
    image = image_of("image", image)
    return _look_up(image, floats_for(image, "table", table), name=name)


def _sigma(name: str, value: Any) -> str:
    """As the op's attribute."""
    number = tf.get_static_value(value) if _convert.is_tensor(value) else value
    number = number.item() if getattr(number, "shape", None) == () else number
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name} is {value!r}; it must be a number that is known when tracing")
    if not 0 < float(number) < math.inf:
        raise ValueError(f"{name} is {number}; it must be a finite number above 0")
    return repr(float(number))


@as_written
def bilateral_filter(
    image: TensorLike,
    sigma_space: float,
    sigma_range: float,
    guide: TensorLike = None,
    *,
    name: str | None = None,
) -> tf.Tensor:
    """Average each pixel with those that are near it and have a similar guide.

    The weights are Gaussian, and the result is within 40 dB of their definition. A pixel whose
    guide is not finite has no weight, and its result is NaN.

    Args:
        image: [B, H, W, C], of floats, uint8 or uint16.
        sigma_space: In pixels.
        sigma_range: In units of the guide. The full range of an integer type is 1.
        guide: [B, H, W] or [B, H, W, 1], or RGB for its luma; of any type that an image can have.
            By default it is the image, which must then have 1 channel or 3.
        name: A name for the op.

    Returns:
        [B, H, W, C], of the image's type.
    """
    image = image_of("image", image)
    if guide is not None:
        if isinstance(guide, list | tuple):
            guide = floats_for(image, "guide", guide)
        guide = to_unit(image_of("guide", guide), unit_type(image))
        if guide.shape.rank == 4 and guide.shape[3] in (3, None):
            guide = luma(guide)
    return _filter_image(
        image,
        guide,
        sigma_space=_sigma("sigma_space", sigma_space),
        sigma_range=_sigma("sigma_range", sigma_range),
        name=name,
    )


@as_written
def total_variation(grids: TensorLike, *, name: str | None = None) -> tf.Tensor:
    """The sum, over a grid's three axes, of the mean squared step between neighbouring nodes.

    Args:
        grids: [N, GH, GW, D, C] or [N, GH, GW, D, rows, columns]. An axis with no steps adds 0.
        name: A name for the op.

    Returns:
        A scalar.
    """
    return _variation(_convert.data(FLOATS, grids=grids)[0], name=name)
