"""Finds the binding for the installed TensorFlow, and has one built if there is none.

TensorFlow's C++ ABI changes between versions, so a binding serves only the one it was built for.
"""

import hashlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from types import ModuleType

from ._builder import KERNELS, NATIVE, build_once, is_usable

OLDEST_TENSORFLOW = (2, 20)
ENVIRONMENT_CACHE = Path(sys.prefix, "share", "tf-fastops")  # `tf-fastops build` fills it


def _tensorflow() -> ModuleType:
    if importlib.util.find_spec("tensorflow") is None:
        raise ImportError(
            "tf-fastops needs TensorFlow. Run `pip install tensorflow-cpu`, "
            "or `pip install 'tensorflow[and-cuda]'` for a GPU."
        )
    import tensorflow as tf

    if not hasattr(tf, "__version__"):
        raise ImportError(
            "TensorFlow's files are missing, as happens when one of tensorflow and tensorflow-cpu "
            "is removed after both were installed. Uninstall both, then install one."
        )
    if tuple(map(int, tf.__version__.split(".")[:2])) < OLDEST_TENSORFLOW:
        oldest = ".".join(map(str, OLDEST_TENSORFLOW))
        raise ImportError(
            f"tf-fastops needs TensorFlow {oldest} or later, not {tf.__version__}. Upgrade it."
        )
    return tf


def built_with() -> dict[str, str]:
    """What CMake recorded about the libraries in the package."""
    record: dict[str, str] = json.loads((NATIVE / "build.json").read_text())
    return record


def find_binding() -> Path:
    """Return the binding, which has the kernels beside it."""
    tf = _tensorflow()
    version: str = tf.__version__
    name = f"libtf_fastops_binding-{version}.so"
    if not (NATIVE / KERNELS).exists():
        raise ImportError(
            f"{NATIVE.parent} has no compiled kernels. Install the package with `pip install .`, "
            "or build it with CMake and import it from the build folder."
        )
    # Another maker's build of the same version has another ABI too.
    if (NATIVE / name).exists() and built_with()["tensorflow_commit"] == tf.__git_version__:
        return NATIVE / name
    key = f"{version}-{_fingerprint(tf.__git_version__)}"
    cached = _cache() / key / name
    for binding in (ENVIRONMENT_CACHE.resolve() / key / name, cached):
        if is_usable(binding):
            return binding
    try:
        build_once(cached, version)
    except OSError as error:
        raise ImportError(
            f"tf-fastops cannot keep its binding for TensorFlow {version} in {_cache()} "
            f"({error}). Set TF_FASTOPS_CACHE to a folder that only you can write to, or have "
            "the owner of this environment run `tf-fastops build`."
        ) from None
    return cached


def _cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TF_FASTOPS_CACHE") or Path(caches, "tf-fastops")).resolve()


def _fingerprint(tensorflow_commit: str) -> str:
    digest = hashlib.sha256(tensorflow_commit.encode())
    for path in [NATIVE / KERNELS, *sorted((NATIVE / "source").glob("**/*.*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
