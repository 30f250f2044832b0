"""Tells whether an edit still lines up with its photograph. No edit of colour turns an edge."""

from collections.abc import Callable

import numpy as np

_SIDE = 192  # of the views that are compared
_LEAST_AGREEMENT, _CLEARLY_BETTER = 0.2, 0.1
_TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "upside down": lambda x: x[::-1, ::-1],
    "mirrored": lambda x: x[:, ::-1],
    "flipped": lambda x: x[::-1],
    "turned to the right": np.rot90,
    "turned to the left": lambda x: np.rot90(x, -1),
}


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    step = max(min(image.shape[:2]) // side, 1)
    height, width = (size // step for size in image.shape[:2])
    top, left = (size % step // 2 for size in image.shape[:2])
    rows = image[top : top + height * step].reshape(height, step, -1, 3).mean(1)
    return rows[:, left : left + width * step].reshape(height, width, step, 3).mean(2)


def _middle(image: np.ndarray) -> np.ndarray:
    top, left = (max(size - 2 * _SIDE, 0) // 2 for size in image.shape[:2])
    return image[top : top + 2 * _SIDE, left : left + 2 * _SIDE]


def _edges(image: np.ndarray) -> np.ndarray | None:
    """Their directions, as complex numbers of twice the angle, with a norm of 1; or None."""
    across, down = np.gradient(image, axis=1), np.gradient(image, axis=0)
    edges = np.square(across + 1j * down).sum(-1)
    edges /= np.sqrt(np.abs(edges)) + 1e-6
    edges -= edges.mean()
    norm = np.linalg.norm(edges)
    return edges / norm if norm > 1e-3 * edges.size**0.5 else None


def _agreement(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """The correlation of their edges, at each shift."""
    first, second = _edges(before), _edges(after)
    if first is None or second is None:
        return None
    return np.fft.ifft2(np.fft.fft2(first) * np.fft.fft2(second).conj()).real


def misalignment(before: np.ndarray, after: np.ndarray) -> str | None:
    """What is wrong with `after`. Both are floats of one shape."""
    if min(before.shape[:2]) < 16:
        return None
    small = [_shrunk(image, _SIDE) for image in (before, after)]
    if (whole := _agreement(*small)) is None:
        return None
    for name, turn in _TURNS.items():
        if (turned := turn(small[1])).shape == small[1].shape:
            other = _agreement(small[0], turned)
            if (
                other is not None
                and other[0, 0] > max(whole[0, 0], _LEAST_AGREEMENT) + _CLEARLY_BETTER
            ):
                return name
    for shifts in (whole, _agreement(_middle(before), _middle(after))):
        if (
            shifts is not None
            and shifts.max() > max(shifts[0, 0], _LEAST_AGREEMENT) + _CLEARLY_BETTER
        ):
            return "shifted"
    # Grain hides fine edges, but not coarse ones.
    coarse = _agreement(*(_shrunk(image, _SIDE // 3) for image in small))
    best = max(whole[0, 0], 1 if coarse is None else coarse[0, 0])
    return "cropped, or another picture" if best < 2 * _LEAST_AGREEMENT else None
