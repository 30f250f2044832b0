from . import gradients as gradients
from .functions import (
    gather,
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
from .segments import Segments

__all__ = [
    "Segments",
    "gather",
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
