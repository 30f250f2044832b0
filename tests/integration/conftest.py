import keras
import pytest
import tensorflow as tf


@pytest.fixture
def full_precision():
    """Without TensorFloat-32, Keras's own layers give on a GPU what they give on a CPU."""
    tf.config.experimental.enable_tensor_float_32_execution(False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
