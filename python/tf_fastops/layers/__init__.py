"""Keras 3 layers. Importing `tf_fastops` registers them for `keras.saving.load_model`."""

from . import _settings  # noqa: F401  (first: it says what to do if Keras cannot be imported)

# isort: split
from ._attention import GraphAttention
from ._batches import PoolGraphs
from ._bilateral import LUT, BilateralGrid, BilateralSlice, BilateralSliceApply
from ._graph import EdgeDot, GatherScatter
from ._hadamard import Fastfood, Hadamard
from ._scatter import Gather, Scatter, ScatterSoftmax
from ._segment_dense import SegmentDense

__all__ = [
    "LUT",
    "BilateralGrid",
    "BilateralSlice",
    "BilateralSliceApply",
    "EdgeDot",
    "Fastfood",
    "Gather",
    "GatherScatter",
    "GraphAttention",
    "Hadamard",
    "PoolGraphs",
    "Scatter",
    "ScatterSoftmax",
    "SegmentDense",
]
