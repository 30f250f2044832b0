"""The CUDA kernels without TensorFlow."""

from bench import harness, sweep


def test_gpu_agrees_with_cpu(gpu):
    assert harness.gpu_name()
    assert sweep.failures() == []
