from . import gradients as gradients
from . import message_gradients as message_gradients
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
from .graph.batching import batch_graphs
from .graph.functions import edge_dot, gather_scatter, graph_attention
from .segments import Segments

__all__ = [
    "Segments",
    "batch_graphs",
    "edge_dot",
    "gather",
    "gather_scatter",
    "graph_attention",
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
