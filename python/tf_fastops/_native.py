"""The loaded libraries."""

import ctypes
import re
import warnings
from typing import Any

from . import _loader

_binding = _loader.find_binding()

import tensorflow as tf  # noqa: E402  (the loader says what to install if it is missing)

_REINSTALL = "Install it again (pip install --force-reinstall --no-deps --no-cache-dir)"


def _remedy(complaint: str) -> str:
    """For a binding that is damaged, or was built for a newer C++ library than is loaded."""
    if old := re.search(r"(/[^:]*libstdc\+\+[^:]*): version .* not found", complaint):
        return (
            f"{old[1]} is older than the compiler that built it. In a conda environment, run "
            "`conda install -c conda-forge libstdcxx`; elsewhere, install it again from source"
        )
    return f"{_REINSTALL} from source" if _binding.parent == _loader.NATIVE else "Delete its folder"


try:
    ops = tf.load_op_library(str(_binding))
except tf.errors.NotFoundError as error:
    raise ImportError(
        f"tf-fastops cannot load {_binding} ({error.message}). {_remedy(error.message)}."
    ) from None
_kernels = ctypes.CDLL(str(_binding.with_name(_loader.KERNELS)))


def ask(question: str, *arguments: Any) -> str:
    """Call one of the kernel library's C functions, which answer in text."""
    function = _kernels[f"fastops_{question}"]
    function.restype = ctypes.c_char_p
    answer: str = function(*arguments).decode()
    if answer.startswith("!"):
        raise ValueError(answer[1:])
    return answer


def library_path() -> str:
    """Return the file that `tf.load_op_library` loads to define this package's ops.

    Example:
        >>> hasattr(tf.load_op_library(fo.library_path()), "fastops_segments")
        True
    """
    return str(_binding)


def build_info() -> dict[str, Any]:
    """Return what the loaded libraries were built for.

    The keys are `tensorflow` (a version), `cpu_target` (the vector instructions in use), `cuda`
    (a version, or None in a CPU-only build) and `cuda_architectures` (a list).

    Example:
        >>> fo.build_info()["tensorflow"] == tf.__version__
        True
    """
    built = _loader.built_with()
    return {
        "tensorflow": tf.__version__,
        "cpu_target": ask("cpu_target"),
        "cuda": built["cuda"] or None,
        "cuda_architectures": built["cuda_architectures"].split(),
    }


if build_info()["cuda"] is None and tf.config.list_physical_devices("GPU"):
    warnings.warn(
        "TensorFlow sees a GPU, but tf-fastops was built without CUDA, so its ops run on the CPU. "
        f"{_REINSTALL} without FASTOPS_CUDA=OFF.",
        stacklevel=2,
    )
