"""Draws the scatter and graph functions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from ml_dtypes import bfloat16

import tf_fastops as fo
from harness import Arrays

from ..cases import noise
from ..tasks.base import Task, Tensors
from ..tasks.scatter import SEGMENT_OPS, segment_softmax

# Each function's inputs, and its result: whether they have an entry for each row or each segment.
_SHAPES = {
    "sum": ({"x": "rows"}, "segments"),
    "mean": ({"x": "rows"}, "segments"),
    "max": ({"x": "rows"}, "segments"),
    "softmax": ({"x": "rows"}, "rows"),
    "gather": ({"x": "segments"}, "rows"),
    "gather_scatter": ({"x": "segments"}, "segments"),
    "edge_dot": ({"x": "segments", "y": "segments"}, "edges"),
    "graph_attention": ({"x": "heads", "y": "heads", "value": "heads"}, "heads"),
}
_ON_GRAPHS = ("gather_scatter", "edge_dot", "graph_attention")


@dataclass(frozen=True)
class Drawn(Task):
    function: str
    rows: int
    width: int
    segments: int
    order: str  # uniform, skewed or sorted
    backward: bool
    dtype: Any = np.float32
    ready: bool = False  # ours takes `Segments`

    @property
    def name(self) -> str:
        notes = [f"{self.function} {self.rows}×{self.width} by {self.segments}", self.order]
        return ", ".join(notes + ["both passes"] * self.backward)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(_SHAPES[self.function][0]) * self.backward

    def _index(self, rng: np.random.Generator) -> np.ndarray:
        if self.order != "skewed":
            return rng.integers(0, self.segments, self.rows)
        weights = np.arange(1, self.segments + 1) ** -0.7
        counts = rng.multinomial(self.rows, weights / weights.sum())
        return rng.permutation(np.repeat(rng.permutation(self.segments), counts))

    def data(self) -> Arrays:
        """A sorted graph is sorted by target."""
        inputs, result = _SHAPES[self.function]
        shapes = {
            "rows": (self.rows, self.width),
            "segments": (self.segments, self.width),
            "heads": (self.segments, 1, self.width),
            "edges": (self.rows,),
        }
        kinds = inputs | ({"backprop": result} if self.backward else {})
        arrays = {name: noise(shapes[kinds[name]], self.dtype, i) for i, name in enumerate(kinds)}
        rng = np.random.default_rng(self.rows)
        arrays["index"] = self._index(rng)
        if self.order == "sorted":
            arrays["index"].sort()
        return arrays | ({"source": self._index(rng)} if self.function in _ON_GRAPHS else {})

    def prepare(self, t: Tensors) -> Tensors:
        ends = t.keys() & {"index", "source"} if self.ready else ()
        return t | {end: fo.Segments.from_index(t[end], self.segments) for end in ends}

    def ours(self, t: Tensors) -> tf.Tensor:
        x, index, count = t["x"], t["index"], self.segments
        match self.function:
            case "gather":
                return fo.gather(x, index, 0)
            case "softmax":
                return fo.scatter_softmax(x, index, 0, num_segments=count)
            case "gather_scatter":
                return fo.gather_scatter(x, t["source"], index, count)
            case "edge_dot":
                return fo.edge_dot(x, t["y"], t["source"], index)
            case "graph_attention":
                return fo.graph_attention(t["y"], x, t["value"], t["source"], index)
        return fo.scatter(x, index, 0, num_segments=count, reduce=self.function)

    def composed(self, t: Tensors) -> tf.Tensor:
        """In float32, since TensorFlow's 16-bit segment sums round after every term."""
        widened = t | {name: tf.cast(t[name], tf.float32) for name in _SHAPES[self.function][0]}
        return tf.cast(self._in_float32(widened), self.dtype)

    def _in_float32(self, t: Tensors) -> tf.Tensor:
        x, index, count = t["x"], t["index"], self.segments
        if self.function in SEGMENT_OPS:
            return SEGMENT_OPS[self.function](x, index, count)
        if self.function == "gather":
            return tf.gather(x, index)
        if self.function == "softmax":
            return segment_softmax(x, index, count)
        sent = tf.gather(x, t["source"])
        if self.function == "gather_scatter":
            return SEGMENT_OPS["sum"](sent, index, count)
        dots = tf.reduce_sum(sent * tf.gather(t["y"], index), -1)
        if self.function == "edge_dot":
            return dots
        shares = segment_softmax(dots * self.width**-0.5, index, count)
        messages = shares[..., None] * tf.gather(t["value"], t["source"])
        return SEGMENT_OPS["sum"](messages, index, count)


def draw(rng: np.random.Generator, gpu: bool, variant: str) -> Iterator[tuple[str, Task]]:
    """The functions take turns, so that each has its share of a short sweep."""

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    for function in itertools.cycle(_SHAPES):
        rows, width = round(between(3000, 2e7)), round(between(1, 700))
        while rows * width > (3e8 if gpu else 2e7):
            rows, width = round(between(3000, 2e7)), round(between(1, 700))
        task = Drawn(
            function,
            rows,
            width,
            segments=round(rows / between(1, 150)),
            order=str(rng.choice(["uniform", "skewed", "sorted"])),
            # TensorFlow shares a maximum's gradient among ties, and 16 bits have many.
            backward=bool(rng.integers(2)) and (function, variant) != ("max", "bfloat16"),
            dtype=bfloat16 if variant == "bfloat16" else np.float32,
            ready=variant == "segments",
        )
        yield task.name, task
