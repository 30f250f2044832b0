"""Hadamard matrices and transforms in NumPy, straight from their definitions."""

import functools

import numpy as np
import scipy.linalg

WILLIAMSON_ROWS = [
    "+---++--++++-+-+++-++--++-+++-+-++++--++---",
    "++-++++++----+-+--++-++-++--+-+----++++++-+",
    "+++-+-++--+-+-++++-+----+-++++-+-+--++-+-++",
    "++---++++-+--+--++--------++--+--+-++++---+",
]


def _prime(q):
    return q > 1 and all(q % factor for factor in range(2, q))


def _jacobsthal(q):
    character = np.array([{0: 0, 1: 1, q - 1: -1}[pow(a, (q - 1) // 2, q)] for a in range(q)])
    return character[(np.arange(q) - np.arange(q)[:, None]) % q]


@functools.cache
def construct(order):
    """The base matrix of this order, or None."""
    if order == 1:
        return np.ones((1, 1))
    if _prime(q := order - 1) and q % 4 == 3:
        ones = np.ones((q, 1))
        return np.eye(order) + np.block([[0, -ones.T], [ones, -_jacobsthal(q)]])
    if order % 2 == 0 and _prime(q := order // 2 - 1) and q % 4 == 1:
        ones, i = np.ones((q, 1)), np.eye(q + 1)
        c = np.block([[0, ones.T], [ones, _jacobsthal(q)]])
        return np.block([[c + i, c - i], [c - i, -c - i]])
    if order == 172:
        a, b, c, d = (
            scipy.linalg.circulant([int(s + "1") for s in row]).T for row in WILLIAMSON_ROWS
        )
        return np.block([[a, b, c, d], [-b, a, -d, c], [-c, d, a, -b], [-d, -c, b, a]])
    return None


def base_for(n):
    for order in range(1, min(n, 1024) + 1):
        if n % order == 0 and (n // order).bit_count() == 1 and construct(order) is not None:
            return construct(order)
    return None


def transform(x, axis=-1, transpose=False, block_size=None, signs=1.0, base=None):
    x = np.moveaxis(x, axis, -1)
    n = block_size or x.shape[-1]
    base = base_for(n) if base is None else np.asarray(base)
    y = (x if transpose else x * signs).reshape(-1, len(base), n // len(base))
    y = (base.T if transpose else base) @ y
    done = 1
    while done < n // len(base):  # Sylvester's matrix is a Kronecker product of smaller ones
        size = min(64, n // len(base) // done)
        y = scipy.linalg.hadamard(size) @ y.reshape(-1, size, done)
        done *= size
    y = y.reshape(x.shape)
    return np.moveaxis(y * signs if transpose else y, -1, axis)


def expected(x, signs=None, scale=1.0, normalize=False, **options):
    """The transform, as the arguments of `assert_within` after the first."""
    axis = options.get("axis", -1)
    x = np.asarray(x).astype(np.float64)
    signs = 1.0 if signs is None else np.asarray(signs).astype(np.float64)
    n = options.get("block_size") or x.shape[axis]
    factor = scale / np.sqrt(n) if normalize else scale
    before, after = (1.0, signs) if options.get("transpose") else (signs, 1.0)
    terms = np.abs(np.moveaxis(x, axis, -1) * before)
    sums = np.repeat(terms.reshape(-1, n).sum(1), n).reshape(terms.shape)
    order = len(base_for(n) if options.get("base") is None else options["base"])
    # One for each stage, and for a product with the base whose terms have mixed signs.
    roundings = 16 + np.log2(n) + 2 * np.sqrt(order)
    magnitude = np.moveaxis(sums * after * factor, -1, axis)
    return transform(x, signs=signs, **options) * factor, magnitude, roundings
