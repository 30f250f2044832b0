"""Rounds a matrix of weights so that its products lose little. All in NumPy, once for each layer.

Inside, a matrix is [inputs, units], so that one input's weights lie together.
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from .._hadamard import hadamard_transform
from ..layers._packed import Packing
from .calibration import Inputs

_RUN = 32  # inputs whose errors are fed forward in one matrix product
_UNITS = 4096  # rounded at a time
_INT4_PEAKS = np.arange(6.75, 9.8, 0.5, dtype=np.float32)  # where a group's peak may fall


class Rounded(NamedTuple):
    """The weights of a `PackedMatrix`."""

    codes: np.ndarray
    scales: np.ndarray
    factors: np.ndarray
    error: float  # relative: of the outputs if the inputs are known, else of the weights


def rounded(
    kernel: np.ndarray, packing: Packing, signs: np.ndarray, inputs: Inputs | None
) -> Rounded:
    """Evens out the inputs' sizes, rotates, and rounds."""
    length, missing = len(kernel), len(signs) - len(kernel)

    def rotated(matrix: np.ndarray, by: np.ndarray) -> np.ndarray:
        block = packing.block(length)
        return hadamard_transform(
            matrix, normalize=True, axis=0, block_size=block, signs=by
        ).numpy()

    gram = feedback = None
    if inputs:
        gram = np.pad(inputs.gram / np.diag(inputs.gram).max(), (0, missing))
        factors = signs * _factors(np.diag(gram), -0.25)
        gram = rotated(rotated(gram, factors).T, factors)
        # Few rows tell little of the directions that they miss.
        feedback = _feedback(gram, damping=0.01 + 0.1 * length / inputs.rows)
    else:  # a trained model tends to have small weights for its large inputs
        energies = np.einsum("ku,ku->k", kernel, kernel, dtype=np.float64)
        power = 0 if packing.format == "int8" else 0.33
        factors = signs * _factors(np.pad(energies, (0, missing)), power)
    parts, lost, total = [], 0.0, 0.0
    for first in range(0, kernel.shape[1], _UNITS):
        some = np.pad(kernel[:, first : first + _UNITS], ((0, missing), (0, 0)))
        weights = rotated(some, 1 / factors)
        if not np.isfinite(weights).all():
            raise OverflowError
        values, steps, errors = _round_groups(
            weights, packing.format, packing.group(length), feedback
        )
        parts.append(_stored(values.T, steps.T, packing.format))
        lost, total = lost + _energy(errors, gram), total + _energy(weights, gram)
    codes, scales = map(np.concatenate, zip(*parts, strict=True))
    return Rounded(codes, scales, factors, (max(lost, 0) / total) ** 0.5 if total > 0 else 0.0)


def _energy(weights: np.ndarray, gram: np.ndarray | None) -> float:
    other = weights if gram is None else gram @ weights
    return float(np.einsum("ku,ku->", weights, other, dtype=np.float64))


def _factors(energies: np.ndarray, power: float) -> np.ndarray:
    """A power of each energy over the typical one, or 1 for none. Exact in every float type."""
    factors, live = np.ones(len(energies)), energies > 0
    if live.any():
        factors[live] = (energies[live].astype(np.float64) / np.median(energies[live])) ** power
    return np.clip(factors, 1 / 32, 4).astype(ml_dtypes.bfloat16).astype(np.float32)


def _feedback(gram: np.ndarray, damping: float) -> np.ndarray:
    """[i, j]: how much of input i's error a later input j makes up for.

    This is GPTQ (Frantar et al., 2022), in the form of Chee et al. (2023), which needs no inverse.
    """
    damped = gram.astype(np.float64)[::-1, ::-1]
    damped[np.diag_indices_from(damped)] += damping * np.mean(np.diag(gram))
    upper = np.linalg.cholesky(damped)[::-1, ::-1]
    return (upper / np.diag(upper)).astype(np.float32)


def _nearest(quotients: np.ndarray, format: str) -> np.ndarray:
    if format == "mxfp4":
        return np.clip(quotients, -6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    largest = 127 if format == "int8" else 7
    return np.minimum(np.maximum(np.rint(quotients), -largest - 1), largest)


def _best_steps(group: np.ndarray, format: str) -> np.ndarray:
    high, low = group.max(0), group.min(0)
    peaks = np.where(high > -low, high, low)
    peaks[np.abs(peaks) < 1e-30] = 1e-30
    if format == "int8":
        return np.abs(peaks) / 127
    if format == "int4":  # the peak goes on the side that has one more code
        candidates = -peaks / _INT4_PEAKS[:, None]
    else:
        candidates = np.exp2(np.floor(np.log2(np.abs(peaks))) - np.arange(1, 4, dtype="f")[:, None])
    quotients = group / candidates[:, None]
    quotients -= _nearest(quotients, format)
    losses = np.sqrt(np.einsum("cku,cku->cu", quotients, quotients)) * np.abs(candidates)
    return np.take_along_axis(candidates, losses.argmin(0)[None], 0)[0]


def _round_groups(
    weights: np.ndarray, format: str, group: int, feedback: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value of each code, the step of each group, and each weight's error."""
    values, errors = np.empty_like(weights), np.empty_like(weights)
    steps = np.empty((len(weights) // group, weights.shape[1]), np.float32)
    for step, start in zip(steps, range(0, len(weights), group), strict=True):
        here = slice(start, start + group)
        if feedback is None:
            step[:] = _best_steps(weights[here], format)
            values[here] = _nearest(weights[here] / step, format)
            errors[here] = weights[here] - values[here] * step
            continue
        targets = weights[here] + feedback[:start, here].T @ errors[:start]
        step[:] = _best_steps(targets, format)
        for first in range(start, start + group, _RUN):
            run = slice(first, min(first + _RUN, start + group))
            ahead = targets[first - start : run.stop - start]
            ahead += feedback[start:first, run].T @ errors[start:first]
            for k, target in enumerate(ahead, first):
                target += feedback[first:k, k] @ errors[first:k]
                values[k] = _nearest(target / step, format)
                errors[k] = weights[k] - values[k] * step
    return values, steps, errors


def _stored(values: np.ndarray, steps: np.ndarray, format: str) -> tuple[np.ndarray, np.ndarray]:
    if format == "int8":
        return values.astype(np.int8, "C"), steps
    if format == "mxfp4":
        values = values.astype(ml_dtypes.float4_e2m1fn)
        steps = steps.astype(ml_dtypes.float8_e8m0fnu).view(np.uint8)
    nibbles = (values if format == "mxfp4" else values.astype(np.int8)).view(np.uint8) & 15
    return nibbles[:, ::2] | nibbles[:, 1::2] << 4, steps
