"""Finds the photographs in a folder and its sub-folders."""

import collections
import re
import sys
from pathlib import Path

from ..files import Identity, identity
from ..photos import FORMATS, SUFFIXES

_OTHER_PICTURES = re.compile(
    r"\.(3fr|arw|bmp|cr[23w]|dng|exr|gif|hdr|hei[cf]|hif|iiq|j2k|jp2|jxl|mpo|nef|nrw|orf|pef|p[gp]m"
    r"|ps[bd]|ra[fw]|rw[2l]|srw|tga|x3f)",
    re.IGNORECASE,
)


def photos_in(folder: Path, problems: list[str], leave_out: Path | None = None) -> list[Path]:
    """Hidden names are passed over. What cannot be read is added to `problems`.

    A picture in another format is not, if it has a twin that can, as a camera's raw file has.
    """
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    photos: list[Path] = []
    others: collections.Counter[str] = collections.Counter()

    def search(parent: Path, closed: set[Identity]) -> None:
        closed = closed | {identity(parent)}  # a link may lead back up
        paths = sorted(parent.iterdir())
        readable = {path.stem for path in paths if path.suffix.lower() in SUFFIXES}
        for path in paths:
            try:
                if path.name.startswith("."):
                    continue
                if path.is_dir():
                    if identity(path) not in closed:
                        search(path, closed)
                elif path.suffix.lower() in SUFFIXES:
                    photos.append(path)
                elif _OTHER_PICTURES.fullmatch(path.suffix) and path.stem not in readable:
                    problems.append(f"{path} is not a {FORMATS} file; convert it first")
                else:
                    others[path.suffix or path.name] += 1
            except OSError as error:
                problems.append(str(error))

    search(folder, {identity(leave_out)} if leave_out and leave_out.exists() else set())
    if others:
        kinds = ", ".join(f"{count} {kind}" for kind, count in others.items())
        print(f"Skipping what is not {FORMATS} in {folder}: {kinds}", file=sys.stderr)
    return photos
