"""Every function and gradient in each way that TensorFlow can trace it."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue import CASES, every_case, every_case_and_preparation
from integration.processes import run_python
from scatter.cases import INDEX
from support import assert_same, our_ops


@every_case_and_preparation
def test_xla_runs_our_kernels(case, device):
    tensors = case.tensors()
    compiled = tf.function(case.with_gradients, jit_compile=True, autograph=False)
    assert_same(compiled(*tensors), case.with_gradients(*tensors))
    program = compiled.experimental_get_compiler_ir(*tensors)("hlo")
    names = our_ops(compiled.get_concrete_function(*tensors).graph.as_graph_def())
    assert names
    calls = [line for line in program.splitlines() if "custom-call(" in line]
    for name in names:
        assert any(f'"{name}' in line for line in calls), name


@every_case_and_preparation
@pytest.mark.parametrize("ranked", [True, False], ids=["unknown_sizes", "unknown_ranks"])
def test_unknown_shapes(case, ranked, device):
    tensors = case.tensors()
    specs = [tf.TensorSpec([None] * t.shape.rank if ranked else None, t.dtype) for t in tensors]
    traced = tf.function(lambda *x: case.with_gradients(*x), autograph=False)
    assert_same(traced.get_concrete_function(*specs)(*tensors), case.with_gradients(*tensors))


def test_xla_compiles_unknown_sizes_for_each_shape(device):
    specs = [tf.TensorSpec([None, 2]), *[tf.TensorSpec([None], tf.int64)] * 2]

    @tf.function(input_signature=specs, jit_compile=True)
    def neighbours(values, source, target):
        return fo.gather_scatter(values, source, target, tf.shape(values)[0])

    for n in (3, 5):
        values = np.arange(2 * n, dtype=np.float32).reshape(n, 2)
        assert_same(neighbours(values, np.arange(n), np.arange(n)[::-1]), values[::-1])


@pytest.mark.parametrize("validate", [False, True])
def test_only_calls_that_never_wait_may_join_a_cuda_graph(validate, device):
    @tf.function(jit_compile=True)
    def layers(x, index):
        for _ in range(6):  # XLA makes a graph only of several calls in a row
            x = fo.scatter_sum(fo.hadamard_transform(x), index, 0, None, 7, validate=validate)
        return x

    rng = np.random.default_rng(0)
    for _ in range(3):  # recorded, then replayed on other buffers
        x, index = tf.constant(rng.random((7, 2), np.float32)), tf.constant(rng.permutation(INDEX))
        assert_same(layers(x, index), layers.python_function(x, index))
    program = layers.experimental_get_compiler_ir(x, index)("hlo")
    assert "tf_fastops_queued" in program
    assert ("tf_fastops_waiting" in program) == validate


@every_case_and_preparation
def test_tf_data(case, full_precision):
    tensors = case.tensors()
    dataset = tf.data.Dataset.from_tensors(tuple(tensors)).repeat(3)
    results = list(dataset.map(lambda *x: case.with_gradients(*x), num_parallel_calls=2))
    assert_same(results, [case.with_gradients(*tensors)] * 3)


def test_segments_pass_through_tf_data():
    dataset = tf.data.Dataset.range(1, 4).map(lambda n: fo.Segments.from_index(tf.range(n) // 2))
    count = tf.function(lambda s: fo.scatter_sum(tf.ones(tf.shape(s.indices)), s))
    assert [count(segments).numpy().tolist() for segments in dataset] == [[1], [2], [2, 1]]


def test_autograph_has_no_complaint(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    for case in CASES.values():
        traced = tf.function(lambda *x, case=case: case.function(*x))
        assert_same(traced(*case.tensors()), case.function(*case.tensors()))
    layer, x = fo.layers.BilateralGrid(1), tf.ones([1, 2, 2, 3])
    assert_same(tf.function(lambda x: layer([x, tf.constant([0])]))(x), x)


def _jacobians(case, **options):
    tensors = case.tensors(tf.float64)
    floats = tensors[: len(case.floats)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(floats)
        output = case.function(*tensors)
    return tape.jacobian(output, floats, **options)


@every_case
def test_jacobian(case, full_precision):
    with fo.portable():
        expected = _jacobians(case, experimental_use_pfor=False)
    assert_same(_jacobians(case), expected, 1e-6 if case.sums_in_float32 else 1e-10)


@every_case
@pytest.mark.parametrize("traced", [False, True], ids=["eager", "around a trace"])
def test_forward_accumulator(case, device, traced):
    if not case.smooth:
        pytest.skip("it rounds")
    rng = np.random.default_rng(1)
    steps = [rng.normal(size=x.shape) for x in case.floats]
    tensors = case.tensors(tf.float64)
    floats, indices = tensors[: len(steps)], tensors[len(steps) :]
    with tf.autodiff.ForwardAccumulator(floats, list(map(tf.constant, steps))) as accumulator:
        output = (tf.function(case.function, autograph=False) if traced else case.function)(
            *tensors
        )
    ahead, behind = (
        case.function(*[x + by * step for x, step in zip(floats, steps, strict=True)], *indices)
        for by in (1e-6, -1e-6)
    )
    assert_same(accumulator.jvp(output), (ahead - behind) / 2e-6, 1e-6)


@pytest.mark.slow
def test_v1_graphs_run_through_a_bare_load_op_library(tmp_path, full_precision):
    with tf.Graph().as_default() as graph:
        for name, case in CASES.items():
            inputs = [tf.compat.v1.placeholder_with_default(t, t.shape) for t in case.tensors()]
            for i, output in enumerate(case.with_gradients(*inputs)):
                tf.identity(output, f"result_{name}_{i}")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    run_python(
        """
        import os, pathlib, sys
        sys.modules["tf_fastops"] = None  # importing it now fails
        import numpy as np, tensorflow.compat.v1 as tf
        tf.disable_eager_execution()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        library = tf.load_op_library(sys.argv[1])
        os.chdir(sys.argv[2])
        graph = tf.GraphDef.FromString(pathlib.Path("graph.pb").read_bytes())
        tf.import_graph_def(graph, name="")
        wanted = {n.name: n.name + ":0" for n in graph.node if n.name.startswith("result_")}
        cells = np.arange(12, dtype=np.float32).reshape(1, 1, 1, 1, 12)
        wanted["hdrnet"] = library.bilateral_slice_apply(
            cells, [[[0.5]]], [[[[1.0, 2.0, 3.0]]]], has_offset=True
        )
        with tf.Session() as session:
            np.savez("results.npz", **session.run(wanted))
        """,
        fo.library_path(),
        tmp_path,
    )
    results = np.load(tmp_path / "results.npz")
    np.testing.assert_array_equal(results["hdrnet"].ravel(), [11, 39, 67])
    for name, case in CASES.items():
        for i, expected in enumerate(case.with_gradients(*case.tensors())):
            assert_same(results[f"result_{name}_{i}"], expected)
