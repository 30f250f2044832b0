"""Quantisation of whole Keras models. It builds on the layers."""

from .quantize_model import quantize_model

__all__ = ["quantize_model"]
