"""Before and after pairs: from a folder, or made from scikit-image's photographs."""

import functools
import math
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from tf_fastops_cli.photos import LUMA, read_photo, to_unit

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
_TRAINING_PHOTOS = ("astronaut", "coffee", "hubble_deep_field", "immunohistochemistry", "retina")
_HELD_OUT_PHOTOS = ("chelsea", "rocket", "stereo_motorcycle")
_CROPS_PER_PHOTO = 80

# Pairs are made when called, so that only one is in memory at full size.
Pair = Callable[[], tuple[np.ndarray, np.ndarray]]
Pairs = dict[str, Pair]


def photos_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    photos = []
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in SUFFIXES:
            photos.append(path)
        else:
            print(f"Skipping {path}: not a JPEG, PNG or TIFF file", file=sys.stderr)
    return photos


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in photos_in(folder):
        if (first := found.setdefault(path.stem.casefold(), path)) != path:
            raise ValueError(f"{first} and {path} have the same name; keep one of them")
    return found


def _read_pair(before_path: Path, after_path: Path) -> tuple[np.ndarray, np.ndarray]:
    before, after = read_photo(before_path), read_photo(after_path)
    if before.shape != after.shape:
        raise ValueError(
            f"{before_path} is {before.shape[1]}×{before.shape[0]} but {after_path} is "
            f"{after.shape[1]}×{after.shape[0]}; a pair must line up pixel for pixel"
        )
    return before, after


def from_folder(folder: Path) -> tuple[Pairs, Pairs]:
    """The pairs in `before/` and `after/`: those to train on, and a tenth that is held out."""
    before, after = _by_name(folder / "before"), _by_name(folder / "after")
    unpaired = [
        f"{path} has no partner in {folder / side}"
        for own, other, side in ((before, after, "after"), (after, before, "before"))
        for name, path in own.items()
        if name not in other
    ]
    if unpaired:
        raise ValueError("\n".join(unpaired))
    if len(before) < 2:
        raise ValueError(f"{folder} needs two pairs or more, to hold one out; it has {len(before)}")
    # By a hash, so that the held-out pairs are not all from one shoot.
    names = sorted(before, key=lambda name: zlib.crc32(name.encode(errors="replace")))
    held = math.ceil(len(names) / 10)

    def pairs(names: list[str]) -> Pairs:
        return {before[n].stem: functools.partial(_read_pair, before[n], after[n]) for n in names}

    return pairs(names[held:]), pairs(names[:held])


def _retouched(photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pair whose edit lifts dark regions, then adds saturation and contrast."""
    luma = (photo @ LUMA)[..., None]
    small = cv2.resize(luma, (64, 64), interpolation=cv2.INTER_AREA)
    surround = cv2.resize(cv2.GaussianBlur(small, (0, 0), 4), photo.shape[1::-1])[..., None]
    lifted = np.clip((luma + 1.3 * (photo - luma)) * np.sqrt(0.5 / (surround + 0.08)), 0, 1)
    return photo, 0.5 * lifted + 0.5 * lifted**2 * (3 - 2 * lifted)


@functools.cache
def _bundled(name: str) -> np.ndarray:
    pixels = getattr(skimage.data, name)()
    return to_unit(pixels[0] if isinstance(pixels, tuple) else pixels)


def _random_pair(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A crop with other colours and exposure: five photographs alone show too few of them."""
    photo, rng = _bundled(name), np.random.default_rng([seed, zlib.crc32(name.encode())])
    height, width = (int(size * rng.uniform(0.3, 1)) for size in photo.shape[:2])
    top, left = rng.integers(len(photo) - height + 1), rng.integers(photo.shape[1] - width + 1)
    crop = photo[top : top + height, left : left + width, rng.permutation(3)]
    grey = crop.mean(-1, keepdims=True)
    crop = (grey + rng.uniform(0.3, 1) * (crop - grey)) ** rng.uniform(0.6, 1.6)
    return _retouched(np.minimum(crop * rng.uniform(0.5, 1.2), 1))


def _whole_pair(name: str) -> tuple[np.ndarray, np.ndarray]:
    return _retouched(_bundled(name))


def from_scikit_image() -> tuple[Pairs, Pairs]:
    """Pairs to train on, and pairs of other photographs that are held out."""
    training: Pairs = {
        f"{name} {seed}": functools.partial(_random_pair, name, seed)
        for name in _TRAINING_PHOTOS
        for seed in range(_CROPS_PER_PHOTO)
    }
    return training, {name: functools.partial(_whole_pair, name) for name in _HELD_OUT_PHOTOS}
