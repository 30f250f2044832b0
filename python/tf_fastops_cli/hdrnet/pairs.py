"""Before and after pairs from a folder."""

import functools
import hashlib
import math
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import photos
from .alignment import misalignment
from .folders import photos_in

# Pairs are made when called, so that only one is in memory at full size.
Pair = Callable[[], tuple[np.ndarray, np.ndarray]]
Pairs = dict[str, Pair]


def _name(path: Path, folder: Path) -> str:
    return str(path.relative_to(folder).with_suffix(""))


def _by_name(folder: Path, problems: list[str]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in photos_in(folder, problems):
        if (first := found.setdefault(_name(path, folder).casefold(), path)) != path:
            raise ValueError(f"{first} and {path} have the same name; keep one of them")
    return found


def _read(path: Path) -> np.ndarray:
    photo = photos.read(path)
    if len(photo.contents.pages) > 1:
        raise ValueError(f"{path} has several pages; a pair is two single pictures")
    return photos.to_unit(photo.pixels)


def _read_pair(before_path: Path, after_path: Path) -> tuple[np.ndarray, np.ndarray]:
    before, after = map(_read, (before_path, after_path))
    if before.shape != after.shape:
        raise ValueError(
            f"{before_path} is {before.shape[1]}×{before.shape[0]} but {after_path} is "
            f"{after.shape[1]}×{after.shape[0]}; a pair must line up pixel for pixel"
        )
    if fault := misalignment(before, after):
        raise ValueError(f"{after_path} does not line up with {before_path}: it seems {fault}")
    return before, after


def _fingerprint(pairs: list[tuple[Path, Path]]) -> str:
    """Of the files' contents, so that a folder may move."""
    digests = (
        b"".join(hashlib.sha256(path.read_bytes()).digest() for path in pair) for pair in pairs
    )
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def from_folder(folder: Path) -> tuple[Pairs, Pairs, str]:
    """The pairs of a folder: those to train on, a tenth that is held out, and a fingerprint."""
    problems: list[str] = []
    before, after = _by_name(folder / "before", problems), _by_name(folder / "after", problems)
    problems += [
        f"{path} has no partner in {folder / side}"
        for own, other, side in ((before, after, "after"), (after, before, "before"))
        for name, path in own.items()
        if name not in other
    ]
    if problems:
        raise ValueError("\n".join(problems))
    if len(before) < 2:
        raise ValueError(f"{folder} needs two pairs or more, to hold one out; it has {len(before)}")
    # By a hash, so that the held-out pairs are not all from one shoot.
    names = sorted(before, key=lambda name: zlib.crc32(name.encode(errors="replace")))
    held = math.ceil(len(names) / 10)

    def pairs(names: list[str]) -> Pairs:
        return {
            _name(before[n], folder / "before"): functools.partial(_read_pair, before[n], after[n])
            for n in names
        }

    return (
        pairs(names[held:]),
        pairs(names[:held]),
        _fingerprint([(before[n], after[n]) for n in names]),
    )
