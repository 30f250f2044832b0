"""Sizes that XLA sees as dynamic: in the gradients of control flow, and after `boolean_mask`."""

import contextlib
import functools
import re

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from case import Case
from catalogue import CASES
from integration.processes import run_python
from scatter.cases import INDEX
from support import assert_same, rejected

_rng = np.random.default_rng(0)


@functools.cache
def _fastfood_on(device):
    """XLA needs the variables on its own device."""
    with tf.init_scope(), tf.device(device):
        layer = fo.layers.Fastfood(5, seed=0)
        layer.build((None, 3))
    return layer


def _fastfood(x):
    with tf.init_scope():
        device = tf.identity(0.0).device
    return _fastfood_on(device)(x)


def _by_batch(function):
    """As many segments as rows: a size that is known only once XLA has the batch."""
    return Case(
        lambda y, index: function(y, index, 0, num_segments=tf.shape(y)[0]),
        None,
        [_rng.uniform(0.1, 0.9, (7, 2))],
        (INDEX,),
    )


def _reducing(reduce):
    return lambda *args, **options: tf.maximum(fo.scatter(*args, reduce=reduce, **options), -50)


def _grouped_softmax(y, index, axis, num_segments):
    return fo.scatter_softmax(y, fo.Segments.from_index(index, num_segments), axis)


def _neighbours(y, index, axis, num_segments):
    return fo.gather_scatter(y, index[::-1], index, num_segments, "mean")


BATCHED = {
    **CASES,
    "fastfood": Case(
        lambda x: _fastfood(tf.ensure_shape(x, [None, 3])), None, [_rng.random((4, 3))]
    ),
    **{
        f"{reduce}_by_batch": _by_batch(_reducing(reduce))
        for reduce in ("sum", "mean", "prod", "max", "std", "logsumexp")
    },
    "softmax_by_batch": _by_batch(fo.scatter_softmax),
    "grouped_by_batch": _by_batch(_grouped_softmax),
    "messages_by_batch": _by_batch(_neighbours),
}
QUICK = {
    "fastfood",
    "bilateral_slice",
    "softmax_by_batch",
    "logsumexp_by_batch",
    "messages_by_batch",
}


def in_cond(case, times, *tensors):
    return tf.cond(
        times > 0,
        lambda: tf.reduce_sum(tf.sin(case.function(*tensors))),
        lambda: tf.reduce_sum(tensors[0]),
    )


def in_while_loop(case, times, first, *others):
    def step(first, total):
        return 0.9 * first, total + tf.reduce_sum(tf.sin(case.function(first, *others)))

    return tf.while_loop(lambda *_: True, step, (first, 0.0), maximum_iterations=2)[1]


def in_function_in_cond(case, times, *tensors):
    specs = batch_specs(tensors)
    inner = tf.function(lambda *x: case.function(*x), input_signature=specs, autograph=False)
    return in_cond(case._replace(function=inner), times, *tensors)


def in_cond_in_loop(case, times, *tensors):
    inner = case._replace(function=lambda *x: in_cond(case, times, *x))
    return in_while_loop(inner, times, *tensors)


def batch_specs(tensors):
    return [tf.TensorSpec([None, *t.shape[1:]], t.dtype) for t in tensors]


def no_size_specs(tensors):
    return [tf.TensorSpec([None] * t.shape.rank, t.dtype) for t in tensors]


@contextlib.contextmanager
def unless_xla_cannot_lay_out(device):
    """XLA's GPU compiler fails so on many a `cond` of unknown sizes, with its own ops too."""
    try:
        yield
    except tf.errors.InternalError as error:
        if "GPU" in device and re.search("dynamic_padder.* select\\(", error.message):
            pytest.xfail("XLA cannot pad its own select in this cond on a GPU")
        if "GPU" not in device or "end-of-post-layout_assignment" not in error.message:
            raise
        own_ops = _by_batch(
            lambda y, index, _, num_segments: tf.math.unsorted_segment_sum(y, index, num_segments)
        )
        with pytest.raises(tf.errors.InternalError, match="end-of-post-layout_assignment"):
            check_gradients(own_ops, in_cond, no_size_specs)
        pytest.xfail("XLA cannot lay out this cond on a GPU")


