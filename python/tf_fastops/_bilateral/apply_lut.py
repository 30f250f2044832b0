import functools
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .._convert import TensorLike, length, widen
from .._internals import as_written
from .._native import ops
from .._node import Named, Node
from .._primitive import Known, Primitive
from .batches import as_one_batch, bank_index
from .corners import portable_slice
from .images import floats_for, from_unit, image_of, to_unit
from .slicing import slice_gradients
from .tetrahedra import Tetrahedra


def is_tetrahedral(interpolation: str) -> bool:
    if not isinstance(interpolation, str) or interpolation not in ("trilinear", "tetrahedral"):
        raise ValueError(f"interpolation is {interpolation!r}; use one of trilinear, tetrahedral")
    return interpolation == "tetrahedral"


def _as_slice(table: tf.Tensor, image: tf.Tensor) -> Named:
    """The arguments of a slice that reads red as y, green as x and blue as z."""
    grid = tf.reshape(table, [-1, *(length("table", table, i) for i in range(-4, 0))])
    at = {"grid": grid, "guide": image[..., 2], "coords": image[..., :2][..., ::-1]}
    return at | {"grid_index": bank_index(grid, image), "align_corners": True, "validate": False}


class ApplyLut(Primitive, op="FastopsApplyLut"):
    native = staticmethod(ops.fastops_apply_lut)
    known: ClassVar = {
        "apply_lut": Known(
            lambda rgb: apply_lut(np.arange(24.0).reshape(2, 2, 2, 3), rgb),
            [[[[0.25, 0.5, 0.75]]]],
            [8.25, 9.25, 10.25],
            [36, 18, 9],
        )
    }

    @staticmethod
    def portable(image: tf.Tensor, table: tf.Tensor, tetrahedral: bool) -> tf.Tensor:
        colours = to_unit(image, table.dtype)
        if tetrahedral:
            graded = tf.reshape(Tetrahedra(table, colours).colours(), tf.shape(image))
            return from_unit(graded, image.dtype)
        return from_unit(portable_slice(**_as_slice(table, colours)), image.dtype)

    @staticmethod
    def gradient(node: Node, grad: tf.Tensor) -> Named:
        image, table = node.inputs.values()
        if node.attribute("tetrahedral"):
            to_image, to_table = Tetrahedra(table, widen(image)).gradients(widen(grad))
        else:
            to = slice_gradients(widen(grad), **_as_slice(table, widen(image)))
            to_image = tf.concat([to["coords"][..., ::-1], tf.expand_dims(to["guide"], -1)], -1)
            to_table = to["grid"]
        to_image = tf.cast(tf.reshape(to_image, tf.shape(image)), image.dtype)
        return {"image": to_image, "table": tf.reshape(to_table, tf.shape(table))}

    @staticmethod
    def vectorized(node: Node, stacked: set[str]) -> Any:
        one_table = node.inputs["table"].shape.rank == 4
        op = functools.partial(ApplyLut.native, **node.attributes("tetrahedral"))
        return as_one_batch(op, node, stacked, ["table"]) if one_table else None


@as_written
def apply_lut(
    table: TensorLike,
    image: TensorLike,
    *,
    interpolation: str = "trilinear",
    name: str | None = None,
) -> tf.Tensor:
    """Interpolate `table[r, g, b]` at each pixel's colour, with corners aligned.

    Args:
        table: [R, G, B, 3], of any float type; or with a batch axis, a table for each image.
        image: [batch, H, W, 3], of floats, uint8 or uint16. Colours are clamped into [0, 1].
        interpolation: "trilinear", or "tetrahedral", which colourists use: it keeps greys grey.
        name: A name for the op.

    Returns:
        [batch, H, W, 3], of the image's type. Integers are rounded and saturated.

    Example:
        >>> negative = 1.0 - np.moveaxis(np.indices([2, 2, 2]), 0, -1)
        >>> fo.apply_lut(negative, np.uint8([[[[0, 55, 255]]]])).numpy().tolist()
        [[[[255, 200, 0]]]]
    """
    image = image_of("image", image)
    table = floats_for(image, "table", table)
    return ApplyLut.call(image, table, tetrahedral=is_tetrahedral(interpolation), name=name)
