"""Options and fixtures. TensorFlow is imported late, since the tests in `*/kernels` run without."""

import os

import hypothesis
import pytest

import harness

# Several processes share the GPU: pytest's workers, and those that tests start.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")
    parser.addoption(
        "--require-packages", action="store_true", help="fail, not skip, without a package"
    )
    parser.addoption("--slow", action="store_true", help="also run the long tests")
    parser.addoption("--examples", type=int, default=60, help="for each property test")


def pytest_configure(config):
    hypothesis.settings.register_profile(
        "seeded",
        max_examples=config.getoption("--examples"),
        derandomize=True,
        deadline=None,
        phases=set(hypothesis.Phase) - {hypothesis.Phase.explain},  # it can take many minutes
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before pytest-xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("huge"):
            item.add_marker("slow")
            item.add_marker(pytest.mark.xdist_group("huge"))
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip("needs --slow"))


def _unless_a_package_is_missing(report, config):
    is_missing = report.skipped and "could not import" in str(report.longrepr)  # by importorskip
    if is_missing and config.getoption("--require-packages"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unless_a_package_is_missing((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unless_a_package_is_missing((yield), collector.config)


def need_gpu(config):
    if not harness.gpu_name():
        (pytest.fail if config.getoption("--require-gpu") else pytest.skip)("no GPU")


@pytest.fixture
def gpu(request):
    need_gpu(request.config)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    """Runs the test on each device. Without soft placement, nothing can fall back to the CPU."""
    import tensorflow as tf

    if request.param == "gpu":
        need_gpu(request.config)
    name = f"/{request.param.upper()}:0"
    tf.config.set_soft_device_placement(False)
    with tf.device(name):
        yield name
    tf.config.set_soft_device_placement(True)


@pytest.fixture(params=["float16", "bfloat16", "float32", "float64"])
def dtype(request):
    import tensorflow as tf

    return tf.as_dtype(request.param)


@pytest.fixture(params=["eager", "graph", "xla"])
def mode(request):
    """Wraps a function to run in each way that TensorFlow can."""
    import tensorflow as tf

    if request.param == "eager":
        return lambda function: function
    return tf.function(jit_compile=request.param == "xla", autograph=False)


@pytest.fixture
def deterministic():
    from tensorflow.python.framework import config  # the public API cannot turn it off again

    config.enable_op_determinism()
    yield
    config.disable_op_determinism()


@pytest.fixture(params=[False, True], ids=["cpu", "gpu"])
def on_gpu(request):
    """As `device`, for tests that run the kernels through the harness."""
    if request.param:
        need_gpu(request.config)
    return request.param


@pytest.fixture
def full_precision():
    """Without TensorFloat-32, matrix products give on a GPU what they give on a CPU."""
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    import keras

    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
