"""Bilateral slicing in float64 NumPy, as sums of tents over every node.

`forward`, `gradients` and `splat` take arrays and attributes by the names of the raw ops. They give
each output as the arguments of `assert_within` after the first.
"""

import numpy as np

ALONG_Y_X_Z = (4, 2, 1)  # bits of `derivative`


def _tents(unit, nodes, align):
    """Weights and right-hand slopes of each node, on a new last axis."""
    position = np.clip(unit, -1, 2) * (nodes - align) - (0 if align else 0.5)
    distance = np.clip(position, 0, nodes - 1)[..., None] - np.arange(nodes)
    slopes = 1.0 * ((distance >= -1) & (distance < 0)) - ((distance >= 0) & (distance < 1))
    inside = (position >= 0) & (position < nodes - 1)
    return np.maximum(1 - np.abs(distance), 0), slopes * inside[..., None] * (nodes - align)


def _reach(unit, nodes, align):
    """As `_tents`, with 1 at each node within reach: a weight's error does not shrink with it."""
    position = np.clip(unit, -1, 2) * (nodes - align) - (0 if align else 0.5)
    near = np.abs(np.clip(position, 0, nodes - 1)[..., None] - np.arange(nodes)) < 1.001
    return 1.0 * near, 1.0 * near * (nodes - align)


def _axes(tents, nodes, guide, coords, align, derivative):
    """For y, x and z: weights and slopes, each as [item, pixel, node]."""
    batch, height, width = guide.shape[:3]
    if coords is None:
        y, x = (
            np.arange(n) / max(n - 1, 1) if align else (np.arange(n) + 0.5) / max(n, 1)
            for n in (height, width)
        )
        y, x = (np.broadcast_to(unit, (batch, height, width)) for unit in (y[:, None], x))
    else:
        x, y = coords[..., 0], coords[..., 1]
    axes = []
    for unit, count, bit in zip((y, x, guide), nodes, ALONG_Y_X_Z, strict=True):
        weights, slopes = tents(unit.reshape(batch, height * width), count, align)
        axes.append((slopes, 0 * slopes) if derivative & bit else (weights, slopes))
    return axes


def _outer(first, second):
    products = first[..., :, None] * second[..., None, :]
    return products.reshape(*first.shape[:-1], first.shape[-1] * second.shape[-1])


def _read(grid, y, x, z):
    batch, rows, columns, depth, channels = grid.shape
    stacks = _outer(y, x) @ grid.reshape(batch, rows * columns, depth * channels)
    return (z[..., None, :] @ stacks.reshape(*z.shape, channels))[..., 0, :]


def _write(values, y, x, z):
    sums = _outer(y, x).transpose(0, 2, 1) @ _outer(z, values)
    return sums.reshape(len(values), *(a.shape[-1] for a in (y, x, z, values)))


def _by_pixel(image):
    return image.reshape(len(image), image.shape[1] * image.shape[2], image.shape[3])


def _slice(
    tents, size, grid, guide, input=None, coords=None, grid_index=None, backprop=None, **attributes
):
    """The output, or with `backprop` every gradient. `size` is applied to all data first."""
    align, derivative = attributes.get("align_corners", False), attributes.get("derivative", 0)
    (y, dy), (x, dx), (z, dz) = _axes(tents, grid.shape[1:4], guide, coords, align, derivative)
    index = np.arange(len(grid)) if grid_index is None else np.ravel(grid_index)
    index = np.where((index >= 0) & (index < len(grid)), index, len(grid))
    grids = np.concatenate([size(grid), np.full((1, *grid.shape[1:]), np.nan)])[index]
    sliced = _read(grids, y, x, z)
    pixels = guide.shape[:3]
    if input is not None:
        offset = np.ones((*pixels, int(attributes.get("has_offset", True))))
        vectors = _by_pixel(np.concatenate([size(input), offset], -1))
        columns = vectors.shape[-1]
        matrices = sliced.reshape(*sliced.shape[:2], grid.shape[4] // columns, columns)
    if backprop is None:
        output = sliced if input is None else (matrices * vectors[..., None, :]).sum(-1)
        return {"output": output.reshape(*pixels, output.shape[-1])}

    backprop = _by_pixel(size(backprop))
    to_sliced = backprop if input is None else _outer(backprop, vectors)
    to_bank = np.zeros((len(grid) + 1, *grid.shape[1:]))
    np.add.at(to_bank, index, _write(to_sliced, y, x, z))

    def along(*weights):
        return (_read(grids, *weights) * to_sliced).sum(-1).reshape(pixels)

    results = {"grid_grad": to_bank[:-1], "guide_grad": along(y, x, dz).reshape(guide.shape)}
    if input is not None:
        to_vectors = (matrices * backprop[..., None]).sum(-2)
        results["input_grad"] = to_vectors[..., : input.shape[3]].reshape(input.shape)
    if coords is not None:
        results["coords_grad"] = np.stack([along(y, dx, z), along(dy, x, z)], -1)
    return results


def _splat(tents, size, values, guide, nodes, coords=None, align_corners=False):
    weights = (w for w, _ in _axes(tents, nodes, guide, coords, align_corners, 0))
    return {"grid": _write(_by_pixel(size(values)), *weights)}


def _with_tolerances(function, nodes, arguments):
    wide = {
        name: value.astype(np.float64) if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
    }
    if "grid_index" in arguments:
        wide["grid_index"] = np.asarray(arguments["grid_index"])
    values, magnitudes = function(_tents, np.asarray, **wide), function(_reach, np.abs, **wide)
    # A position among n nodes is off by 2n roundings, here as in the op. A grid sums many pixels.
    roundings = {name: 4 * max(nodes) + (200 if "grid" in name else 16) for name in values}
    return {name: (values[name], magnitudes[name], roundings[name]) for name in values}


def forward(**arguments):
    return _with_tolerances(_slice, arguments["grid"].shape[1:4], arguments | {"backprop": None})


def gradients(**arguments):
    return _with_tolerances(_slice, arguments["grid"].shape[1:4], arguments)


def splat(**arguments):
    return _with_tolerances(_splat, arguments["nodes"], arguments)


def slice_apply(grid, guide, image, align=False):
    return _slice(_tents, np.asarray, grid, guide, image, align_corners=align)["output"]
