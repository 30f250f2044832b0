from . import gradients as gradients
from .functions import bilateral_slice, bilateral_slice_apply, bilateral_splat

__all__ = ["bilateral_slice", "bilateral_slice_apply", "bilateral_splat"]
