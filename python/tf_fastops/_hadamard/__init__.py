from . import gradients as gradients
from .functions import hadamard_matrix, hadamard_transform, random_signs
from .quantization import Quantized, hadamard_dequantize, hadamard_fake_quantize, hadamard_quantize

__all__ = [
    "Quantized",
    "hadamard_dequantize",
    "hadamard_fake_quantize",
    "hadamard_matrix",
    "hadamard_quantize",
    "hadamard_transform",
    "random_signs",
]
