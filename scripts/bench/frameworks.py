"""Times a workload through TensorFlow, and its peers. Results are compared first."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from . import in_tensorflow, peers
from .harness import Arrays
from .workloads import Workload

BUDGET_SECONDS = {True: 0.1, False: 1.5}  # for each figure, on the GPU and on the CPU


def microseconds(job: Callable[[], Any], wait: Callable[[], Any] | None) -> float:
    """The median wall time of a call. On a GPU, calls are queued: 20 at a time if short."""
    calls = 1
    times: list[float] = []
    deadline = time.perf_counter() + BUDGET_SECONDS[bool(wait)]
    while len(times) < 4 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            job()
        if wait:
            wait()
        times.append((time.perf_counter() - start) / calls)
        calls = 1 if not wait else 20 if times[-1] < 0.005 else 3
    return 1e6 * statistics.median(times[1:])


def _compare(name: str, results: list[Any], expected: list[tf.Tensor]) -> None:
    """By the norm, since libraries may take either slope at a kink, and round 16 bits often."""
    for actual, wanted in zip(results, expected, strict=True):
        a, b = (tf.cast(tensor, tf.float32) for tensor in (actual, wanted))
        error = float(tf.norm(a - b) / tf.norm(b))
        if not error < (0.03 if wanted.dtype.size == 2 else 0.005):
            raise RuntimeError(f"{name} differs from tf-fastops by {error:.2g}")


def call_overhead() -> float:
    """Microseconds for a `tf.function` that adds two numbers on the GPU."""
    with tf.device("/GPU:0"):
        tensors = {"a": tf.ones(1), "b": tf.ones(1)}
        add = tf.function(lambda t: [t["a"] + t["b"]], autograph=False)
        return microseconds(lambda: add(tensors), tf.test.experimental.sync_devices)


def measure(workload: Workload, data: Arrays, gpu: bool) -> dict[str, Any]:
    case = workload.case
    wait = tf.test.experimental.sync_devices if gpu else None
    row: dict[str, Any] = {"peers": {}}
    with tf.device("/GPU:0" if gpu else "/CPU:0"):
        tensors = in_tensorflow.tensors_for(case, data)
        ours = in_tensorflow.as_function(in_tensorflow.ours, case)
        if gpu:
            tf.config.experimental.reset_memory_stats("GPU:0")
            before = tf.config.experimental.get_memory_info("GPU:0")["current"]
        expected = ours(tensors)
        if gpu:
            row["peak_bytes"] = tf.config.experimental.get_memory_info("GPU:0")["peak"] - before

        for name, xla in (("TF ops", False), ("TF + XLA", True)) if workload.with_peers else ():
            composed = in_tensorflow.as_function(in_tensorflow.composed, case, xla)
            _compare(name, composed(tensors), expected)
            row["peers"][name] = microseconds(lambda: composed(tensors), wait)  # noqa: B023
        row["tensorflow"] = microseconds(lambda: ours(tensors), wait)
        if gpu and workload.with_peers:
            compiled = in_tensorflow.as_function(in_tensorflow.ours, case, xla=True)
            _compare("its XLA form", compiled(tensors), expected)
            row["xla"] = microseconds(lambda: compiled(tensors), wait)

        others = (peers.on_gpu if gpu else peers.on_cpu)(case, data) if workload.with_peers else ()
        for name, job in others:
            if gpu:
                import torch

                _compare(name, [tensor.float().cpu().numpy() for tensor in job()], expected)
                row["peers"][name] = microseconds(job, torch.cuda.synchronize)
                torch.cuda.empty_cache()
            else:
                _compare(name, [np.asarray(array) for array in job()], expected)
                row["peers"][name] = microseconds(job, None)
    return row
