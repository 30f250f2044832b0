"""Rotate a model's weight matrices before 4-bit rounding, and show the error.

A few large weights set a row's scale and waste its levels. A Hadamard rotation spreads them out.
Since W x = (W Rᵀ)(R x), a layer then runs on the rotated weights by rotating its input.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors import SafetensorError, safe_open

import tf_fastops as fo

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LARGEST_LEVEL = 7


def quantise(weights: tf.Tensor) -> tf.Tensor:
    """Round to the levels -7 to 7, with one scale for each row."""
    step = tf.reduce_max(tf.abs(weights), -1, keepdims=True) / LARGEST_LEVEL
    return tf.round(tf.math.divide_no_nan(weights, step)) * step


def quantise_rotated(weights: tf.Tensor, seed: int) -> tf.Tensor:
    signs = fo.random_signs(weights.shape[-1], seed)
    rounded = quantise(fo.hadamard_transform(weights, normalize=True, signs=signs))
    return fo.hadamard_transform(rounded, normalize=True, signs=signs, transpose=True)


def matrices(path: Path, pattern: str) -> Iterator[tuple[str, tf.Tensor]]:
    with safe_open(path, "numpy") as file:
        for name in sorted(file.keys()):
            if re.search(pattern, name) and len(file.get_slice(name).get_shape()) == 2:
                yield name, tf.constant(file.get_tensor(name).astype(np.float32))


def report(path: Path, pattern: str) -> None:
    errors = []
    for seed, (name, weights) in enumerate(matrices(path, pattern)):
        try:
            results = quantise(weights), quantise_rotated(weights, seed)
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(f"{name}: {error.message}") from None
        size = tf.norm(weights)
        errors.append([float(tf.math.divide_no_nan(tf.norm(r - weights), size)) for r in results])
        print(f"{name:52} {weights.shape!s:12} {errors[-1][0]:.3f} -> {errors[-1][1]:.3f}")
    if not errors:
        raise ValueError(f"no matrix has a name that matches {pattern!r}; change --names")
    plain, rotated = np.mean(errors, axis=0)
    print(
        f"Mean relative error of {len(errors)} matrices: {plain:.3f} plain, {rotated:.3f} rotated"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "weights", nargs="?", type=Path, help=f"a .safetensors file; default: {MODEL}"
    )
    parser.add_argument("--names", default="encoder", metavar="REGEX", help="default: encoder")
    options = parser.parse_args()
    path = options.weights
    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(MODEL, "model.safetensors"))
    try:
        report(path, options.names)
    except (OSError, SafetensorError, ValueError, re.error) as error:
        parser.exit(1, f"{path}: {error}\n")


if __name__ == "__main__":
    main()
