"""Compares results with a reference, each element by a tolerance of its own."""

import ml_dtypes
import numpy as np


def assert_within(actual, expected, magnitude=None, roundings=200):
    """Allows one rounding to `actual`'s dtype, and `roundings` in the type it is computed in.

    Those are of `magnitude`: for a sum, the sum of the magnitudes of that element's terms. By
    default it is the element itself. Integers, infinities and NaNs must match exactly.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind in "iu":
        return np.testing.assert_array_equal(actual, expected)
    stored = ml_dtypes.finfo(actual.dtype)
    computed = np.finfo(np.float64 if actual.dtype == np.float64 else np.float32)
    # TensorFlow's CPU threads flush denormals to zero; float16's are not denormal in float32.
    floor = max(float(computed.tiny), float(stored.smallest_subnormal) / 2)
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(np.float64), expected.astype(np.float64)
        magnitude = np.abs(wanted if magnitude is None else magnitude).astype(np.float64)
        allowed = float(stored.eps) / 2 * np.abs(wanted) + floor
        allowed = allowed + roundings * float(computed.eps) / 2 * magnitude
        rounded = wanted.astype(actual.dtype).astype(np.float64)
        right = (got == rounded) | (np.isnan(got) & np.isnan(wanted))
        right |= np.isfinite(got) & np.isfinite(wanted) & (np.abs(got - wanted) <= allowed)
    if not right.all():
        at = np.unravel_index(np.argmin(right), right.shape)
        raise AssertionError(
            f"{np.sum(~right)} of {right.size} are wrong; at {tuple(map(int, at))}, "
            f"{got[at]!r} is not within {allowed[at]:.3g} of {wanted[at]!r}"
        )
