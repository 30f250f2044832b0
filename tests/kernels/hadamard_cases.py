"""Hard inputs for the Hadamard transform along the last axis, for a dtype's `finfo`."""

import numpy as np


def _noise(n):
    return np.random.default_rng(n).normal(size=(3, n))


def _large_mean(n, limits):
    return 1.7 * (1 + _noise(n) * 8 * float(limits.eps))


def _huge(n, limits):
    return _noise(n) * (float(limits.max) / 8 / n)


def _tiny(n, limits):
    return _noise(n) * (2**-20 if limits.maxexp == 16 else float(limits.tiny) * 2**24)


def _mixed_rows(n, limits):
    return _noise(n) * [[2**-14], [1], [0]]


HARD_NUMBERS = {draw.__name__[1:]: draw for draw in (_large_mean, _huge, _tiny, _mixed_rows)}


def spikes(n, limits):
    """Rows with one value that is not 0. Each of their outputs is exactly that, or its negative."""
    every_bit = 2 - float(limits.eps)
    small = float(limits.tiny) * 2 ** min(24, limits.maxexp)
    values = [every_bit, -every_bit * small, float(limits.max), np.inf, -np.inf, np.nan, 1 / 3]
    rows = np.zeros((len(values), n))
    rows[np.arange(len(values)), np.random.default_rng(n).integers(0, n, len(values))] = values
    return rows
