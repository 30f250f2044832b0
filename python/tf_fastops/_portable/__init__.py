"""The same functions from TensorFlow's own ops, and export through them."""

from .context import portable
from .exporting import export

__all__ = ["export", "portable"]
