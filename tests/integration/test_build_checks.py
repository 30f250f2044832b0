"""What the build makes of a machine, before it compiles. The driver and the compilers are mocks."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CMAKE = shutil.which("cmake")
OFFERED = {"11.8": "52 70 75 80 90", "12.9": "52 70 75 80 90 100 120", "13.2": "75 80 90 100 120"}
TOO_NEW = "error: unsupported GNU version! gcc versions later than 15 are not supported!"

pytestmark = pytest.mark.skipif(not CMAKE, reason="needs CMake")


class Machine:
    def __init__(self, root):
        self.root = root

    def program(self, path, text=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)
        return str(file)

    def gpu(self, driver, *capabilities):
        lines = r"\n".join(capabilities)
        self.program(
            "bin/nvidia-smi",
            f"case $1 in *driver*) echo {driver};; *) printf '{lines}\\n';; esac",
        )

    def nvcc(self, folder, version, complaint=None, unless="never"):
        """It compiles if it has no complaint, or if its command line holds `unless`."""
        return self.program(
            f"{folder}/nvcc",
            f"""case "$*" in
              --version) echo "Cuda compilation tools, release {version}, V{version}.1";;
              --list-gpu-arch) printf 'compute_%s\\n' {OFFERED[version]};;
              *{unless}*) ;;
              *) {f"echo '{complaint}'; exit 1" if complaint else ""};;
            esac""",
        )

    def configure(self, **environment):
        script = self.root / "choose.cmake"
        script.write_text(
            f'cmake_minimum_required(VERSION 3.25)\ninclude("{ROOT}/cmake/nvcc.cmake")\n'
            'message(STATUS "${nvcc}|${host_compiler}|${architectures}")\n'
        )
        return subprocess.run(
            [CMAKE, f"-DCMAKE_SYSROOT={self.root}", "-DPython_EXECUTABLE=absent", "-P", script],
            env={"PATH": f"{self.root}/bin", **environment},
            cwd=self.root,
            capture_output=True,
            text=True,
            check=False,
        )

    def choice(self, **environment):
        done = self.configure(**environment)
        assert done.returncode == 0, done.stderr
        return done.stdout.removeprefix("-- ").strip().split("|")

    def refusal(self, **environment):
        done = self.configure(**environment)
        assert done.returncode
        message = " ".join(done.stderr.split())
        assert "FASTOPS_CUDA=OFF" in message
        return message


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "a machine")


def test_architectures(machine):
    nvcc = machine.nvcc("bin", "13.2")
    assert machine.choice() == [nvcc, "", ""]
    machine.gpu("580.65.06", "12.0", "8.0", "12.0")
    assert machine.choice() == [nvcc, "", "120;80"]
    assert machine.choice(CUDAARCHS="90-real;75") == [nvcc, "", "90-real;75"]
    assert machine.choice(CUDA_VISIBLE_DEVICES="") == [nvcc, "", ""]
    assert "architecture 95, only for 75, 80" in machine.refusal(CUDAARCHS="95")
    assert "architecture 61, only for 70 and later" in machine.refusal(CUDAARCHS="61;90")


@pytest.mark.parametrize(("driver", "capability"), [("535.104.05", "9.0"), ("580.65.06", "7.0")])
def test_cuda_12_serves_an_old_driver_or_gpu(machine, driver, capability):
    machine.gpu(driver, capability)
    newest = machine.nvcc("bin", "13.2")
    machine.nvcc("usr/local/cuda-11.8/bin", "11.8")
    message = machine.refusal()
    assert "micromamba create" in message and "older than 12" in message
    assert ("needs driver 580, but this machine has 535" in message) == (capability == "9.0")
    suitable = machine.nvcc("usr/local/cuda-12.9/bin", "12.9")
    assert machine.choice()[0] == suitable
    assert "is CUDA 13.2" in machine.refusal(CUDACXX=newest)


def test_a_driver_too_old_for_any_toolkit(machine):
    machine.gpu("470.256.02", "8.0")
    assert "driver is version 470" in machine.refusal()


def test_a_driver_that_does_not_answer_is_no_gpu(machine):
    machine.program("bin/nvidia-smi", "echo 'Failed to initialize NVML'; exit 9")
    nvcc = machine.nvcc("bin", "13.2")
    assert machine.choice() == [nvcc, "", ""]


def test_a_gcc_that_is_too_new(machine):
    nvcc = machine.nvcc("bin", "13.2", TOO_NEW, unless="g++-15")
    machine.program("bin/g++-16")
    assert "Install g++-15" in machine.refusal()
    older = machine.program("bin/g++-15")
    assert machine.choice()[:2] == [nvcc, older]


def test_a_c_library_that_is_too_new(machine):
    complaint = "mathcalls.h(79): error: exception specification is incompatible"
    nvcc = machine.nvcc("conda/bin", "12.9", complaint, unless="conda-linux")
    machine.program("bin/getconf", "echo glibc 2.41")
    assert f"glibc 2.41: {complaint}" in machine.refusal(CUDACXX=nvcc)
    with_own_headers = machine.program("conda/bin/x86_64-conda-linux-gnu-g++")
    assert machine.choice(CUDACXX=nvcc)[:2] == [nvcc, with_own_headers]


def test_no_compiler(machine):
    machine.program("bin/unrelated")
    assert "pip install 'cuda-toolkit" in machine.refusal()
    assert "does not run. Correct CUDACXX" in machine.refusal(CUDACXX="/absent/nvcc")
