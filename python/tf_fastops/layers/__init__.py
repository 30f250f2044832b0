"""Keras 3 layers. Importing `tf_fastops` registers them for `keras.saving.load_model`."""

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
