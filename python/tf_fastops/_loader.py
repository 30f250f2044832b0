"""Finds the binding for the installed TensorFlow, and builds one if there is none.

TensorFlow's C++ ABI changes between versions, so a binding serves only the one it was built for.
"""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

NATIVE = Path(__file__).parent / "_lib"
KERNELS = "libtf_fastops_kernels.so"
OLDEST_TENSORFLOW = (2, 20)


def tensorflow_version() -> str:
    if importlib.util.find_spec("tensorflow") is None:
        raise ImportError(
            "tf-fastops needs TensorFlow. Run `pip install tensorflow-cpu`, "
            "or `pip install 'tensorflow[and-cuda]'` for a GPU."
        )
    import tensorflow as tf

    version: str = tf.__version__
    if tuple(map(int, version.split(".")[:2])) < OLDEST_TENSORFLOW:
        oldest = ".".join(map(str, OLDEST_TENSORFLOW))
        raise ImportError(
            f"tf-fastops needs TensorFlow {oldest} or later, not {version}. Upgrade it."
        )
    return version


def find_binding() -> Path:
    """Return the binding, which has the kernels beside it."""
    version = tensorflow_version()
    name = f"libtf_fastops_binding-{version}.so"
    if not (NATIVE / KERNELS).exists():
        raise ImportError(
            f"{NATIVE.parent} has no compiled kernels. Install the package with `pip install .`, "
            "or build it with CMake and import it from the build folder."
        )
    if (NATIVE / name).exists():
        return NATIVE / name
    folder = _cache() / f"{version}-{_fingerprint()}"
    if not folder.exists():
        try:
            _build_once(folder, version)
        except OSError as error:
            raise ImportError(
                f"tf-fastops cannot keep its binding for TensorFlow {version} in {folder.parent} "
                f"({error}). Set TF_FASTOPS_CACHE to a folder that you can write to."
            ) from None
    return folder / name


def _cache() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TF_FASTOPS_CACHE") or Path(caches, "tf-fastops")).absolute()


def _fingerprint() -> str:
    digest = hashlib.sha256()
    for path in [NATIVE / KERNELS, *sorted((NATIVE / "source").glob("**/*.*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _build_once(folder: Path, version: str) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        print(
            f"tf-fastops: building the binding for TensorFlow {version} into {folder}. "
            "This takes a minute or two, once.",
            file=sys.stderr,
            flush=True,
        )
        # A killed build leaves this behind. Its compilers may still run, so ours has a new name.
        for stale in folder.parent.glob(f"{folder.name}.*.partial"):
            shutil.rmtree(stale, ignore_errors=True)
        work = Path(f"{folder}.{os.getpid()}.partial")
        try:
            _compile(work, version)
            (work / "ready").rename(folder)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _compile(work: Path, version: str) -> None:
    ready = work / "ready"
    ready.mkdir(parents=True)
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
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            raise ImportError(
                f"tf-fastops could not build its binding for TensorFlow {version}. That needs a "
                "C++ compiler (install g++, or set CXX) and `pip install cmake ninja`.\n"
                f"{str(getattr(error, 'output', error))[-2000:]}"
            ) from None
