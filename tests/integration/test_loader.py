"""The loader's choices. A stand-in for the compiler keeps these quick."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from tf_fastops import _loader


@pytest.fixture
def upgraded(monkeypatch, tmp_path):
    """TensorFlow is a version that the package has no binding for."""
    monkeypatch.setattr(tf, "__version__", "2.99.1")
    monkeypatch.setenv("TF_FASTOPS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_builds_once_for_several_importers(upgraded, monkeypatch, capsys):
    builds = []

    def compile_binding(work, version):
        builds.append(version)
        (work / "ready").mkdir(parents=True)
        (work / "ready" / f"libtf_fastops_binding-{version}.so").touch()

    monkeypatch.setattr(_loader, "_compile", compile_binding)
    killed = upgraded / f"2.99.1-{_loader._fingerprint()}.1.partial"
    (killed / "ready").mkdir(parents=True)
    with ThreadPoolExecutor(4) as pool:
        (binding,) = set(pool.map(lambda _: _loader.find_binding(), range(4)))
    assert builds == ["2.99.1"] and binding.is_file() and not killed.exists()
    assert "building the binding for TensorFlow 2.99.1" in capsys.readouterr().err


def test_no_compiler(upgraded, monkeypatch):
    monkeypatch.setenv("CXX", os.devnull)
    with pytest.raises(ImportError, match=r"install g\+\+"):
        _loader.find_binding()
    assert [path.suffix for path in upgraded.iterdir()] == [".lock"]


def test_cache_cannot_be_written(upgraded):
    upgraded.touch()
    with pytest.raises(ImportError, match="Set TF_FASTOPS_CACHE"):
        _loader.find_binding()


def test_tensorflow_too_old(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "2.19.1")
    with pytest.raises(ImportError, match=r"2\.20 or later, not 2\.19\.1"):
        _loader.find_binding()


def test_no_tensorflow(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(ImportError, match="pip install tensorflow-cpu"):
        _loader.find_binding()
