import threading

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue import every_case
from scatter.cases import INDEX
from support import assert_same, gradients, our_ops, rejected


@pytest.fixture(autouse=True)
def on_cpu():
    """A GPU multiplies by H_K in TensorFloat-32, and has no kernels for some integer ops."""
    with tf.device("/CPU:0"):
        yield


def both(function):
    with fo.portable():
        portable = function()
    return portable, function()


@every_case
def test_values_and_gradients_agree(case):
    tolerance = 1e-6 if case.sums_in_float32 else 1e-11
    assert_same(*both(lambda: case.with_gradients(*case.tensors(tf.float64))), tolerance)


@every_case
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=["float16", "bfloat16"])
def test_16_bit_data_is_computed_in_float32(case, dtype):
    assert_same(
        *both(lambda: case.function(*case.tensors(dtype))), 2.0 ** (-10 if dtype == tf.half else -7)
    )


@every_case
def test_graph_has_none_of_our_ops_and_takes_unknown_sizes(case):
    tensors = case.tensors()
    specs = [tf.TensorSpec([None] * t.shape.rank, t.dtype) for t in tensors]
    portable, native = both(
        lambda: tf.function(lambda *x: case.with_gradients(*x)).get_concrete_function(*specs)
    )
    assert our_ops(native.graph.as_graph_def())
    assert not our_ops(portable.graph.as_graph_def())
    assert_same(portable(*tensors), native(*tensors))


@pytest.mark.parametrize("n", [1, 2, 64, 20, 344])
def test_hadamard_sizes(n):
    with fo.portable():
        matrix = fo.hadamard_transform(np.eye(n), axis=0)
    np.testing.assert_array_equal(matrix, fo.hadamard_matrix(n))


def test_hadamard_with_own_base():
    base, x = fo.hadamard_matrix(12)[::-1], np.eye(24)
    assert_same(*both(lambda: fo.hadamard_transform(x, base=base)), 0)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "min", "max"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(reduce, dtype):
    src = np.array([-3, 4, 9, -3, -7, 2, 5], dtype)
    assert_same(*both(lambda: fo.scatter(src, INDEX, reduce=reduce)), 0)


@pytest.mark.parametrize("function", [fo.scatter_min, fo.scatter_max, fo.scatter_prod])
def test_ties_zeros_and_nan_padding(function):
    inputs = [[1.0, 0.0, np.nan, 1.0, 3.0, 1.0, 2.0], [3.0, 7.0, 1.0, -1.0, 5.0]]

    def run():
        slopes = gradients(lambda x, y: tf.nest.flatten(function(x, INDEX, 0, y))[0], inputs)
        return function(inputs[0], INDEX, 0, inputs[1]), slopes

    assert_same(*both(run), 0)


@pytest.mark.parametrize("reduce", ["sum", "mean", "prod", "max", "std", "logsumexp"])
def test_no_elements(reduce):
    assert_same(*both(lambda: fo.scatter(tf.zeros([2, 0]), [], num_segments=3, reduce=reduce)))


@pytest.mark.parametrize(
    "build",
    [
        lambda: fo.Segments.from_index(INDEX),
        lambda: fo.Segments.from_index(INDEX, 3, validate=False),
        lambda: fo.Segments.from_sorted_index([-1, -1, 0, 2, 2], 4),
        lambda: fo.Segments.from_sorted_index([0, 2, 2, -1], 4),
        lambda: fo.Segments.from_offsets([0, 2, 2, 5]),
    ],
)
def test_segments_have_the_same_fields(build):
    assert_same(*both(build), 0)


def test_unchecked_bad_indices():
    assert_same(*both(lambda: fo.scatter_sum([1.0, 2.0], [2**32, 1], 0, None, 2, validate=False)))
    with fo.portable():
        sliced = fo.bilateral_slice(
            tf.ones([1, 1, 1, 1, 1]), tf.zeros([2, 1, 1]), grid_index=[0, 1], validate=False
        )
    np.testing.assert_array_equal(tf.squeeze(sliced), [1, np.nan])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: fo.hadamard_transform([1.0, 2.0, 3.0]), "4"),
        (lambda: fo.scatter_sum([1.0, 2.0], [0]), "index has shape"),
        (lambda: fo.scatter_sum([1.0], [3], num_segments=2), "index has an entry that is too"),
        (lambda: fo.gather_scatter([1.0], [1], [0]), "source has an entry that is too"),
        (lambda: fo.Segments.from_sorted_index([1, 0]), "not sorted"),
        (lambda: fo.scatter_sum([1.0], fo.Segments.from_offsets([0, 2])), "offsets must rise"),
        (lambda: fo.bilateral_slice(tf.ones([2, 1, 1, 1, 1]), [[[0.0]]]), "batch size"),
        (lambda: fo.bilateral_slice(tf.ones([1] * 5), [[[0.0]]], grid_index=[1]), "outside"),
    ],
)
def test_bad_input_raises(function, message):
    with fo.portable(), rejected(message):
        function()


@pytest.mark.parametrize(("shape", "message"), [(None, "known rank"), ([2, None], "known length")])
def test_what_must_be_known(shape, message):
    with fo.portable(), rejected(message):
        tf.function(fo.hadamard_transform).get_concrete_function(tf.TensorSpec(shape))


def test_context_ends_and_stays_in_its_thread():
    found = []

    def trace():
        with tf.Graph().as_default() as graph:
            fo.hadamard_transform([1.0, 2.0])
        found.append(bool(our_ops(graph.as_graph_def())))

    with pytest.raises(KeyError), fo.portable():
        trace()
        thread = threading.Thread(target=trace)
        thread.start()
        thread.join()
        raise KeyError
    trace()
    assert found == [False, True, True]
