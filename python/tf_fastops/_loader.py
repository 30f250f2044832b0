"""Finds the binding for the installed TensorFlow, and builds one if there is none.

TensorFlow's C++ ABI changes between versions, so a binding serves only the one it was built for.
"""

import fcntl
import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

NATIVE = Path(__file__).parent / "_lib"
KERNELS = "libtf_fastops_kernels.so"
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
    for binding in (ENVIRONMENT_CACHE / key / name, cached):
        if _is_whole(binding):
            return binding
    try:
        _build_once(cached, version)
    except OSError as error:
        raise ImportError(
            f"tf-fastops cannot keep its binding for TensorFlow {version} in {_cache()} "
            f"({error}). Set TF_FASTOPS_CACHE to a folder that you can write to, or have the "
            "owner of this environment run `tf-fastops build`."
        ) from None
    return cached


def _cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TF_FASTOPS_CACHE") or Path(caches, "tf-fastops")).absolute()


def _fingerprint(tensorflow_commit: str) -> str:
    digest = hashlib.sha256(tensorflow_commit.encode())
    for path in [NATIVE / KERNELS, *sorted((NATIVE / "source").glob("**/*.*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _is_whole(binding: Path) -> bool:
    """Cache cleaners delete files, and may leave their folder."""
    return all(os.access(path, os.R_OK) for path in (binding, binding.with_name(KERNELS)))


def _build_once(binding: Path, version: str) -> None:
    folder = binding.parent
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_whole(binding):
            return
        print(
            f"tf-fastops: building the binding for TensorFlow {version} into {folder}. "
            "This takes a minute or two, once.",
            file=sys.stderr,
            flush=True,
        )
        # A killed build leaves a partial folder. Its compilers may still run, so ours is a new one.
        for stale in [folder, *folder.parent.glob(f"{folder.name}.*.partial")]:
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(".partial", f"{folder.name}.", folder.parent) as work:
            _compile(Path(work), version).rename(folder)


def _compile(work: Path, version: str) -> Path:
    ready = work / "ready"
    ready.mkdir()
    shutil.copy(NATIVE / KERNELS, ready)
    # CMake and Ninja are dependencies, but an environment need not be activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    configure = [
        *("-S", str(NATIVE / "source" / "tensorflow"), "-B", str(work), "-G", "Ninja"),
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DFASTOPS_KERNELS={ready / KERNELS}",
        f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={ready}",
    ]
    for arguments in (configure, ["--build", str(work)]):
        try:
            subprocess.run(
                ["cmake", *arguments],
                env={**os.environ, "PATH": path},
                check=True,
                text=True,
                errors="replace",
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            raise ImportError(
                f"tf-fastops could not build its binding for TensorFlow {version}. That needs a "
                "C++ compiler (install g++, or set CXX) and `pip install cmake ninja`.\n"
                f"{str(getattr(error, 'output', error))[-2000:]}"
            ) from None
    return ready
