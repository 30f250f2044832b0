"""100,000 calls leave the heap and the GPU as they were."""

import ctypes
import gc
import itertools

import pytest
import tensorflow as tf

from catalogue import fullest_calls
from raw_call import DEFINITIONS

TOTAL = 100_000
pytestmark = pytest.mark.slow


class Mallinfo(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


def bytes_in_use(device):
    """On the host by glibc's own count, which sees a leak long before the page count does."""
    tf.test.experimental.sync_devices()
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Mallinfo
    fields = mallinfo2().fields
    on_gpu = tf.config.experimental.get_memory_info(device[1:])["current"] if "GPU" in device else 0
    return fields[4] + fields[7] + on_gpu  # mapped chunks, and the others


def assert_no_leak(device, run):
    """`run(n)` makes n calls. Any one op that lost malloc's least, 32 bytes, would lose 180 KB.

    A leak grows in every round. The pools of TensorFlow and the GPU's driver fill in the first.
    """

    def growth():
        before = bytes_in_use(device)
        run(TOTAL)
        return bytes_in_use(device) - before

    run(TOTAL // 10)
    assert growth() < 90_000 or growth() < 90_000


def test_eager_calls(device):
    """None fails: TensorFlow itself keeps some 750 bytes for each eager op that does."""

    calls = [fullest_calls(op)[0].prepared() for op in DEFINITIONS]

    def run(count):
        for function, tensors in itertools.islice(itertools.cycle(calls), count):
            function(tensors)

    assert_no_leak(device, run)


def test_xla_calls(device):
    functions, tensors = zip(*(fullest_calls(op)[0].prepared() for op in DEFINITIONS), strict=True)

    @tf.function(jit_compile=True, autograph=False)
    def each_op(tensors):
        return [function(t) for function, t in zip(functions, tensors, strict=True)]

    def run(count):
        for _ in range(count // len(functions) + 1):
            each_op(tensors)

    assert_no_leak(device, run)
