"""Bilateral slicing, Hadamard transforms and scatter reductions for TensorFlow."""

from . import _native, layers  # noqa: F401  (the loader first: it says if TensorFlow is missing)
from ._bilateral import bilateral_slice, bilateral_slice_apply, bilateral_splat
from ._hadamard import hadamard_matrix, hadamard_transform, random_signs
from ._native import build_info, library_path
from ._portable import export, portable
from ._scatter.functions import (
    gather,
    gather_scatter,
    scatter,
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_prod,
    scatter_softmax,
    scatter_std,
    scatter_sum,
)
from ._scatter.segments import Segments

__all__ = [
    "Segments",
    "bilateral_slice",
    "bilateral_slice_apply",
    "bilateral_splat",
    "build_info",
    "export",
    "gather",
    "gather_scatter",
    "hadamard_matrix",
    "hadamard_transform",
    "layers",
    "library_path",
    "portable",
    "random_signs",
    "scatter",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_prod",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
]
