from . import gradients as gradients
from . import message_gradients as message_gradients
from .batch_graphs import batch_graphs, graph_inputs
from .functions import edge_dot, gather_scatter, graph_attention
from .knn_graph import knn_graph
from .radius_graph import radius_graph
from .segment_matmul import segment_matmul

__all__ = [
    "batch_graphs",
    "edge_dot",
    "gather_scatter",
    "graph_attention",
    "graph_inputs",
    "knn_graph",
    "radius_graph",
    "segment_matmul",
]
