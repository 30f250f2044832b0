"""Python values that are no use as an argument get an error that names it."""

import inspect
import sys

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue import every_case_and_preparation
from support import rejected

INDEX = [0, 1, 0]
JUNK = {
    "text": "x",
    "object": object(),
    "dict": {"a": 1},
    "uneven list": [[1], [1, 2], [3]],
    "list with None": [tf.constant(1.0), None, 2],
    "complex": np.ones(3, complex),
    "long double": np.ones(3, np.longdouble),
    "huge": 10**30,
    "ragged": tf.ragged.constant([[1.0], [1.0, 2.0]]),
    "sparse": tf.sparse.from_dense([1.0, 0, 2]),
    "strings": tf.constant(["a"] * 3),
}


PUBLIC = [getattr(fo, name) for name in fo.__all__]
PUBLIC += [fo.Segments.from_index, fo.Segments.from_sorted_index, fo.Segments.from_offsets]
FUNCTIONS = {function.__code__: function for function in PUBLIC if inspect.isroutine(function)}


def calls_in(case):
    """The public functions that a case calls, each with its arguments."""
    calls = {}

    def note(frame, event, _):
        if event == "call" and (function := FUNCTIONS.get(frame.f_code)):
            names = inspect.signature(function).parameters
            calls.setdefault(function, {name: frame.f_locals[name] for name in names})

    tensors = case.tensors()
    sys.setprofile(note)
    try:
        case.function(*tensors)
    finally:
        sys.setprofile(None)
    return calls


def assert_junk_is_named(function, valid):
    valid = {n: x.numpy() if isinstance(x, tf.Tensor) else x for n, x in valid.items()}
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(parameter.default, bool) or name == "name":
            continue
        is_required = parameter.default is parameter.empty
        for kind, junk in (JUNK | ({"None": None} if is_required else {})).items():
            if kind == "huge" and (isinstance(valid[name], float) or name == "scale"):
                continue  # a real number like any other
            with rejected(name):
                function(**valid | {name: junk})
                pytest.fail(f"{function.__name__} took {kind} as {name}")


@every_case_and_preparation
def test_junk(case):
    calls = calls_in(case)
    assert calls
    for function, arguments in calls.items():
        assert_junk_is_named(function, arguments)


def test_junk_as_the_size_of_a_matrix():
    assert_junk_is_named(fo.hadamard_matrix, {"n": 4, "base": None})


@pytest.mark.parametrize(
    "build",
    [lambda: fo.Segments.from_index([0, 0, 1]), lambda: fo.Segments.from_offsets([0, 2, 3])],
)
def test_segments_of_arrays(device, build):
    arrays = fo.Segments(*(field.numpy() for field in build()))
    assert fo.scatter([1, 2, 4], arrays).numpy().tolist() == [3, 4]
    assert fo.gather_scatter([1, 2], arrays, arrays).numpy().tolist() == [2, 2]


def test_segments_made_by_hand():
    with rejected("index is a Segments of dtypes"):
        fo.scatter([1], fo.Segments(1, 2, 3, 4))


@pytest.mark.parametrize(
    ("kind", "advice"), [("ragged", "values.*row_splits"), ("sparse", r"values.*indices\[:, 0\]")]
)
def test_composite_tensors_are_told_what_to_pass(kind, advice):
    for use in (
        lambda x: fo.scatter_sum(x, INDEX),
        lambda x: fo.gather([1.0], x),
        lambda x: fo.hadamard_transform([1.0, 2.0], signs=x),
        tf.function(fo.hadamard_transform),
        lambda x: fo.layers.Scatter()([x, tf.constant(INDEX)]),
        lambda x: fo.layers.BilateralGrid(1)([x, tf.constant([0])]),
    ):
        with rejected(advice):
            use(JUNK[kind])
