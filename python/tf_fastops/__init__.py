"""Bilateral slicing, Hadamard transforms and scatter reductions for TensorFlow."""

from . import _native  # noqa: F401  (the loader first: it says if TensorFlow is missing)

# isort: split
from . import _bilateral, _hadamard, _scatter, layers, models
from ._bilateral import *  # noqa: F403
from ._hadamard import *  # noqa: F403
from ._native import build_info, library_path
from ._portable import export, portable
from ._scatter import *  # noqa: F403
from .layers._rotating import rotate_dense

__all__ = ["build_info", "export", "layers", "library_path", "models", "portable", "rotate_dense"]
__all__ += _bilateral.__all__ + _hadamard.__all__ + _scatter.__all__
