"""How each framework takes arrays, is waited for, and tells its peak memory."""

import functools
import importlib.util
import os
import sys
import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from harness import Arrays

from . import clocks
from .tasks.base import Call, Formula, Tensors

# No peer uses Triton, whose copy of LLVM can crash a process that holds TensorFlow's.
sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # else the profiler logs each start and stop
warnings.filterwarnings("ignore", category=UserWarning, module="torch|bench")
tf.get_logger().addFilter(lambda record: "retracing" not in record.getMessage())  # once a job


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


class NumPy:
    def __init__(self, gpu: bool) -> None:
        self.gpu = gpu

    def available(self) -> bool:
        return not self.gpu

    def upload(self, data: Arrays) -> Tensors:
        return data

    def for_tensorflow(self, result: Any) -> Any:
        return result

    def wait(self) -> None:
        pass

    def peak_bytes(self, call: Call) -> int:
        return clocks.rise_in_resident_bytes(call)


class TensorFlow(NumPy):
    """Its calls belong inside `scope()`."""

    def scope(self) -> Any:
        return tf.device("/GPU:0" if self.gpu else "/CPU:0")

    def available(self) -> bool:
        return not self.gpu or bool(tf.config.list_physical_devices("GPU"))

    def upload(self, data: Arrays) -> Tensors:
        return {name: tf.constant(array) for name, array in data.items()}

    def wait(self) -> None:
        if self.gpu:
            tf.test.experimental.sync_devices()

    def peak_bytes(self, call: Call) -> int:
        """A pool hides its reuse from the system. A CPU has one only where oneDNN is on."""
        device = "GPU:0" if self.gpu else "CPU:0"
        try:
            tf.config.experimental.reset_memory_stats(device)
        except ValueError:
            if self.gpu:
                raise
            return super().peak_bytes(call)
        before = tf.config.experimental.get_memory_info(device)["current"]
        call()
        self.wait()
        return int(tf.config.experimental.get_memory_info(device)["peak"] - before)


class PyTorch(NumPy):
    @functools.cached_property
    def _torch(self) -> Any:
        import torch

        torch.set_num_threads(len(os.sched_getaffinity(0)))
        torch.set_float32_matmul_precision("high" if self.gpu else "highest")  # as TensorFlow's
        return torch

    def available(self) -> bool:
        return installed("torch") and (not self.gpu or self._torch.cuda.is_available())

    def upload(self, data: Arrays) -> Tensors:
        def tensor(array: np.ndarray) -> Any:
            if array.dtype.name == "bfloat16":
                return tensor(array.view(np.int16)).view(self._torch.bfloat16)
            return self._torch.from_numpy(array).to("cuda" if self.gpu else "cpu")

        return {name: tensor(array) for name, array in data.items()}

    def for_tensorflow(self, result: Any) -> Any:
        return result.detach().float().cpu().numpy()

    def wait(self) -> None:
        if self.gpu:
            self._torch.cuda.synchronize()

    def peak_bytes(self, call: Call) -> int:
        if not self.gpu:
            return super().peak_bytes(call)
        self._torch.cuda.reset_peak_memory_stats()
        before = self._torch.cuda.memory_allocated()
        call()
        return int(self._torch.cuda.max_memory_allocated() - before)


@functools.cache
def _traced(formula: Formula, names: tuple[str, ...], sources: tuple[str, ...], xla: bool) -> Any:
    """All data comes as arguments and all results leave, so nothing is folded or pruned."""

    @tf.function(jit_compile=xla, autograph=False)
    def function(*tensors: Any) -> list[tf.Tensor]:
        t = dict(zip(names, tensors, strict=True))
        if not sources:
            return [formula(t)]
        watched = [t[name] for name in sources]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            output = formula(t)
        gradients = tape.gradient(output, watched, t.get("backprop"))
        return [output, *map(tf.convert_to_tensor, gradients)]

    return function


def tensorflow_call(formula: Formula, t: Tensors, sources: tuple[str, ...], mode: str) -> Call:
    """`mode` is graph, xla, or eager, which takes no gradients."""
    if mode == "eager":
        return lambda: [formula(t)]
    return functools.partial(_traced(formula, tuple(t), sources, mode == "xla"), *t.values())
