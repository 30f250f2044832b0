"""A pixel's eight corners in TensorFlow's own ops, on which the portable forms are built."""

import itertools
import math
from collections.abc import Iterator

import tensorflow as tf

from .._convert import Size, widen
from .._portable_parts import require, sizes

# Nodes and their weights.
_Taps = tuple[tf.Tensor, tf.Tensor]


def neighbours(unit: tf.Tensor, nodes: Size, align_corners: bool) -> list[_Taps]:
    last = tf.cast(nodes - 1, unit.dtype)
    if isinstance(nodes, int) and nodes == 1:
        align_corners = False  # the same, and LiteRT's converter fails on a product with 0
    position = unit * last if align_corners else unit * (last + 1) - 0.5
    position = tf.minimum(tf.maximum(position, 0), last)
    lower = tf.floor(position)
    node = tf.clip_by_value(tf.cast(lower, tf.int32), 0, nodes - 1)  # a NaN casts to anything
    return [(node, 1 - (position - lower)), (tf.minimum(node + 1, nodes - 1), position - lower)]


def _pixel_units(pixels: Size, dtype: tf.DType, align_corners: bool) -> tf.Tensor:
    steps, count = tf.cast(tf.range(pixels), dtype), tf.cast(pixels, dtype)
    return steps / tf.maximum(count - 1, 1) if align_corners else (steps + 0.5) / count


def corners_of(
    grids: tf.Tensor,
    grid_shape: list[Size],
    guide: tf.Tensor,
    coords: tf.Tensor | None,
    align_corners: bool,
) -> Iterator[_Taps]:
    """For each corner of a cell: every pixel's row in the flattened grids, and its weight."""
    batch, height, width = sizes(guide)[:3]
    z = tf.reshape(widen(guide), [batch, height, width])
    if coords is None:
        y = tf.reshape(_pixel_units(height, z.dtype, align_corners), [1, height, 1])
        x = tf.reshape(_pixel_units(width, z.dtype, align_corners), [1, 1, width])
    else:
        x, y = tf.unstack(widen(coords), 2, axis=3)
    rows, columns, depth = grid_shape
    first = tf.reshape(grids, [batch, 1, 1]) * rows
    axes = [neighbours(*axis, align_corners) for axis in ((y, rows), (x, columns), (z, depth))]
    for axis in (0, 1):
        if coords is None and isinstance(grid_shape[axis], int) and grid_shape[axis] == 1:
            del axes[axis][1]  # its weight is 0
    for (row, along_y), (column, along_x), (layer, along_z) in itertools.product(*axes):
        node = ((first + row) * columns + column) * depth + layer
        yield tf.reshape(node, [-1]), tf.reshape(along_y * along_x * along_z, [-1, 1])


def _apply(matrices: tf.Tensor, input: tf.Tensor, has_offset: bool) -> tf.Tensor:
    count, channels = sizes(matrices)
    vectors = tf.reshape(widen(input), [count, 1, sizes(input)[3]])
    if has_offset:
        vectors = tf.concat([vectors, tf.ones([count, 1, 1], vectors.dtype)], 2)
    columns = sizes(input)[3] + has_offset
    return tf.reduce_sum(tf.reshape(matrices, [count, channels // columns, columns]) * vectors, 2)


def portable_slice(
    grid: tf.Tensor,
    guide: tf.Tensor,
    input: tf.Tensor | None = None,
    coords: tf.Tensor | None = None,
    grid_index: tf.Tensor | None = None,
    *,
    align_corners: bool = False,
    validate: bool = False,
    has_offset: bool = True,
) -> tf.Tensor:
    shape, pixels = sizes(grid), sizes(guide)[:3]
    if grid_index is None:
        grids = tf.range(pixels[0])
    else:
        in_bank = (grid_index >= 0) & (grid_index < tf.cast(shape[0], grid_index.dtype))
        if validate:
            grid_index = require(in_bank, "grid_index has an entry outside the bank", grid_index)
        grids = tf.cast(tf.where(in_bank, grid_index, tf.zeros_like(grid_index)), tf.int32)

    nodes = tf.reshape(widen(grid), [math.prod(shape[:4]), math.prod(shape[4:])])
    corners = corners_of(grids, shape[1:4], guide, coords, align_corners)
    # A running sum, so that the eight terms need not be in memory together.
    result = sum(tf.gather(nodes, node) * weight for node, weight in corners)
    channels = shape[4:]
    if input is not None:
        result = _apply(result, input, has_offset)
        channels = sizes(result)[1:]
    if grid_index is not None:
        # Also where the check has been dropped: the wrong grid must not pass for the right one.
        result = tf.reshape(result, [pixels[0], math.prod(pixels[1:] + channels)])
        result = tf.where(tf.reshape(in_bank, [-1, 1]), result, math.nan)
    return tf.cast(tf.reshape(result, pixels + channels), grid.dtype)
