"""Holds the results of the scatter ops to the reference, each element by its own tolerance."""

import numpy as np

from scatter import reference
from tolerance import assert_within


def exact(array):
    """What a tensor or an array holds, in the type that the reference works in."""
    array = np.asarray(array)
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def reduction_check(src, index, axis, segments, reduce, unbiased=True):
    """Returns a check of a result, and optionally of its arg."""
    problem = exact(src), index, axis, segments, reduce
    expected, magnitude = reference.scatter(*problem, unbiased), reference.magnitude(*problem)
    winners = reference.arg(*problem) if reduce in ("min", "max") else None

    def check(values, arg=None):
        values = np.asarray(values)
        wanted = expected.astype(values.dtype) if values.dtype.kind == "i" else expected
        assert_within(values, wanted, magnitude, 1 if winners is not None else 200)
        if arg is not None:
            assert_within(arg, winners)

    return check


def softmax_check(src, index, axis, segments, log):
    """An error in the exponent, which is rounded too, is a relative error of the softmax."""
    logarithms = reference.log_softmax(exact(src), index, axis, segments)
    in_exponent = 1 + np.abs(np.where(np.isfinite(logarithms), logarithms, 0)) / 20
    if log:
        return lambda actual: assert_within(actual, logarithms, in_exponent)
    return lambda actual: assert_within(
        actual, np.exp(logarithms), np.exp(logarithms) * in_exponent
    )
