"""Inputs for the bilateral ops, by the names of the raw ops."""

from typing import NamedTuple

import ml_dtypes
import numpy as np


class Scene(NamedTuple):
    pixels: tuple
    nodes: tuple
    inputs: int | None = 3  # None for a plain slice
    outputs: int = 3
    has_offset: bool = True

    def draw(self, dtype, coords=False, bank=None, seed=0):
        """With `backprop`. `bank` is a number of grids, which the items pick from."""
        rng = np.random.default_rng(seed)
        columns = 1 if self.inputs is None else self.inputs + self.has_offset
        grids = self.pixels[0] if bank is None else bank

        def unit(*size):  # multiples of 2^-7 meet each kink exactly, in every dtype
            return rng.integers(-16, 144, size) / 128

        data = {
            "grid": rng.normal(size=(grids, *self.nodes, self.outputs * columns)),
            "guide": unit(*self.pixels),
            "backprop": rng.normal(size=(*self.pixels, self.outputs)),
        }
        if self.inputs is not None:
            data["input"] = rng.normal(size=(*self.pixels, self.inputs))
        if coords:
            data["coords"] = unit(*self.pixels, 2)
        data = {name: array.astype(dtype) for name, array in data.items()}
        if bank is not None:
            data["grid_index"] = rng.integers(0, max(bank, 1), self.pixels[0])
        return data

    def harden(self, kind, dtype, coords=False):
        data = self.draw(np.float64, coords)
        HARD_NUMBERS[kind](data, ml_dtypes.finfo(dtype))
        return {name: array.astype(dtype) for name, array in data.items()}


def _large_mean(data, limits):
    for name in data.keys() & {"grid", "input", "backprop"}:
        data[name] = 1 + data[name] * 8 * float(limits.eps)
    data["grid"] *= 100


def _huge(data, limits):
    data["grid"] *= float(limits.max) / 4096
    data["guide"].flat[::7] = limits.max


def _tiny(data, limits):
    data["backprop"] *= float(limits.tiny) * 2**24 if limits.bits > 16 else 2**-12
    data["guide"].flat[::7] = limits.tiny


def _mixed_sizes(data, limits):
    """The small must not drown in the large: the first item's, and each one's first channel."""
    for name in ("grid", "backprop"):
        data[name][1:] *= 2**-12
        data[name][..., 1:] *= 2**-12 if limits.bits > 16 else 1


def _infinite_positions(data, limits):
    for name in data.keys() & {"guide", "coords"}:
        data[name].flat[::3], data[name].flat[1::5] = np.inf, -np.inf


def _one_cell(data, limits):
    for name in data.keys() & {"guide", "coords"}:
        data[name][:] = 39 / 128


# Each changes float64 data in place, within the `finfo` of the dtype that it will be cast to.
HARD_NUMBERS = {
    harden.__name__[1:]: harden
    for harden in (_large_mean, _huge, _tiny, _mixed_sizes, _infinite_positions, _one_cell)
}
