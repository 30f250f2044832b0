"""Round a model's weight matrices to each format, without and with rotation, and show the error.

A few large weights set a row's scale and waste its levels. A Hadamard rotation spreads them out.
Since W x = (W Rᵀ)(R x), a layer then runs on the rotated weights by rotating its input.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import tensorflow as tf
from safetensors import SafetensorError, safe_open

import tf_fastops as fo

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FORMATS = ("int8", "int4", "mxfp4")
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


def errors_of(weights: tf.Tensor, seed: int) -> list[list[float]]:
    """The relative error in each format, plain and rotated. Integers have one scale a row."""
    weights = tf.pad(weights, [[0, 0], [0, weights.shape[1] % 2]])  # 4-bit codes come in pairs
    length, size = weights.shape[1], tf.norm(weights)

    def error(format: str, **rotation: Any) -> float:
        group_size = None if format == "mxfp4" else length
        quantized = fo.hadamard_quantize(weights, format, group_size=group_size, **rotation)
        restored = fo.hadamard_dequantize(quantized, format, **rotation)
        return float(tf.math.divide_no_nan(tf.norm(restored - weights), size))

    signs = fo.random_signs(length, seed)
    return [[error(format, block_size=1), error(format, signs=signs)] for format in FORMATS]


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


def as_matrix(tensor: np.ndarray) -> np.ndarray:
    """A row for each output: of a stack of matrices, or of a convolution."""
    if tensor.ndim > 3:
        return tensor.reshape(len(tensor), -1)
    return tensor.reshape(-1, tensor.shape[-1]) if tensor.ndim == 3 else tensor


def spread(scales: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A scale for each weight, from one for the matrix, for each row, or for each block."""
    scales = scales if scales.ndim == 2 else scales.reshape(-1, 1)
    for axis, (size, count) in enumerate(zip(shape, scales.shape, strict=True)):
        # Blocks that do not divide the matrix are a power of two long.
        block = size // count if size % count == 0 else 1 << (size // count).bit_length()
        scales = scales.take(np.arange(size) // block, axis)
    return scales.astype(np.float32)


def matrices(path: Path, pattern: str | None) -> Iterator[tuple[str, tf.Tensor]]:
    tensors = {name: as_matrix(t) for name, t in open_tensors(path).items() if t.size}
    scales = {
        name: name + suffix
        for name, tensor in tensors.items()
        for suffix in SCALE_SUFFIXES
        if tensor.itemsize == 1 and name + suffix in tensors
    }
    names = [
        name
        for name, tensor in tensors.items()
        if tensor.ndim == 2 and min(tensor.shape) > 1 and name not in scales.values()
    ]
    if not names:
        raise ValueError(f"no matrix has one of the types {', '.join(WEIGHT_TYPES)}")
    names = list(filter(re.compile(pattern or "").search, names))
    if not names:
        raise ValueError(f"no matrix has a name that matches {pattern!r}; change --names")
    for name in names:
        weights = tensors[name].astype(np.float32)
        if name in scales:
            weights *= spread(tensors[scales[name]], weights.shape)
        yield name, tf.constant(weights)


def line(title: str, shape: str, cells: Iterable[str]) -> str:
    return f"{title:52} {shape:15}" + "".join(f"{cell:>19}" for cell in cells)


def report(path: Path, pattern: str | None) -> None:
    def show(title: str, shape: str, errors: Iterable[Iterable[float]]) -> None:
        print(line(title, shape, (f"{plain:.4f} -> {rotated:.4f}" for plain, rotated in errors)))

    errors: list[list[list[float]]] = []
    for seed, (name, weights) in enumerate(matrices(path, pattern)):
        if not np.isfinite(weights).all():
            print(line(name, str(weights.shape), ["not finite"]))
            continue
        if not errors:
            print(line("relative error, plain -> rotated", "", FORMATS))
        errors.append(errors_of(weights, seed))
        show(name, str(weights.shape), errors[-1])
    if not errors:
        raise ValueError("no matrix is finite")
    show(f"mean of {len(errors)} matrices", "", np.mean(errors, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "weights", nargs="?", type=Path, help=f"a .safetensors file; default: {MODEL}"
    )
    parser.add_argument("--names", metavar="REGEX", help="the matrices to take; default: all")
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
