import hypothesis
import pytest
import tensorflow as tf

import tf_fastops as fo

HAS_GPU = bool(tf.config.list_physical_devices("GPU")) and fo.build_info()["cuda"] is not None


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")
    parser.addoption("--slow", action="store_true", help="also run tests on huge tensors")
    parser.addoption("--examples", type=int, default=60, help="for each property test")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs --slow")
    hypothesis.settings.register_profile(
        "seeded",
        max_examples=config.getoption("--examples"),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if "slow" in item.keywords and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


def need_gpu(config):
    if not HAS_GPU:
        (pytest.fail if config.getoption("--require-gpu") else pytest.skip)("no GPU")


@pytest.fixture
def gpu(request):
    need_gpu(request.config)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    """Runs the test on each device. Without soft placement, nothing can fall back to the CPU."""
    if request.param == "gpu":
        need_gpu(request.config)
    name = f"/{request.param.upper()}:0"
    tf.config.set_soft_device_placement(False)
    with tf.device(name):
        yield name
    tf.config.set_soft_device_placement(True)


@pytest.fixture(params=[tf.float16, tf.bfloat16, tf.float32, tf.float64], ids=lambda t: t.name)
def dtype(request):
    return request.param


@pytest.fixture(params=["eager", "graph", "xla"])
def mode(request):
    """Wraps a function to run in each way that TensorFlow can."""
    if request.param == "eager":
        return lambda function: function
    return tf.function(jit_compile=request.param == "xla", autograph=False)


@pytest.fixture
def deterministic():
    from tensorflow.python.framework import config  # the public API cannot turn it off again

    config.enable_op_determinism()
    yield
    config.disable_op_determinism()
