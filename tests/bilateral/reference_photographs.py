"""The functions on whole images, in float64 NumPy and SciPy.

Those that a kernel must match closely give the arguments of `assert_within` after the first.
"""

import numpy as np
import scipy.interpolate
import scipy.special

from bilateral import reference as bilateral

LUMA = np.array([0.299, 0.587, 0.114])


def unit(image):
    scale = np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1
    return image.astype(np.float64) / scale


def psnr(actual, expected):
    return -10 * np.log10(np.mean((unit(np.asarray(actual)) - expected) ** 2) + 1e-30)


def hdrnet_guide(colours, kernel, bias, output_kernel, output_bias, knots=None):
    mixed = colours @ kernel + bias
    if knots is None:
        return scipy.special.expit(np.maximum(mixed, 0) @ output_kernel + output_bias)[..., 0]
    positions = np.linspace(0, 1, knots.shape[1])
    curves = [np.interp(mixed[..., i], positions, row) for i, row in enumerate(knots)]
    return (np.stack(curves, -1) @ output_kernel + output_bias)[..., 0]


def _as_slice(image, grid, **others):
    shared = {"grid_index": np.zeros(len(image), int)} if len(grid) == 1 else {}
    return {"grid": grid, "guide": unit(image) @ LUMA, "input": unit(image)} | shared | others


def apply_grid(image, grid, **others):
    return bilateral.forward(**_as_slice(image, grid, **others))["output"]


def apply_grid_gradients(image, grid, **others):
    results = bilateral.gradients(**_as_slice(image, grid, **others))
    of_guide, of_input = results.pop("guide_grad"), results.pop("input_grad")
    sums = [of_input[i] + of_guide[i][..., None] * LUMA for i in range(2)]
    return results | {"image_grad": (*sums, of_input[2])}


def apply_lut(image, table):
    tables = np.broadcast_to(table, (len(image), *table.shape[-4:])).astype(np.float64)
    axes = [np.linspace(0, 1, size) for size in table.shape[-4:-1]]
    # SciPy takes an axis of one node only at that node.
    colours = np.clip(unit(image), 0, [axis[-1] for axis in axes])
    results = [scipy.interpolate.interpn(axes, *pair) for pair in zip(tables, colours, strict=True)]
    return np.reshape(results, image.shape), np.abs(table).max(initial=0), 8 * max(map(len, axes))


def apply_tetrahedral_lut(image, table):
    tables = np.broadcast_to(table, (len(image), *table.shape[-4:])).astype(np.float64)
    last, result = np.subtract(table.shape[-4:-1], 1), np.empty(image.shape)
    for at in np.ndindex(image.shape[:3]):
        position = np.clip(unit(image[at]), 0, 1) * last
        node, mix = position.astype(int), position % 1
        result[at] = height = tables[at[0]][tuple(node)]
        for axis in np.argsort(-mix):
            node[axis] = min(node[axis] + 1, last[axis])
            below, height = height, tables[at[0]][tuple(node)]
            result[at] += mix[axis] * (height - below)
    return result, np.abs(table).max(initial=0), 8 * (max(last) + 1)


def _steps(grids):
    grids = grids.astype(np.float64)
    return [(axis, steps) for axis in (1, 2, 3) if (steps := np.diff(grids, axis=axis)).size]


def total_variation(grids):
    return np.float64(sum(np.mean(steps**2) for _, steps in _steps(grids)))


def total_variation_gradient(grids):
    terms = [np.zeros(grids.shape)]
    for axis, steps in _steps(grids):
        terms.append(-2 / steps.size * np.diff(steps, axis=axis, prepend=0, append=0))
    return sum(terms), np.abs(terms).max(initial=0), 32


def bilateral_filter(image, sigma_space, sigma_range, guide=None, radius=None, every=1):
    """By the definition, at every `every`th pixel each way. `radius` cuts the sum to a disc."""
    values = unit(image)
    guide = values if guide is None else unit(guide).reshape(*image.shape[:3], -1)
    radius = 6 * sigma_space + 1 if radius is None else radius
    result = np.empty_like(values[:, ::every, ::every])
    for row, column in np.ndindex(result.shape[1:3]):
        y, x = row * every, column * every
        ys, xs = (
            np.arange(max(at - int(radius), 0), min(at + int(radius) + 1, size))
            for at, size in zip((y, x), image.shape[1:3], strict=True)
        )
        near = np.s_[:, ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
        distances = (ys[:, None] - y) ** 2 + (xs - x) ** 2
        steps = (guide[near] - guide[:, y, x, None, None]) / sigma_range
        weights = np.exp(-0.5 * (distances / sigma_space**2 + np.mean(steps**2, -1)))
        weights = (weights * (distances <= radius**2))[..., None]
        result[:, row, column] = (weights * values[near]).sum((1, 2)) / weights.sum((1, 2))
    return result
