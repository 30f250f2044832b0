"""What each family's workloads compute, and on which data."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import harness
from harness import Arrays, Call


@functools.cache
def _pool(size: int, dtype: Any) -> np.ndarray:
    if dtype != np.float32:
        return _pool(size, np.float32).astype(dtype)
    return np.random.default_rng(0).random(size, np.float32) - np.float32(0.5)


def noise(shape: tuple[int, ...], dtype: Any, skip: int = 0) -> np.ndarray:
    """Uniform in ±0.5. Workloads share one pool, since drawing takes longer than timing."""
    start, size = 4096 * skip, math.prod(shape)
    pool = _pool(2**26 + 2**16 if size <= 2**26 else 2**28 + 2**16, dtype)
    if size > 2**28:
        return np.resize(pool[start:], shape)
    return pool[start : start + size].reshape(shape)


@functools.cache
def _photograph(height: int, width: int) -> np.ndarray:
    """Enlarged, and so smoother than a real one. The "noise" rows are the other extreme."""
    import cv2
    import skimage.data

    photo = cv2.resize(skimage.data.astronaut(), (width, height), interpolation=cv2.INTER_CUBIC)
    return photo.astype(np.float32) / 255


@functools.cache
def draw_index(rows: int, segments: int, draw: str) -> np.ndarray:
    rng = np.random.default_rng(1)
    if draw == "one":
        return np.zeros(rows, np.int64)
    if draw == "uniform":
        return rng.integers(0, segments, rows)
    weights = 1 / np.arange(1, segments + 1)  # Zipf's law
    counts = rng.multinomial(rows, weights / weights.sum())
    return rng.permutation(np.repeat(rng.permutation(segments), counts))


@dataclass(frozen=True)
class Bilateral:
    pixels: tuple[int, int, int]
    backward: bool = False
    nodes: tuple[int, int, int] = (16, 16, 8)
    inputs: int | None = 3  # None for a plain slice
    outputs: int = 3
    guide: str = "photograph"
    dtype: Any = np.float32
    coords: bool = False
    deterministic: bool = False

    def data(self) -> Arrays:
        channels = self.outputs * (1 + (self.inputs or 0))
        luma = _photograph(*self.pixels[1:]) @ np.array([0.299, 0.587, 0.114], np.float32)
        guide = noise(self.pixels, np.float32, 1) + 0.5 if self.guide == "noise" else luma
        arrays = {
            "grid": noise((self.pixels[0], *self.nodes, channels), self.dtype, 2),
            "guide": np.broadcast_to(guide, self.pixels).astype(self.dtype, order="C"),
        }
        if self.inputs is not None:
            arrays["input"] = noise((*self.pixels, self.inputs), self.dtype, 3)
        if self.coords:
            arrays["coords"] = noise((*self.pixels, 2), self.dtype, 4) + 0.5
        if self.backward:
            arrays["backprop"] = noise((*self.pixels, self.outputs), self.dtype, 5)
        return arrays

    def floor_bytes(self) -> int:
        read = 1 + (self.inputs or 0) + 2 * self.coords
        per_pixel = read * (1 + self.backward) + self.outputs
        return math.prod(self.pixels) * per_pixel * np.dtype(self.dtype).itemsize

    def native(self, data: Arrays) -> Call:
        op = "FastopsBilateralSlice" + "Apply" * (self.inputs is not None) + "Grad" * self.backward
        return Call(op, data, {"validate": False}, self.deterministic)


@dataclass(frozen=True)
class Hadamard:
    n: int
    dtype: Any = np.float32
    elements: int = 2**27
    inner: int = 1
    signs: bool = False

    def data(self) -> Arrays:
        shape = (self.elements // (self.n * self.inner), self.n, self.inner)
        signs = {"signs": np.sign(noise((self.n,), self.dtype, 1))} if self.signs else {}
        return {"x": noise(shape, self.dtype), **signs}

    def floor_bytes(self) -> int:
        return 2 * self.data()["x"].nbytes

    def native(self, data: Arrays) -> Call:
        return Call("FastopsHadamard", data, {"axis": 1})


@dataclass(frozen=True)
class Scatter:
    rows: int
    width: int
    segments: int
    reduce: str = "sum"  # or softmax
    draw: str = "uniform"
    index: str = "plain"  # or sorted, segments, elements
    backward: bool = False
    messages: str = ""  # gather_scatter, "fused"; or its first half alone, "gather"
    dtype: Any = np.float32
    validate: bool = False

    def data(self) -> Arrays:
        if self.index == "elements":
            index = draw_index(self.rows * self.width, self.segments, self.draw)
            index = index.reshape(self.rows, self.width)
        else:
            index = draw_index(self.rows, self.segments, self.draw)
        arrays = {"index": np.sort(index) if self.index == "sorted" else index}
        if self.messages:
            arrays["source"] = draw_index(self.rows, self.segments, "uniform")[::-1].copy()
        if self.backward:
            arrays["backprop"] = noise((self.segments, self.width), self.dtype, 1)
        rows = self.segments if self.messages else self.rows
        return {"src": noise((rows, self.width), self.dtype), **arrays}

    def floor_bytes(self) -> int:
        """An int64 index, and each tensor once. Max's winners count only when they are read."""
        row = self.width * np.dtype(self.dtype).itemsize
        index = 8 * self.rows * (self.width if self.index == "elements" else 1)
        if self.messages == "fused":
            return 2 * index + 2 * self.segments * row
        arg = 4 * self.segments * self.width * (self.backward and self.reduce == "max")
        return (
            index
            + arg
            + row * (self.rows + (self.rows if self.reduce == "softmax" else self.segments))
        )

    def native(self, data: Arrays) -> Call:
        options: dict[str, Any] = {
            "axis": 0,
            "num_segments": self.segments,
            "validate": self.validate,
        }
        inputs = {"src": data["src"], "index": data["index"]}
        if self.messages == "gather":
            return Call(
                "FastopsGatherV2", {"values": data["src"], "index": data["source"]}, options
            )
        if self.index in ("sorted", "segments") or self.backward:
            grouping = options | {"sorted": self.index == "sorted"}
            made = harness.run(Call("FastopsSegments", {"index": data["index"]}, grouping), True)
            inputs |= {name: made.outputs[output] for name, output in _SEGMENTS_FIELDS.items()}
        if self.reduce == "softmax":
            return Call("FastopsScatterSoftmaxV2", inputs, options)
        options["reduce"] = self.reduce
        if self.messages:
            ends = {"source": data["source"], "target": data["index"]}
            return Call("FastopsGatherScatterV2", {"values": data["src"], **ends}, options)
        if not self.backward:
            return Call(
                "FastopsScatterV2", inputs, options | {"num_arg": int(self.reduce == "max")}
            )
        saved = {name: inputs[name] for name in _SEGMENTS_FIELDS}
        if self.reduce == "max":
            keeping = Call("FastopsScatterV2", inputs, options | {"num_kept": 1})
            saved["winners"] = harness.run(keeping, True).outputs["kept"]
        return Call("FastopsGatherV2", {"values": data["backprop"], **saved}, options)


_SEGMENTS_FIELDS = {
    "index": "checked_index",
    "order": "grouped_order",
    "keys": "grouped_keys",
    "offsets": "offsets",
}


Case = Bilateral | Hadamard | Scatter
