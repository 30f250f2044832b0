"""Checks that Keras is set up as the layers need it."""

from .._internals import inside_keras_2_call

try:
    import keras
except ImportError as error:
    raise ImportError(
        f"tf-fastops cannot import Keras ({error}). It needs Keras's TensorFlow backend: set "
        "KERAS_BACKEND=tensorflow, which overrides ~/.keras/keras.json."
    ) from error


def check_backend() -> None:
    if (backend := keras.config.backend()) != "tensorflow":
        raise ValueError(f"Keras's backend is {backend}; set KERAS_BACKEND=tensorflow")


def refuse_keras_2(layer: keras.layers.Layer) -> None:
    """A Keras 2 model would call the layer, but neither train nor save its weights."""
    if layer.trainable and inside_keras_2_call():
        raise ValueError(
            f"{type(layer).__name__} is a Keras 3 layer inside a Keras 2 model, which would never "
            "train it. Unset TF_USE_LEGACY_KERAS, or call tf_fastops's functions in a layer of "
            "your own"
        )
