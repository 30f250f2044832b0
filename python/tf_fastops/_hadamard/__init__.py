from . import gradients as gradients
from .functions import hadamard_matrix, hadamard_transform, random_signs

__all__ = ["hadamard_matrix", "hadamard_transform", "random_signs"]
