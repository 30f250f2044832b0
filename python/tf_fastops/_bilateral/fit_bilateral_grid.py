"""Bilateral guided upsampling (Chen et al., 2016): the grid that turns one image into another."""

import math
from typing import Any

import tensorflow as tf

from .._convert import Size, TensorLike, length
from .._internals import as_written
from .._primitive import Known
from .apply_bilateral_grid import apply_bilateral_grid
from .arguments import grid_sizes
from .bilateral_splat import BilateralSplat, bilateral_splat
from .images import floats_for, image_of, is_finite, kept, luma, to_unit, unit_type

# The cost of changing an entry of a node's matrix by 1, as the squared error of each pixel there.
_RIDGE = 1e-3
_SWEEPS = 6


def _solve(matrices: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """Gauss-Jordan for positive definite [nodes, 4, 4], in ops that every runtime has."""
    rows = tf.concat([matrices, right], -1)
    for i in range(4):
        pivot = rows[:, i : i + 1] / rows[:, i : i + 1, i : i + 1]
        rows -= (rows[:, :, i : i + 1] - tf.eye(4, dtype=rows.dtype)[:, i : i + 1]) * pivot
    return rows[:, :, 4:]


def _blurred(grid: tf.Tensor) -> tf.Tensor:
    for axis in (1, 2, 3) * 2:
        padded = tf.pad(grid, [[int(other == axis)] * 2 for other in range(5)])
        lead = (slice(None),) * axis
        grid = grid / 2 + (padded[(*lead, slice(2, None))] + padded[(*lead, slice(-2))]) / 4
    return grid


def _fit(image: tf.Tensor, change: tf.Tensor, nodes: list[Size]) -> tf.Tensor:
    """Matrices here are [4, 3], and give the change of a colour."""
    pixels = [length("before", image, axis) for axis in range(3)]
    counts = is_finite(change)
    image, change = kept(counts, image), kept(counts, change)
    batch, count, guide = pixels[0], math.prod(nodes), luma(image)
    vectors = tf.concat([image, tf.cast(counts, image.dtype)], 3)

    def moments(values: tf.Tensor, channels: int) -> tf.Tensor:
        products = tf.reshape(vectors, [-1, 4, 1]) * tf.reshape(values, [-1, 1, channels])
        return bilateral_splat(tf.reshape(products, [*pixels, 4 * channels]), guide, nodes)

    def correction(gram: tf.Tensor, errors: tf.Tensor) -> tf.Tensor:
        gram = tf.reshape(gram, [-1, 4, 4])
        ridge = _RIDGE * (gram[:, 3:, 3:] + 1) * tf.eye(4, dtype=gram.dtype)
        return _solve(gram + ridge, tf.reshape(errors, [-1, 4, 3]))

    def as_grid(matrices: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.transpose(matrices, [0, 2, 1]), [batch, *nodes, 12])

    # One matrix for the whole image, and then one for each node's neighbourhood.
    gram, targets = moments(vectors, 4), moments(change, 3)
    whole = correction(tf.reduce_sum(gram, [1, 2, 3]), tf.reduce_sum(targets, [1, 2, 3]))
    matrices = tf.reshape(tf.tile(tf.reshape(whole, [batch, 12]), [1, count]), [-1, 4, 3])
    explained = tf.reshape(gram, [-1, 4, 4, 1]) * tf.reshape(matrices, [-1, 1, 4, 3])
    errors = targets - tf.reshape(tf.reduce_sum(explained, 2), [batch, *nodes, 12])
    matrices += correction(_blurred(gram), _blurred(errors))
    # Each node then fits what the grid still misses at its own pixels. A pixel's weights add up to
    # 1, so no sweep overshoots.
    for _ in range(_SWEEPS):
        missed = change - apply_bilateral_grid(as_grid(matrices), image)
        matrices += correction(gram, moments(missed, 3))
    return as_grid(matrices + tf.eye(4, 3, dtype=image.dtype))


@as_written
def fit_bilateral_grid(
    before: TensorLike, after: TensorLike, grid_shape: Any = (16, 16, 8), *, name: str | None = None
) -> tf.Tensor:
    """The grid for which `apply_bilateral_grid` best turns `before` into `after`.

    Fit it on a small copy of a photograph and its edit, and apply it at full size. It is a
    regularised least-squares fit: what a node's pixels leave open, it takes from its neighbours,
    and then from the whole image. A pixel that is not finite is left out.

    Args:
        before: [B, H, W, 3], of floats in [0, 1], uint8 or uint16.
        after: Of the same shape, and of any of those types.
        grid_shape: (GH, GW, D).
        name: A name for the ops.

    Returns:
        [B, GH, GW, D, 12]; float64 if `before` is, and otherwise float32.

    Example:
        >>> small = np.random.default_rng(0).random((1, 32, 32, 3))
        >>> grid = fo.fit_bilateral_grid(small, small / 2, (2, 2, 2))
        >>> fo.apply_bilateral_grid(grid, np.uint8([[[[80, 100, 120]]]])).numpy().tolist()
        [[[[40, 50, 60]]]]
    """
    before, nodes = image_of("before", before), grid_sizes(grid_shape)
    if isinstance(after, list | tuple):
        after = floats_for(before, "after", after)
    after = image_of("after", after)
    if not before.shape.is_compatible_with([None, None, None, 3]):
        raise ValueError(f"before has shape {before.shape}; it must be RGB, [B, H, W, 3]")
    if not after.shape.is_compatible_with(before.shape):
        raise ValueError(
            f"after has shape {after.shape}; it must be that of before, {before.shape}"
        )
    with tf.name_scope(name or "fit_bilateral_grid"):
        before = tf.ensure_shape(to_unit(before, unit_type(before)), [None, None, None, 3])
        # Unlike arithmetic, this does not broadcast sizes that are known only when it runs.
        change = tf.add_n([to_unit(after, before.dtype), -before])
        return _fit(before, change, nodes)


# It has no op of its own.
BilateralSplat.known["fit_bilateral_grid"] = Known(
    lambda after: fit_bilateral_grid([[[[0, 0, 0]]]], after, (1, 1, 1))[..., 3::4],
    [[[[0.25, 0.5, 0.75]]]],
    [0.25, 0.5, 0.75],
    [1, 1, 1],
)
