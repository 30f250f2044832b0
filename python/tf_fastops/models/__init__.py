"""Keras 3 models. Importing `tf_fastops` registers them for `keras.saving.load_model`."""

from ._hdrnet import HDRnet

__all__ = ["HDRnet"]
