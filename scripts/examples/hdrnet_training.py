"""Trains HDRnet, and scores it beside the best global colour matrix."""

import math
import tempfile
from pathlib import Path

import cv2
import hdrnet_model
import keras
import numpy as np
from hdrnet_model import THUMBNAIL
from hdrnet_pairs import Pairs

_CHECKPOINT_STEPS = 100


def _pixels_of(photo: np.ndarray) -> np.ndarray:
    """Given the grid, the model treats each pixel alone, so an unblurred subset trains it."""
    return cv2.resize(photo, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_NEAREST_EXACT)


def read_samples(pairs: Pairs) -> np.ndarray:
    """[pairs, 3, 256, 256, 3]: the thumbnail, and the same pixels of before and of after."""
    samples = np.empty((len(pairs), 3, THUMBNAIL, THUMBNAIL, 3), np.float16)
    progress, problems = keras.utils.Progbar(len(pairs), unit_name="pair"), []
    for at, pair in enumerate(pairs.values()):
        try:
            before, after = pair()
        except (ValueError, OSError) as error:
            problems.append(str(error))
        else:
            samples[at] = hdrnet_model.thumbnail_of(before), _pixels_of(before), _pixels_of(after)
        progress.add(1)
    if problems:
        raise ValueError("\n".join(problems))
    return samples


def _batch(samples: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    turned = [
        np.rot90(samples[at], int(rng.integers(4)), (1, 2)) for at in rng.choice(len(samples), size)
    ]
    return np.stack([x[:, ::-1] if rng.integers(2) else x for x in turned], 1).astype(np.float32)


def _save(model: keras.Model, path: Path) -> None:
    """An interruption leaves the last checkpoint whole."""
    with tempfile.TemporaryDirectory(dir=path.parent) as beside:
        draft = Path(beside, path.name)
        model.save(draft)
        draft.replace(path)


def train(
    model: keras.Model,
    samples: np.ndarray,
    path: Path,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    seed: int,
) -> None:
    """Continue to `steps`. A batch depends only on its step, so resuming changes nothing."""
    first = int(model.optimizer.iterations.numpy())
    if first >= steps:
        print(f"{path} has had {first} steps; raise --steps to train it further")
        return
    print(f"{'Resuming' if first else 'Training'} {path} from step {first} to {steps}")
    path.parent.mkdir(parents=True, exist_ok=True)
    progress, recent = keras.utils.Progbar(steps - first, stateful_metrics=["psnr"]), []
    for step in range(first, steps):
        model.optimizer.learning_rate = learning_rate * (1 + math.cos(math.pi * step / steps)) / 2
        thumbnail, before, after = _batch(samples, batch_size, np.random.default_rng([seed, step]))
        model.reset_metrics()
        recent.append(float(model.train_on_batch([thumbnail, before], after)))
        if not math.isfinite(recent[-1]):
            raise ValueError(f"the loss is {recent[-1]} at step {step}; lower --learning-rate")
        progress.add(1, [("psnr", _decibels(float(np.mean(recent[-50:]))))])
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _save(model, path)


def _decibels(mean_square: float) -> float:
    return -10 * math.log10(mean_square) if mean_square else math.inf


def best_matrix(samples: np.ndarray) -> np.ndarray:
    """The 4×3 affine colour map with the least squared error over all the samples."""
    gram, moments = np.zeros((4, 4)), np.zeros((4, 3))
    for sample in samples:
        before, after = sample[1:].reshape(2, -1, 3).astype(np.float64)
        before = np.column_stack([before, np.ones(len(before))])
        gram += before.T @ before
        moments += before.T @ after
    return np.linalg.lstsq(gram, moments)[0].astype(np.float32)


def report(model: keras.Model, held_out: Pairs, matrices: list[np.ndarray]) -> None:
    """Print PSNR at full size, beside the matrices of the training and of the held-out pairs."""
    width = max(map(len, [*held_out, "held-out PSNR, dB"]))

    def row(name: str, cells: list[str]) -> None:
        print(f"{name:{width}}", *(f"{cell:>15}" for cell in cells))

    row("held-out PSNR, dB", ["unchanged", "trained matrix", "best matrix", "HDRnet"])
    scores = []
    for name, pair in held_out.items():
        before, after = pair()
        mapped = [np.clip(before @ matrix[:3] + matrix[3], 0, 1) for matrix in matrices]
        results = [before, *mapped, hdrnet_model.enhance(model, before)]
        scores.append([_decibels(float(np.mean((x - after) ** 2))) for x in results])
        row(name, [f"{score:.1f}" for score in scores[-1]])
    row("mean", [f"{score:.1f}" for score in np.mean(scores, 0)])
