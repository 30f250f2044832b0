"""Checks that Keras is set up as the layers need it."""

import os

try:
    import keras
except ImportError as error:
    raise ImportError(
        f"tf-fastops cannot import Keras ({error}). It needs Keras's TensorFlow backend: set "
        "KERAS_BACKEND=tensorflow, which overrides ~/.keras/keras.json."
    ) from error


def check_settings() -> None:
    """Raises where a layer would seem to work, but not be part of its model."""
    if (backend := keras.config.backend()) != "tensorflow":
        raise ValueError(f"Keras's backend is {backend}; set KERAS_BACKEND=tensorflow")
    if os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True"):  # as TensorFlow reads it
        raise ValueError(
            "TF_USE_LEGACY_KERAS makes tf.keras Keras 2, which would never train or save the "
            "weights of a Keras 3 layer. Unset it, or call tf_fastops's functions in a layer of "
            "your own"
        )
