"""One reduction, softmax or gather."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from ..cases import draw_index, noise
from .base import Call, Composition, Library, Task, Tensors

SEGMENT_OPS = {
    "sum": tf.math.unsorted_segment_sum,
    "mean": tf.math.unsorted_segment_mean,
    "max": tf.math.unsorted_segment_max,
}


def segment_softmax(src: tf.Tensor, index: tf.Tensor, segments: int) -> tf.Tensor:
    largest = SEGMENT_OPS["max"](tf.stop_gradient(src), index, segments)
    powers = tf.exp(src - tf.gather(largest, index))
    return powers / tf.gather(SEGMENT_OPS["sum"](powers, index, segments), index)


@dataclass(frozen=True)
class Scatter(Task):
    operation: str  # sum, mean, max, softmax or gather
    shape: tuple[int, ...]  # of the side that has an element for each entry of the index
    segments: int
    axis: int = 0
    draw: str = "uniform"  # or Zipf, sorted
    ready: bool = False  # ours takes a `Segments`

    @property
    def name(self) -> str:
        sizes = "×".join(map(str, self.shape))
        notes = [f"axis {self.axis}"] * bool(self.axis) + [self.draw] * (self.draw != "uniform")
        link = "from" if self.operation == "gather" else "into"
        words = [f"{self.operation} {sizes} {link} {self.segments}", *notes]
        return ", ".join(words + ["Segments"] * self.ready)

    def data(self) -> Arrays:
        rows, shape = self.shape[self.axis], list(self.shape)
        if self.draw == "sorted":
            index = np.sort(draw_index(rows, self.segments, "uniform"))
        else:
            index = draw_index(rows, self.segments, self.draw)
        if self.operation == "gather":
            shape[self.axis] = self.segments
        return {"src": noise(tuple(shape), np.float32), "index": index}

    def prepare(self, t: Tensors) -> Tensors:
        group = fo.Segments.from_sorted_index if self.draw == "sorted" else fo.Segments.from_index
        return t | {"index": group(t["index"], self.segments)} if self.ready else t

    def ours(self, t: Tensors) -> tf.Tensor:
        arguments = t["src"], t["index"], self.axis
        if self.operation == "gather":
            return fo.gather(*arguments)
        if self.operation == "softmax":
            return fo.scatter_softmax(*arguments, num_segments=self.segments)
        return fo.scatter(*arguments, num_segments=self.segments, reduce=self.operation)

    def composed(self, t: Tensors) -> tf.Tensor:
        if self.operation == "gather":
            return tf.gather(t["src"], t["index"], axis=self.axis)
        if not self.axis:
            return self._along_rows(t["src"], t["index"])
        swap = list(range(len(self.shape)))
        swap[0], swap[self.axis] = self.axis, 0
        return tf.transpose(self._along_rows(tf.transpose(t["src"], swap), t["index"]), swap)

    def _along_rows(self, src: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
        if self.operation != "softmax":
            return SEGMENT_OPS[self.operation](src, index, self.segments)
        return segment_softmax(src, index, self.segments)

    def compositions(self) -> Iterator[Composition]:
        yield from super().compositions()
        if self.draw == "sorted" and self.operation == "sum" and not self.axis:
            yield Composition("TF sorted op", self._sorted_sum, xla=False)

    def _sorted_sum(self, t: Tensors) -> tf.Tensor:
        sums = tf.math.segment_sum(t["src"], t["index"])  # it stops at the last segment in use
        return tf.pad(sums, [[0, self.segments - tf.shape(sums)[0]], [0, 0]])

    def libraries(self) -> Iterator[Library]:
        yield Library("PyG", "torch_geometric", self._pyg)

    def _pyg(self, t: Tensors) -> Call:
        from torch_geometric.utils import scatter, softmax

        src, index = t["src"], t["index"]
        if self.operation == "gather":
            return lambda: [src.index_select(self.axis, index)]
        if self.operation == "softmax":
            return lambda: [softmax(src, index, num_nodes=self.segments, dim=self.axis)]
        return lambda: [scatter(src, index, self.axis, self.segments, self.operation)]


class MaxWithArg(Scatter):
    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.scatter_max(t["src"], t["index"], self.axis, num_segments=self.segments)[0]


class UncountedSum(Scatter):
    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.scatter_sum(t["src"], t["index"], self.axis)


@dataclass(frozen=True)
class Pillars(Task):
    """The maximum in each cell of a batch of point clouds, as in PointPillars."""

    shape: tuple[int, int, int] = (2, 20_000, 64)
    cells: int = 53_568

    def data(self) -> Arrays:
        index = draw_index(math.prod(self.shape[:2]), self.cells, "uniform")
        return {"src": noise(self.shape, np.float32), "index": index.reshape(self.shape[:2])}

    def ours(self, t: Tensors) -> tf.Tensor:
        return fo.scatter(t["src"], t["index"], 1, num_segments=self.cells, reduce="max")

    def composed(self, t: Tensors) -> Any:
        batch, _, features = self.shape
        cells = t["index"] + self.cells * tf.range(batch, dtype=tf.int64)[:, None]
        maxima = tf.math.unsorted_segment_max(t["src"], cells, batch * self.cells)
        return tf.reshape(maxima, [batch, self.cells, features])
