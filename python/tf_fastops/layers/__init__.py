"""Keras 3 layers. Importing `tf_fastops` registers them for `keras.saving.load_model`."""

from . import _settings  # noqa: F401  (first: it says what to do if Keras cannot be imported)

# isort: split
from . import _bilateral, _graph, _hadamard, _scatter
from ._bilateral import *  # noqa: F403
from ._graph import *  # noqa: F403
from ._hadamard import *  # noqa: F403
from ._scatter import *  # noqa: F403

__all__ = _bilateral.__all__ + _graph.__all__ + _hadamard.__all__ + _scatter.__all__
