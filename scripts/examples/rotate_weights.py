"""Rotate a model's weight matrices before 4-bit rounding, and show the error.

A few large weights set a row's scale and waste its levels. A Hadamard rotation spreads them out.
Since W x = (W Rᵀ)(R x), a layer then runs on the rotated weights by rotating its input.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
import tensorflow as tf
from safetensors import SafetensorError, safe_open

import tf_fastops as fo

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LARGEST_LEVEL = 7
# Tensors of other types hold positions, masks or packed codes.
WEIGHT_TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "I8": np.int8,
}
# An 8-bit matrix is to be multiplied by the tensor that has its name and one of these.
SCALE_SUFFIXES = ("_scale", "_scale_inv")


def quantise(weights: tf.Tensor) -> tf.Tensor:
    """Round to the levels -7 to 7, with one scale for each row."""
    step = tf.reduce_max(tf.abs(weights), -1, keepdims=True) / LARGEST_LEVEL
    return tf.round(tf.math.divide_no_nan(weights, step)) * step


def quantise_rotated(weights: tf.Tensor, seed: int) -> tf.Tensor:
    signs = fo.random_signs(weights.shape[-1], seed)
    rounded = quantise(fo.hadamard_transform(weights, normalize=True, signs=signs))
    return fo.hadamard_transform(rounded, normalize=True, signs=signs, transpose=True)


def open_tensors(path: Path) -> dict[str, np.ndarray]:
    """Map the file by its header, since the library's NumPy reader has no FP8."""
    with safe_open(path, "numpy") as checked:
        names = sorted(checked.keys())
    raw = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:start].tobytes())
    return {
        name: np.ndarray(entry["shape"], dtype, raw, start + entry["data_offsets"][0])
        for name in names
        if (dtype := WEIGHT_TYPES.get((entry := header[name])["dtype"]))
    }


def spread(scales: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A scale for each weight, from one for the matrix, for each row, or for each block."""
    scales = scales if scales.ndim == 2 else scales.reshape(-1, 1)
    for axis, (size, count) in enumerate(zip(shape, scales.shape, strict=True)):
        # Blocks that do not divide the matrix are a power of two long.
        block = size // count if size % count == 0 else 1 << (size // count).bit_length()
        scales = scales.take(np.arange(size) // block, axis)
    return scales.astype(np.float32)


def matrices(path: Path, pattern: str | None) -> Iterator[tuple[str, tf.Tensor]]:
    tensors = open_tensors(path)
    scales = {
        name: name + suffix
        for name, tensor in tensors.items()
        for suffix in SCALE_SUFFIXES
        if tensor.itemsize == 1 and name + suffix in tensors
    }
    names = [n for n, tensor in tensors.items() if tensor.ndim == 2 and n not in scales.values()]
    if not names:
        raise ValueError(f"no matrix has one of the types {', '.join(WEIGHT_TYPES)}")
    if pattern is None:
        pattern = "encoder" if any("encoder" in name for name in names) else ""
    for name in filter(re.compile(pattern).search, names):
        weights = tensors[name].astype(np.float32)
        if name in scales:
            weights *= spread(tensors[scales[name]], weights.shape)
        yield name, tf.constant(weights)


def report(path: Path, pattern: str | None) -> None:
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
    parser.add_argument(
        "--names", metavar="REGEX", help="default: encoder, or all matrices if none has that name"
    )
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
