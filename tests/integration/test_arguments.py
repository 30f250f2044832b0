"""Python values that are no use as an argument get an error that names it."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import rejected

GUIDE, IMAGE = np.ones((1, 2, 2)), np.ones((1, 2, 2, 3))
GRID, INDEX = np.ones((1, 2, 2, 2, 12)), [0, 1, 0]
VALID = {
    fo.bilateral_slice: (GRID, GUIDE),
    fo.bilateral_slice_apply: (GRID, GUIDE, IMAGE),
    fo.bilateral_splat: (IMAGE, GUIDE, (2, 2, 2)),
    fo.hadamard_transform: ([1.0, 2.0],),
    fo.hadamard_matrix: (4,),
    fo.scatter: ([1.0, 2.0, 3.0], INDEX),
    fo.scatter_softmax: ([1.0, 2.0, 3.0], INDEX),
    fo.gather: ([1.0, 2.0], INDEX),
    fo.gather_scatter: ([1.0, 2.0], INDEX, INDEX),
    fo.Segments.from_index: (INDEX,),
    fo.Segments.from_offsets: ([0, 1],),
}
JUNK = {
    "text": "x",
    "object": object(),
    "dict": {"a": 1},
    "uneven list": [[1], [1, 2]],
    "list with None": [tf.constant(1.0), None, 2],
    "complex": np.ones(3, complex),
    "long double": np.ones(3, np.longdouble),
    "huge": 10**30,
    "ragged": tf.ragged.constant([[1.0], [1.0, 2.0]]),
    "sparse": tf.sparse.from_dense([1.0, 0, 2]),
    "strings": tf.constant(["a"] * 3),
}


@pytest.mark.parametrize("function", VALID, ids=lambda function: function.__name__)
def test_junk(function):
    signature = inspect.signature(function)
    valid = signature.bind(*VALID[function]).arguments
    for name, parameter in signature.parameters.items():
        if isinstance(parameter.default, bool) or name == "name":
            continue
        for kind, junk in (JUNK | ({"None": None} if name in valid else {})).items():
            with rejected(name):
                function(**valid | {name: junk})
                pytest.fail(f"{name} took {kind}")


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
