"""Hard numbers through the portable scatter forms: as they are, in a SavedModel and in LiteRT."""

import functools
import math
from typing import NamedTuple

import keras
import numpy as np
import pytest
import scipy.special
import tensorflow as tf

import tf_fastops as fo
from support import gradients
from tolerance import assert_within

INF, NAN = math.inf, math.nan
LOWEST = float(np.finfo(np.float32).min)
_rng = np.random.default_rng(0)
LONG = {
    "large_mean": 1e4 + _rng.normal(size=100_000),
    "drift": np.full(1_000_000, 0.1),
    "ramp": 48.85 + np.linspace(0, 0.01, 8000),
    "two_levels": np.repeat([0.3, -0.1], 150_000),
    "outlier": np.concatenate([[1e4], np.full(100_000, 1e-4)]),
}


class Case(NamedTuple):
    """One segment and its result. Errors count in units of `magnitude`, or of the result."""

    src: list
    expected: float
    magnitude: float | None = None


def long_cases(reference, magnitude=None):
    exact = [values.astype(np.float32).astype(np.float64) for values in LONG.values()]
    return [Case(x, reference(x), magnitude and magnitude(np.abs(x))) for x in exact]


def flipped(case):
    return Case(-np.array(case.src), -case.expected)


_MAXIMA = [
    Case([5, NAN, 1], NAN),
    Case([NAN, INF], NAN),
    Case([-INF], -INF),
    Case([-INF, LOWEST, -INF], LOWEST),
    Case([1, INF], INF),
    Case([], 0),
]
_TWO_LOGITS = [
    Case([LOWEST, -INF], [0, -INF]),
    Case([-INF, 3], [-INF, 0]),
    Case([-INF, -INF], [NAN, NAN]),
    Case([NAN, 1], [NAN, NAN]),
    Case([3e38, 3e38], [-math.log(2)] * 2),
    Case([0, -60], [0, -60], [1, 60]),
    Case([INF, 1], [NAN, NAN]),
]
_CASES = {
    "sum": [*long_cases(np.sum, np.sum), Case([INF, 1], INF), Case([INF, -INF], NAN)],
    "mean": [*long_cases(np.mean, np.mean), Case([NAN, 1], NAN), Case([-INF, 1], -INF)],
    "std": [
        *long_cases(functools.partial(np.std, ddof=1)),
        Case([0, 1e20], 1e20 / math.sqrt(2)),
        Case([0, 1e-30], 1e-30 / math.sqrt(2)),
        Case([3e38, 3e38, 3e38], 0),
        Case([-2e38, 2e38], 2e38 * math.sqrt(2)),
        Case([1, NAN], NAN),
        Case([1, INF], NAN),
    ],
    "prod": [
        Case([1e30, 1e30, 0], 0),
        Case([1e30, 1e30, 1e-30, -1e-30], -1),
        Case([1e-30, 1e-30, 1e30], 1e-30),
        Case([1e30, 1e30], INF),
        Case([1e-30, 1e-30, INF], INF),
        Case([0, INF], NAN),
        Case([1.25] * 500 + [0.5] * 160, 1.25**500 * 0.5**160),
        Case([], 1),
    ],
    "logsumexp": [
        *long_cases(scipy.special.logsumexp),
        Case([-INF, -INF], -INF),
        Case([-INF, 2], 2),
        Case([INF, 2, INF], INF),
        Case([INF, NAN], NAN),
        Case([LOWEST, -INF], LOWEST),
        Case([], -INF),
    ],
    "max": _MAXIMA,
    "min": list(map(flipped, _MAXIMA)),
    "log_softmax": _TWO_LOGITS,
    "softmax": [
        *(Case(case.src, np.exp(case.expected)) for case in _TWO_LOGITS),
        Case(np.tile([0, -1], 200_000), scipy.special.softmax(np.tile([0, -1], 200_000))),
    ],
}
_INTEGER_MEANS = [[1_700_000_000] * 2, [-(2**31)] * 3, [2**31 - 1, 2**31 - 2], [-3, 2], []]
_INTEGER_MEANS += [[99_999] * 100_000, _rng.integers(-(2**31), 2**31, 300_000).tolist()]


