"""Bilateral slicing in float64 NumPy, as sums of tents over every node."""

import numpy as np


def _tents(position, nodes):
    """Weights and right-hand slopes of each node, on a new last axis."""
    distance = np.clip(position, 0, nodes - 1)[..., None] - np.arange(nodes)
    slopes = 1.0 * ((distance >= -1) & (distance < 0)) - ((distance >= 0) & (distance < 1))
    inside = (position >= 0) & (position < nodes - 1)
    return np.maximum(1 - np.abs(distance), 0), slopes * inside[..., None]


def _unit(value, nodes, align):
    weights, slopes = _tents(value * (nodes - 1) if align else value * nodes - 0.5, nodes)
    return weights, slopes * (nodes - align)


def _axes(grid_shape, guide, align, coords):
    _, height, width = guide.shape
    if coords is None:
        y, x = (
            np.arange(n) / max(n - 1, 1) if align else (np.arange(n) + 0.5) / n
            for n in (height, width)
        )
        y, x, _ = np.broadcast_arrays(y[:, None], x, guide)
    else:
        x, y = coords[..., 0], coords[..., 1]
    return [_unit(value, n, align) for value, n in zip((y, x, guide), grid_shape, strict=True)]


def _read(grid, y, x, z):
    plane = y[..., :, None] * x[..., None, :]
    columns = plane.reshape(len(grid), -1, plane[0, 0, 0].size) @ grid.reshape(
        len(grid), plane[0, 0, 0].size, -1
    )
    return (columns.reshape(*z.shape, -1) * z[..., None]).sum(-2)


def slice_grid(grid, guide, align=False, coords=None):
    return _read(grid, *(w for w, _ in _axes(grid.shape[1:4], guide, align, coords)))


def splat(values, guide, grid_shape, align=False, coords=None):
    y, x, z = (w for w, _ in _axes(grid_shape, guide, align, coords))
    plane = (y[..., :, None] * x[..., None, :]).reshape(len(guide), guide[0].size, -1)
    columns = (z[..., None] * values[..., None, :]).reshape(len(guide), guide[0].size, -1)
    return (plane.transpose(0, 2, 1) @ columns).reshape(len(guide), *grid_shape, -1)


def slice_gradients(grid, guide, backprop, align=False, coords=None):
    """Of the grid, the guide and the coordinates."""
    (y, dy), (x, dx), (z, dz) = _axes(grid.shape[1:4], guide, align, coords)
    along_z, along_x, along_y = (
        (_read(grid, *weights) * backprop).sum(-1)
        for weights in ((y, x, dz), (y, dx, z), (dy, x, z))
    )
    to_grid = splat(backprop, guide, grid.shape[1:4], align, coords)
    return to_grid, along_z, np.stack([along_x, along_y], -1)


def _matrices(grid, guide, image, offset, align, coords):
    vector = np.concatenate([image, np.ones((*guide.shape, int(offset)))], -1)
    sliced = slice_grid(grid, guide, align, coords)
    return sliced.reshape(*guide.shape, -1, vector.shape[-1]), vector


def slice_apply(grid, guide, image, offset=True, align=False, coords=None):
    matrices, vector = _matrices(grid, guide, image, offset, align, coords)
    return (matrices * vector[..., None, :]).sum(-1)


def slice_apply_gradients(grid, guide, image, backprop, offset=True, align=False, coords=None):
    """Of the grid, the guide, the image and the coordinates."""
    matrices, vector = _matrices(grid, guide, image, offset, align, coords)
    outer = (backprop[..., None] * vector[..., None, :]).reshape(*guide.shape, -1)
    to_grid, to_guide, to_coords = slice_gradients(grid, guide, outer, align, coords)
    to_image = (matrices * backprop[..., None]).sum(-2)[..., : image.shape[-1]]
    return to_grid, to_guide, to_image, to_coords
