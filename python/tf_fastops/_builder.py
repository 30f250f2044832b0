"""Builds a binding from the source in the package, safely beside other processes."""

import fcntl
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ._trust import open_to_others

# In an editable install the package has two folders: the source, and what was built.
_FOLDERS = [Path(folder, "_lib") for folder in sys.modules["tf_fastops"].__path__]
NATIVE = next(filter(Path.is_dir, _FOLDERS), _FOLDERS[0])
KERNELS = "libtf_fastops_kernels.so"


def is_usable(binding: Path) -> bool:
    """Whole, as cache cleaners delete files and leave their folder, and safe to load."""
    files = binding, binding.with_name(KERNELS)
    # A link could be turned elsewhere after this look.
    return all(
        os.access(file, os.R_OK) and file == file.resolve() and not open_to_others(file)
        for file in files
    )


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o644)


def build_once(binding: Path, version: str) -> None:
    folder = binding.parent
    for missing in [parent for parent in reversed(folder.parents) if not parent.exists()]:
        missing.mkdir(0o755, exist_ok=True)
    if exposed := open_to_others(folder.parent):
        raise PermissionError(f"another user can write to {exposed}")
    with open(f"{folder}.lock", "a", opener=_without_following) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_usable(binding):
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


def _folders_of(program: str) -> list[str]:
    """Where pip put that dependency's program, which need not be on the PATH."""
    files = (f for each in importlib.metadata.distributions(name=program) for f in each.files or ())
    return [str(Path(file.locate()).parent) for file in files if file.name == program]


def _compile(work: Path, version: str) -> Path:
    ready = work / "ready"
    ready.mkdir(0o755)
    shutil.copy(NATIVE / KERNELS, ready)
    folders = [*_folders_of("cmake"), *_folders_of("ninja"), os.environ.get("PATH", os.defpath)]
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
                env={**os.environ, "PATH": os.pathsep.join(folders)},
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
    for library in ready.iterdir():
        library.chmod(0o755)  # whatever the umask
    return ready
