from . import gradients as gradients
from . import hdrnet as hdrnet
from . import photograph_gradients as photograph_gradients
from .fitting import fit_bilateral_grid
from .functions import bilateral_slice, bilateral_slice_apply, bilateral_splat
from .photographs import apply_bilateral_grid, apply_lut, bilateral_filter, total_variation

__all__ = [
    "apply_bilateral_grid",
    "apply_lut",
    "bilateral_filter",
    "bilateral_slice",
    "bilateral_slice_apply",
    "bilateral_splat",
    "fit_bilateral_grid",
    "total_variation",
]
