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


def small_integers(shape):
    """Data and signs whose partial sums are exact in any order. No row sums to -0."""
    rng = np.random.default_rng(shape[-1])
    x = rng.choice([-9, -5, -2, -1, 1, 3, 4, 8], shape) * 2.0 ** rng.integers(-3, 3, shape)
    return x, rng.choice([-1.0, 1.0], shape[-1])


def hard_groups(size):
    """Rows of one group each: every format's ties and their neighbours, and the ends of float32."""
    rng = np.random.default_rng(size)
    rows = []
    for top, step in [(127, 1 / 2), (7, 1 / 2), (7.75, 1 / 4)]:
        ties = np.arange(-top, top, step, np.float32)
        ties = ties[ties != 0]
        near = np.concatenate([ties, np.nextafter(ties, 999), np.nextafter(ties, -999)])
        near = np.resize(near[abs(near) <= top], (len(near) // (size - 1) + 1, size - 1))
        rows += [np.insert(near, 0, top, 1) * factor for factor in (1, 3, 0.1)]
    rows += [rng.uniform(0.5, 1, (1, size)) * top for top in (0, 1e-34, 1e-30, 1e30, -3e38)]
    rows += [np.insert(np.ones((1, size - 1)), 3, junk, 1) for junk in (np.nan, np.inf, -np.inf)]
    return np.concatenate(rows).astype(np.float32)
