from .hadamard_dequantize import hadamard_dequantize
from .hadamard_fake_quantize import hadamard_fake_quantize
from .hadamard_quantize import hadamard_quantize
from .hadamard_transform import hadamard_transform
from .matrices import hadamard_matrix, random_signs
from .quantized import Quantized
from .quantized_matmul import quantized_matmul

__all__ = [
    "Quantized",
    "hadamard_dequantize",
    "hadamard_fake_quantize",
    "hadamard_matrix",
    "hadamard_quantize",
    "hadamard_transform",
    "quantized_matmul",
    "random_signs",
]
