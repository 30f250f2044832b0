"""Finds files, and replaces them safely."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

Identity = tuple[int, int]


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
