"""Bilateral slicing, Hadamard transforms and scatter reductions for TensorFlow."""

from ._bilateral import bilateral_slice, bilateral_slice_apply, bilateral_splat
from ._hadamard import hadamard_matrix, hadamard_transform, random_signs
from ._native import build_info, library_path
from ._scatter import (
    Segments,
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

__all__ = [
    "Segments",
    "bilateral_slice",
    "bilateral_slice_apply",
    "bilateral_splat",
    "build_info",
    "gather",
    "gather_scatter",
    "hadamard_matrix",
    "hadamard_transform",
    "library_path",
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