def apply(name, src, index, count):
    if name.endswith("softmax"):
        return getattr(fo, f"scatter_{name}")(src, index, 0, num_segments=count)
    return fo.scatter(src, index, 0, None, count, name.removeprefix("integer_"))


class Everything(keras.Model):
    def call(self, x):
        counts = {name: len(cases) for name, cases in _CASES.items()}
        counts["integer_mean"] = len(_INTEGER_MEANS)
        return {n: apply(n, x[n], x[f"{n}_index"], count) for n, count in counts.items()}


def joined(segments, dtype):
    index = np.repeat(np.arange(len(segments)), [len(segment) for segment in segments])
    return np.concatenate([np.array(segment, dtype) for segment in segments]), index


def inputs():
    x = {}
    for name, cases in _CASES.items():
        x[name], x[f"{name}_index"] = joined([case.src for case in cases], np.float32)
    x["integer_mean"], x["integer_mean_index"] = joined(_INTEGER_MEANS, np.int32)
    return x


@pytest.fixture(scope="module", params=["portable", "tf_saved_model", "litert"])
def results(request, tmp_path_factory):
    x, model = inputs(), Everything()
    if request.param == "portable":
        with tf.device("/CPU:0"), fo.portable():
            return model.call(x)
    specs = {name: tf.TensorSpec([None], array.dtype, name) for name, array in x.items()}
    path = tmp_path_factory.mktemp("exported") / "model"
    model.built = True  # it has no weights
    fo.export(model, path, request.param, input_signature=[specs])
    if request.param == "tf_saved_model":
        loaded = tf.saved_model.load(path)
        return loaded.serve(x)
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    return litert.Interpreter(str(path)).get_signature_runner()(**x)


@pytest.mark.parametrize("name", _CASES)
def test_floats(results, name):
    cases = _CASES[name]
    expected = np.hstack([case.expected for case in cases])
    magnitude = np.hstack([case.magnitude or case.expected for case in cases])
    assert_within(results[name], expected, magnitude)


def test_integer_means(results):
    expected = [sum(values) // max(len(values), 1) for values in _INTEGER_MEANS]
    assert_within(results["integer_mean"], expected)


def portable(function, *args, **options):
    with tf.device("/CPU:0"), fo.portable():
        return function(*args, **options)


def test_int64_mean_of_a_sum_that_does_not_fit():
    src = np.array([17 * 10**17] * 6 + [-(2**63), -(2**63) + 1])
    assert_within(portable(fo.scatter_mean, src, [0] * 6 + [1] * 2), [17 * 10**17, -(2**63)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("period", [2, 100, 128])
@pytest.mark.parametrize("by_column", [False, True])
def test_long_sums_by_a_periodic_index_with_padding(dtype, period, by_column):
    index = np.arange(400_000) % period - 1
    src = np.full((len(index), 2), [0.1, -0.07], dtype)
    lined_up = np.stack([index, index], 1) if by_column else index
    expected = np.bincount(index + 1)[1:, None] * src[0].astype(np.float64)
    assert_within(portable(fo.scatter_sum, src, lined_up, 0), expected)


def test_the_first_nan_wins_and_initial_loses_ties():
    src, index = [5, NAN, NAN, -INF, -INF, 1, NAN], [0, 0, 0, 1, 1, 2, 3]
    values, arg = portable(fo.scatter_max, src, index, 0, [9, -INF, NAN, NAN, -INF])
    assert_within(values, [NAN, -INF, NAN, NAN, -INF])
    assert_within(arg, [1, 3, -1, 6, -1])


@pytest.mark.parametrize(
    ("reduce", "src", "expected"),
    [
        ("logsumexp", [-INF, -INF, 0, 0], [0, 0, 0.5, 0.5]),
        ("std", [1, 1, 0, 1e20], [0, 0, -(0.5**0.5), 0.5**0.5]),
        ("prod", [1, 1, 1e30, 1e-30], [0, 0, 1e-30, 1e30]),
    ],
)
def test_gradient_of_the_second_segment(reduce, src, expected):
    def second(x):
        return fo.scatter(x, [0, 0, 1, 1], reduce=reduce)[1]

    assert_within(portable(gradients, second, [np.float32(src)])[0], expected)
