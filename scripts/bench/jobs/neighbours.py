from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

from ..tasks.neighbours import BatchGraphs, KnnGraph, RadiusGraph, SegmentMatmul
from .job import LEVEL_ON_CPU, Job, Target, by_device_time, within

_PRODUCTS = [(500_000, 64, 64, 50), (200_000, 256, 256, 8), (16_384, 1024, 512, 64)]


def on_gpu() -> Iterator[Job]:
    yield Job("knn_graph", KnnGraph(), Target(8), "xla", "device", plain_peers=False)
    yield Job("radius_graph", RadiusGraph(), Target(), "graph", "device")
    for sizes in _PRODUCTS:
        for dtype, target in ((np.float32, Target(1)), (bfloat16, within(1.5))):
            task = SegmentMatmul(*sizes, dtype)
            yield by_device_time(task.name, task, target)


def on_cpu() -> Iterator[Job]:
    for graphs in (32, 4096):
        yield Job(f"batch_graphs of {graphs}", BatchGraphs(graphs), Target(0.7))
        yield Job(f"batch_graphs of {graphs}, padded", BatchGraphs(graphs, padded=True))
    yield Job("radius_graph", RadiusGraph(), Target(1))
    yield Job("knn_graph", KnnGraph(), Target(1), xla_peers=False, plain_peers=False)
    for sizes in _PRODUCTS:
        task = SegmentMatmul(*sizes)
        yield Job(task.name, task, LEVEL_ON_CPU)
