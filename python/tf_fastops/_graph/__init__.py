from . import gradients as gradients
from . import message_gradients as message_gradients
from .batching import batch_graphs
from .functions import edge_dot, gather_scatter, graph_attention

__all__ = ["batch_graphs", "edge_dot", "gather_scatter", "graph_attention"]