def check_gradients(case, flow, specs_of):
    def step(times, *tensors):
        floats = tensors[: len(case.floats)]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            loss = flow(case, times, *tensors)
        return loss, tape.gradient(loss, floats, unconnected_gradients="zero")

    tensors = case.tensors()
    specs = [tf.TensorSpec([], tf.int64), *specs_of(tensors)]
    compiled = tf.function(step, input_signature=specs, jit_compile=True, autograph=False)
    for times in tf.constant([1, 0], tf.int64):
        assert_same(compiled(times, *tensors), step(times, *tensors))


@pytest.mark.parametrize("flow", [in_cond, in_while_loop])
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in BATCHED]
)
def test_gradients_of_control_flow_with_an_unknown_batch(name, flow, device):
    with unless_xla_cannot_lay_out(device):
        check_gradients(BATCHED[name], flow, batch_specs)


@pytest.mark.slow
@pytest.mark.parametrize("flow", [in_cond, in_while_loop])
@pytest.mark.parametrize("name", BATCHED)
def test_gradients_of_control_flow_with_no_size_known(name, flow, device):
    with unless_xla_cannot_lay_out(device):
        check_gradients(BATCHED[name], flow, no_size_specs)


@pytest.mark.parametrize("flow", [in_function_in_cond, in_cond_in_loop])
def test_gradients_of_nested_control_flow(flow, device):
    check_gradients(BATCHED["softmax_by_batch"], flow, batch_specs)


def test_a_shape_that_depends_on_data_is_right_or_raises(device):
    @tf.function(jit_compile=True)
    def masked(x, index):
        return fo.scatter_sum(x[index >= 0], index[index >= 0], num_segments=5)

    assert_same(masked(tf.ones(7), np.abs(INDEX)), np.float32([2, 1, 3, 0, 1]))
    with rejected("shape of (src|index) must not depend on data; pad it to a fixed size"):
        masked(tf.ones(7), INDEX)


def test_a_count_that_depends_on_data_is_right_or_raises(device):
    @tf.function(jit_compile=True)
    def count(x):
        return fo.scatter_sum(x, [0, 1, 0], num_segments=tf.shape(tf.where(x > 0))[0])

    assert_same(count(tf.constant([1.0, 2.0, 3.0])), np.float32([4, 2, 0]))
    with rejected("num_segments must be a scalar that follows from shapes or constants"):
        count(tf.constant([1.0, 2.0, -3.0]))


def test_a_bound_that_is_no_valid_size_is_explained():
    masked = tf.function(lambda x: fo.hadamard_transform(x[x > 0]), jit_compile=True)
    with rejected("shape of x must not depend on data"):
        masked(tf.constant([1.0, 2.0, -3.0]))


def test_boolean_mask_under_auto_clustering(monkeypatch):
    flags = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit --tf_xla_min_cluster_size=1"
    monkeypatch.setenv("TF_XLA_FLAGS", flags)
    run_python(
        """
        import tensorflow as tf, tf_fastops as fo
        from catalogue import CASES
        from scatter.cases import INDEX
        from support import assert_same

        def masked(case):
            def run(keep, *tensors):
                kept = [tf.boolean_mask(t, keep[: t.shape[0]]) for t in tensors]
                return case.with_gradients(*kept)

            tensors = [tf.concat([t[:1], t], 0) for t in case.tensors()]
            return run, [tf.range(30) > 0, *tensors]

        def counted(x, index):
            x, index = x[index >= 0], index[index >= 0]
            return fo.scatter_sum(x, index), fo.scatter_sum(x, index, 0, None, tf.size(x))

        names = ("bilateral_slice", "hadamard_transform", "mean", "from_index")
        cases = [masked(CASES[name]) for name in names]
        for function, arguments in [*cases, (counted, [tf.ones(7), tf.constant(INDEX)])]:
            traced = tf.function(function, autograph=False)
            expected = function(*arguments)
            for _ in range(3):  # a cluster is not always compiled the first time
                assert_same(traced(*arguments), expected)
        """
    )
