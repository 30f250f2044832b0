"""Bilateral slicing, Hadamard transforms and scatter reductions for TensorFlow."""

from ._native import build_info, library_path  # first: the loader says if TensorFlow is missing

# isort: split
from . import layers, models
from ._bilateral.apply_bilateral_grid import apply_bilateral_grid
from ._bilateral.apply_lut import apply_lut
from ._bilateral.bilateral_filter import bilateral_filter
from ._bilateral.bilateral_slice import bilateral_slice
from ._bilateral.bilateral_slice_apply import bilateral_slice_apply
from ._bilateral.bilateral_splat import bilateral_splat
from ._bilateral.fit_bilateral_grid import fit_bilateral_grid
from ._bilateral.lut_files import read_lut, write_lut
from ._bilateral.total_variation import total_variation
from ._export import export
from ._graph import stored as _stored  # noqa: F401  (it registers gradients)
from ._graph.batch_graphs import batch_graphs, graph_inputs
from ._graph.edge_dot import edge_dot
from ._graph.gather_scatter import gather_scatter
from ._graph.graph_attention import graph_attention
from ._graph.knn_graph import knn_graph
from ._graph.radius_graph import radius_graph
from ._graph.segment_matmul import segment_matmul
from ._hadamard import (
    Quantized,
    hadamard_dequantize,
    hadamard_fake_quantize,
    hadamard_matrix,
    hadamard_quantize,
    hadamard_transform,
    quantized_matmul,
    random_signs,
)
from ._primitive import portable
from ._quantizing import quantize_model
from ._scatter.gather import gather
from ._scatter.scatter import scatter
from ._scatter.scatter_softmax import scatter_log_softmax, scatter_softmax
from ._scatter.segments import Segments
from ._scatter.shorthands import (
    scatter_logsumexp,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_prod,
    scatter_std,
    scatter_sum,
)
from .layers._rotating import rotate_dense

__all__ = [
    "Quantized",
    "Segments",
    "apply_bilateral_grid",
    "apply_lut",
    "batch_graphs",
    "bilateral_filter",
    "bilateral_slice",
    "bilateral_slice_apply",
    "bilateral_splat",
    "build_info",
    "edge_dot",
    "export",
    "fit_bilateral_grid",
    "gather",
    "gather_scatter",
    "graph_attention",
    "graph_inputs",
    "hadamard_dequantize",
    "hadamard_fake_quantize",
    "hadamard_matrix",
    "hadamard_quantize",
    "hadamard_transform",
    "knn_graph",
    "layers",
    "library_path",
    "models",
    "portable",
    "quantize_model",
    "quantized_matmul",
    "radius_graph",
    "random_signs",
    "read_lut",
    "rotate_dense",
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
    "segment_matmul",
    "total_variation",
    "write_lut",
]
