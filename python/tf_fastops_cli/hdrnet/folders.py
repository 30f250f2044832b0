"""Finds the photographs in a folder and its sub-folders."""

import collections
import sys
from pathlib import Path

from ..files import Identity, identity
from ..photos import FORMATS, SUFFIXES


def photos_in(folder: Path, problems: list[str], leave_out: Path | None = None) -> list[Path]:
    """Hidden names are passed over. A folder that cannot be read is added to `problems`."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    photos: list[Path] = []
    others: collections.Counter[str] = collections.Counter()

    def search(parent: Path, closed: set[Identity]) -> None:
        closed = closed | {identity(parent)}  # a link may lead back up
        for path in sorted(parent.iterdir()):
            try:
                if path.name.startswith("."):
                    continue
                if path.is_dir():
                    if identity(path) not in closed:
                        search(path, closed)
                elif path.suffix.lower() in SUFFIXES:
                    photos.append(path)
                else:
                    others[path.suffix or path.name] += 1
            except OSError as error:
                problems.append(str(error))

    search(folder, {identity(leave_out)} if leave_out and leave_out.exists() else set())
    if others:
        kinds = ", ".join(f"{count} {kind}" for kind, count in others.items())
        print(f"Skipping what is not {FORMATS} in {folder}: {kinds}", file=sys.stderr)
    return photos
