"""The CUDA kernels without TensorFlow."""

import subprocess

import pytest

import harness
import tf_fastops as fo
from integration.processes import run_python

LAUNCH = """
import numpy as np
import harness
try:
    harness.run(harness.Call("FastopsHadamard", {"x": np.ones(64, np.float32)}), gpu=True)
except RuntimeError as error:
    print(error)
"""


def test_gpu_that_the_build_has_no_code_for(gpu, monkeypatch):
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")  # no machine code, and then no PTX either
    monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", "1")
    monkeypatch.setenv("CUDA_CACHE_DISABLE", "1")
    message = run_python(LAUNCH)
    assert harness.gpu_name() in message and "with CUDAARCHS=" in message


@pytest.mark.skipif(not fo.build_info()["cuda"], reason="built without CUDA")
def test_old_driver(tmp_path, monkeypatch):
    source = "int cuDriverGetVersion(int* version) { *version = 11040; return 0; }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    message = run_python(LAUNCH)
    assert "driver supports CUDA 11.4" in message and "with CUDACXX set" in message
