"""Builds a binding from the source in the package, safely beside other processes."""

import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

NATIVE = Path(__file__).parent / "_lib"
KERNELS = "libtf_fastops_kernels.so"


def is_whole(binding: Path) -> bool:
    """Cache cleaners delete files, and may leave their folder."""
    return all(os.access(path, os.R_OK) for path in (binding, binding.with_name(KERNELS)))


def build_once(binding: Path, version: str) -> None:
    folder = binding.parent
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_whole(binding):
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
                "C++ compiler (install g++, or set CXX) and `pip install cmake ninja`. If you have "
                "those, this TensorFlow may need a newer tf-fastops.\n"
                f"{str(getattr(error, 'output', error))[-2000:]}"
            ) from None
    return ready
