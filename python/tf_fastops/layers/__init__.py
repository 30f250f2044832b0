"""Keras 3 layers. Importing `tf_fastops` registers them for `keras.saving.load_model`."""

from . import _settings  # noqa: F401  (first: it says what to do if Keras cannot be imported)
from ._bilateral import BilateralGrid, BilateralSlice, BilateralSliceApply
from ._hadamard import Fastfood, Hadamard
from ._scatter import Gather, GatherScatter, Scatter, ScatterSoftmax

__all__ = [
    "BilateralGrid",
    "BilateralSlice",
    "BilateralSliceApply",
    "Fastfood",
    "Gather",
    "GatherScatter",
    "Hadamard",
    "Scatter",
    "ScatterSoftmax",
]
