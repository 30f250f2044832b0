"""Finds files, and replaces them safely."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

Identity = tuple[int, int]
_MARK = "user.tf-fastops"


def identity(path: Path) -> Identity:
    """The same for every name and link of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as beside:
        yield (draft := Path(beside, path.name))
        draft.replace(path)


def mark(path: Path) -> None:
    """Note that we wrote this file, as it is now. Some file systems keep no such attribute."""
    with contextlib.suppress(OSError):
        os.setxattr(path, _MARK, b"%d" % path.stat().st_mtime_ns)


def is_marked(path: Path) -> bool:
    try:
        return os.getxattr(path, _MARK) == b"%d" % path.stat().st_mtime_ns
    except OSError:
        return False
