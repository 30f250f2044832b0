"""Trains HDRnet, and scores it beside the best global colour matrix."""

import argparse
import math
from pathlib import Path

import keras
import numpy as np

from tf_fastops.models import HDRnet

from ..importing import command_module
from ..progress import Progress
from . import stored
from .pairs import Pairs, from_folder

_CHECKPOINT_STEPS = 100
_WARM_UP_STEPS = 100


def _pixels_of(photo: np.ndarray, side: int) -> np.ndarray:
    """Given the grid, the model treats each pixel alone, so an unblurred subset trains it."""
    rows, columns = ((2 * np.arange(side) + 1) * size // (2 * side) for size in photo.shape[:2])
    return photo[np.ix_(rows, columns)]


def _read_samples(model: HDRnet, pairs: Pairs) -> np.ndarray:
    """[pairs, 3, 256, 256, 3]: the thumbnail, and the same pixels of before and of after."""
    side = model.coefficients.input_shape[1]
    samples = np.empty((len(pairs), 3, side, side, 3), np.float16)
    progress, problems = Progress(len(pairs), "pair"), []
    for at, pair in enumerate(pairs.values()):
        try:
            before, after = pair()
        except (ValueError, OSError) as error:
            problems.append(str(error))
        else:
            thumbnail = model.thumbnail(before[None])[0]
            samples[at] = thumbnail, _pixels_of(before, side), _pixels_of(after, side)
        progress.advance()
    if problems:
        raise ValueError("\n".join(problems))
    return samples


def _batch(samples: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    turned = [
        np.rot90(samples[at], int(rng.integers(4)), (1, 2)) for at in rng.choice(len(samples), size)
    ]
    return np.stack([x[:, ::-1] if rng.integers(2) else x for x in turned], 1).astype(np.float32)


def _share_of_rate(step: int, steps: int) -> float:
    """It rises at first, since Adam's first steps at the full rate make the loss jump."""
    rise = (step + 1) / min(_WARM_UP_STEPS, steps / 10)
    return min(rise, 1) * (1 + math.cos(math.pi * step / steps)) / 2


def _train(
    model: keras.Model, samples: np.ndarray, fingerprint: str, options: argparse.Namespace
) -> None:
    """Continue to `--steps`. A batch depends only on its step, so resuming changes nothing."""
    path, steps = options.model, options.steps
    first = int(model.optimizer.iterations.numpy())
    if first >= steps:
        print(f"{path} has had {first} steps; raise --steps to train it further")
        return
    print(f"{'Resuming' if first else 'Training'} {path} from step {first} to {steps}")
    path.parent.mkdir(parents=True, exist_ok=True)
    progress, recent = Progress(steps - first, "step"), []
    for step in range(first, steps):
        model.optimizer.learning_rate = options.learning_rate * _share_of_rate(step, steps)
        rng = np.random.default_rng([options.seed, step])
        thumbnail, before, after = _batch(samples, options.batch_size, rng)
        model.reset_metrics()
        recent.append(float(model.train_on_batch([thumbnail, before], after)))
        if not math.isfinite(recent[-1]):
            raise ValueError(f"the loss is {recent[-1]} at step {step}; lower --learning-rate")
        progress.advance(PSNR=_decibels(float(np.mean(recent[-50:]))))
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            stored.save(model, path, fingerprint)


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


def _report(model: HDRnet, held_out: Pairs, matrices: list[np.ndarray]) -> None:
    """Print PSNR at full size, beside the matrices of the training and of the held-out pairs."""
    width = max(map(len, [*held_out, "held-out PSNR, dB"]))

    def row(name: str, cells: list[str]) -> None:
        print(f"{name:{width}}", *(f"{cell:>15}" for cell in cells))

    row("held-out PSNR, dB", ["unchanged", "trained matrix", "best matrix", "HDRnet"])
    scores = []
    for name, pair in held_out.items():
        before, after = pair()
        mapped = [before @ matrix[:3] + matrix[3] for matrix in matrices]
        limits = min(after.min(), 0), max(after.max(), 1)
        results = [x.clip(*limits) for x in (before, *mapped, model(before[None]).numpy()[0])]
        scores.append([_decibels(float(np.mean((x - after) ** 2))) for x in results])
        row(name, [f"{score:.1f}" for score in scores[-1]])
    row("mean", [f"{score:.1f}" for score in np.mean(scores, 0)])


def _open_or_start(path: Path, guide: str | None) -> keras.Model:
    if path.suffix != ".keras":
        raise ValueError(f"--model is {path}; it must end in .keras")
    model = stored.load(path) if path.exists() else HDRnet(guide or "curves")
    if guide and stored.as_hdrnet(model).guide != guide:
        raise ValueError(f"{path} does not have the {guide} guide; choose another --model")
    if not model.compiled:
        # The loss falls a hundredfold. A long memory of its first gradients would shrink the steps.
        model.compile(keras.optimizers.Adam(beta_2=0.95), "mse")
    return model


def _check_that_no_model_is_lost(path: Path, fingerprint: str, resume: bool) -> None:
    if resume and not path.exists():
        raise ValueError(f"{path} does not exist, so --resume has nothing to resume")
    if not resume and path.exists() and (trained_on := stored.fingerprint_in(path)) != fingerprint:
        reason = (
            "was trained on other pairs" if trained_on else "does not say what it was trained on"
        )
        raise ValueError(
            f"{path} {reason}. For a new model, name another file with --model. "
            "To change this one, pass --resume"
        )


def run(options: argparse.Namespace) -> None:
    keras.utils.set_random_seed(options.seed)
    model = _open_or_start(options.model, options.guide)
    if options.folder:
        training, held_out, fingerprint = from_folder(options.folder)
    else:
        training, held_out = command_module("hdrnet.bundled_pairs").from_scikit_image()
        fingerprint = "scikit-image"
    _check_that_no_model_is_lost(options.model, fingerprint, options.resume)
    print(f"Reading {len(training)} pairs to train on and {len(held_out)} to hold out")
    # All of them now, so that a bad file shows before the training does.
    samples = _read_samples(stored.as_hdrnet(model), training | held_out)
    parts = samples[: len(training)], samples[len(training) :]
    _train(model, parts[0], fingerprint, options)
    _report(stored.as_hdrnet(model), held_out, [best_matrix(part) for part in parts])
