"""What comes before a graph network's layers: batches and neighbour lists. Also typed products."""

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tf_fastops as fo
from harness import Arrays

from .base import Call, Composition, Library, Task, Tensors


@dataclass(frozen=True)
class BatchGraphs(Task):
    """A pass over molecules of 10 to 40 atoms. The result is their number of atoms."""

    graphs: int
    padded: bool = False
    molecules: int = 8192

    def data(self) -> Arrays:
        rng = np.random.default_rng(0)
        sizes = rng.integers(10, 41, self.molecules)
        source, target = rng.integers(0, np.repeat(sizes, 2 * sizes), (2, 2 * sizes.sum()))
        nodes = rng.random((sizes.sum(), 9), np.float32)
        return {"sizes": sizes, "nodes": nodes, "source": source, "target": target}

    def _molecules(self, t: Tensors) -> tf.data.Dataset:
        rows = {"nodes": t["sizes"], "source": 2 * t["sizes"], "target": 2 * t["sizes"]}
        fields = {
            k: tf.RaggedTensor.from_row_lengths(t[k], n, validate=False) for k, n in rows.items()
        }
        return tf.data.Dataset.from_tensor_slices(fields)

    def ours(self, t: Tensors) -> Any:
        limits: dict[str, Any] = (
            {"nodes": 26 * self.graphs, "edges": 52 * self.graphs} if self.padded else {}
        )
        batches = fo.batch_graphs(self._molecules(t), graphs=self.graphs, **limits)
        return batches.reduce(np.int64(0), lambda n, b: n + tf.reduce_sum(tf.nn.relu(b["sizes"])))

    def composed(self, t: Tensors) -> Any:
        batches = self._molecules(t).ragged_batch(self.graphs)
        return batches.reduce(np.int64(0), lambda n, b: n + b["nodes"].row_splits[-1])

    def compositions(self) -> Iterator[Composition]:
        yield Composition("ragged_batch", self.composed, xla=False)


@dataclass(frozen=True)
class RadiusGraph(Task):
    """A periodic box. Each lists the pairs in an order of its own, so their number is compared."""

    atoms: int = 30_000
    neighbours: int = 50
    tolerance = 1e-6

    def data(self) -> Arrays:
        side = (self.atoms / self.neighbours * 4 / 3 * math.pi) ** (1 / 3)
        positions = np.random.default_rng(0).random((self.atoms, 3)) * side
        return {"positions": positions, "cell": np.eye(3) * side}

    def ours(self, t: Tensors) -> Any:
        return tf.size(fo.radius_graph(t["positions"], 1.0, cell=t["cell"])[0], tf.int64)

    def compositions(self) -> Iterator[Composition]:
        yield from ()

    def libraries(self) -> Iterator[Library]:
        def with_vesin(t: Tensors) -> Call:
            import vesin

            lists = vesin.NeighborList(cutoff=1.0, full_list=True)
            return lambda: [np.int64(len(lists.compute(t["positions"], t["cell"], True, "ijS")[0]))]

        yield Library("vesin", "vesin", with_vesin, "numpy")


@dataclass(frozen=True)
class KnnGraph(Task):
    points: int = 30_000
    k: int = 32
    tolerance = 0.02  # distances in float32 swap near ties

    def data(self) -> Arrays:
        return {"points": np.random.default_rng(0).random((self.points, 3), np.float32)}

    def ours(self, t: Tensors) -> Any:
        return fo.knn_graph(t["points"], self.k)[0]

    def composed(self, t: Tensors) -> Any:
        distances = tf.reduce_sum(tf.square(t["points"][:, None] - t["points"]), -1)
        return tf.reshape(tf.math.top_k(-distances, self.k + 1).indices[:, 1:], [-1])

    def libraries(self) -> Iterator[Library]:
        def with_scipy(t: Tensors) -> Call:
            from scipy.spatial import cKDTree

            points, workers = t["points"], len(os.sched_getaffinity(0))
            ranks = range(2, self.k + 2)
            return lambda: [cKDTree(points).query(points, ranks, workers=workers)[1].ravel()]

        yield Library("cKDTree", "scipy", with_scipy, "numpy")


@dataclass(frozen=True)
class SegmentMatmul(Task):
    """Rows sorted by segment. The loops are given the segments' sizes as Python numbers."""

    rows: int
    inputs: int
    outputs: int
    segments: int
    dtype: Any = np.float32

    @property
    def name(self) -> str:
        sizes = f"{self.rows} × {self.inputs} × {self.outputs} in {self.segments}"
        return f"segment_matmul {sizes}, {np.dtype(self.dtype).name}"

    def _index(self) -> np.ndarray:
        return np.sort(np.random.default_rng(0).integers(0, self.segments, self.rows))

    def _ranges(self) -> list[slice]:
        offsets = np.searchsorted(self._index(), np.arange(self.segments + 1)).tolist()
        return [slice(*pair) for pair in itertools.pairwise(offsets)]

    def data(self) -> Arrays:
        rng = np.random.default_rng(1)
        shapes = {
            "x": (self.rows, self.inputs),
            "kernels": (self.segments, self.inputs, self.outputs),
        }
        floats = {
            k: rng.standard_normal(s, np.float32).astype(self.dtype) for k, s in shapes.items()
        }
        return floats | {"index": self._index()}

    def prepare(self, t: Tensors) -> Tensors:
        return t | fo.Segments.from_sorted_index(t["index"], self.segments)._asdict()

    def ours(self, t: Tensors) -> Any:
        segments = fo.Segments(*(t[field] for field in fo.Segments._fields))
        return fo.segment_matmul(t["x"], t["kernels"], segments)

    def composed(self, t: Tensors) -> Any:
        parts = [t["x"][rows] @ t["kernels"][s] for s, rows in enumerate(self._ranges())]
        return tf.concat(parts, 0)

    def compositions(self) -> Iterator[Composition]:
        yield Composition("loop of tf.matmul", self.composed, xla=False)

    def libraries(self) -> Iterator[Library]:
        def loop(t: Tensors) -> Call:
            import torch

            pairs = list(zip(self._ranges(), t["kernels"], strict=True))
            return lambda: [torch.cat([t["x"][rows] @ kernel for rows, kernel in pairs])]

        def grouped(t: Tensors) -> Call:
            import torch

            ends = torch.tensor([rows.stop for rows in self._ranges()]).to(
                t["x"].device, torch.int32
            )
            return lambda: [torch._grouped_mm(t["x"], t["kernels"], ends)]

        yield Library("PyTorch's loop", "torch", loop)
        if np.dtype(self.dtype).name == "bfloat16":
            yield Library("grouped_mm", "torch", grouped)
