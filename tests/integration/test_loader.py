"""The loader, in processes that find no binding for their TensorFlow.

They run the real CMake. A stand-in for the compiler keeps them quick; scripts/check-install uses
the real one.
"""

import getpass
import grp
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import pytest
import tensorflow as tf

import tf_fastops as fo
import tf_fastops_cli
from tf_fastops import _builder, _loader, _native

COMPILER = """#!/bin/sh
for word; do [ "$previous" != -o ] || output=$word; previous=$word; done
case "$output" in
  */adapters.dir/*) [ -z "$HANG" ] || { touch "$HANG"; sleep 100; }; touch "$output" ;;
  *libtf_fastops_binding*)
    for word; do case $word in -L*) [ -d "${word#-L}" ] || exit 1 ;; esac; done
    cp "$BINDING" "$output" ;;
  *) exec c++ "$@" ;;
esac
"""
USE = ["-c", "import tf_fastops as fo; print(fo.hadamard_transform([1, 2]).numpy().tolist())"]
COMMAND = ["-c", "from tf_fastops_cli import main; main()"]
BUILDING = "building the binding for TensorFlow"


class Installation:
    """A copy of the package without its binding, in an environment of its own."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "home/.cache/tf-fastops"
        venv.create(folder / "env", symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", vars={"base": folder / "env"}))
        ignored = shutil.ignore_patterns("*binding-*.so", "*harness.so", "__pycache__")
        for package in (fo, tf_fastops_cli):
            shutil.copytree(package.__path__[0], self.site / package.__name__, ignore=ignored)
        self.link = self.site / "outer.pth"
        (folder / "with spaces").symlink_to(Path(tf.sysconfig.get_lib()).parent)
        dependencies = [path for path in sys.path if path.endswith("site-packages")]
        self.link.write_text("\n".join([str(folder / "with spaces"), *dependencies]))
        (folder / "c++").write_text(COMPILER)
        (folder / "c++").chmod(0o755)

    def start(self, *arguments, **variables):
        dropped = ("PYTHONPATH", "TF_FASTOPS_CACHE", "XDG_CACHE_HOME")
        environment = {name: value for name, value in os.environ.items() if name not in dropped}
        environment |= {"HOME": self.folder / "home", "CXX": self.folder / "c++"}
        environment |= {"BINDING": fo.library_path(), "CUDA_VISIBLE_DEVICES": ""}
        return subprocess.Popen(
            [self.folder / "env/bin/python", *arguments],
            env=environment | variables,
            cwd=self.folder,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def entries(self):
        kinds = {".lock": "lock", ".partial": "partial"}
        return sorted(kinds.get(path.suffix, "binding") for path in self.cache.iterdir())


@pytest.fixture
def upgraded(tmp_path):
    return Installation(tmp_path)


def built(process):
    """Whether a process, which must get the right result, had to build the binding."""
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, output) == (0, "[3.0, -1.0]\n"), errors
    return BUILDING in errors


def failure(process):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 1
    return errors


@pytest.mark.slow
def test_four_processes_at_once(upgraded):
    processes = [upgraded.start(*USE) for _ in range(4)]
    assert sorted(map(built, processes)) == [False, False, False, True]
    assert upgraded.entries() == ["binding", "lock"]


@pytest.mark.slow
def test_build_killed_halfway_then_cache_cleaned(upgraded):
    hanging = upgraded.folder / "hanging"
    victim = upgraded.start(*USE, HANG=hanging)
    while not hanging.exists():
        assert victim.poll() is None, victim.communicate()
        time.sleep(0.1)
    victim.kill()  # its compilers live on
    try:
        assert upgraded.entries() == ["lock", "partial"]
        assert built(upgraded.start(*USE))
    finally:
        os.killpg(victim.pid, signal.SIGKILL)
        victim.communicate()
    assert upgraded.entries() == ["binding", "lock"]

    next(upgraded.cache.glob(f"*/{_loader.KERNELS}")).unlink()
    assert built(upgraded.start(*USE))


@pytest.mark.slow
def test_read_only_home_until_built_ahead_of_time(upgraded):
    home = {"HOME": "/proc"}  # not even root can write there
    errors = failure(upgraded.start(*USE, **home))
    assert errors.count("Traceback") == 1
    assert "Set TF_FASTOPS_CACHE" in errors and "tf-fastops build" in errors

    output, errors = upgraded.start(*COMMAND, "build", **home).communicate(timeout=300)
    assert f"is {upgraded.folder / 'env'}" in output, errors
    assert not built(upgraded.start(*USE, **home, CXX=os.devnull))


def test_no_compiler(upgraded):
    errors = failure(upgraded.start(*COMMAND, "build", CXX=os.devnull, TF_FASTOPS_CACHE="here"))
    assert "install g++" in errors and "Traceback" not in errors
    assert [path.suffix for path in (upgraded.folder / "here").iterdir()] == [".lock"]


@pytest.mark.parametrize(
    ("tensorflow", "fix"),
    [
        (None, "pip install tensorflow-cpu"),
        ("", "Uninstall both, then install one"),
        ("__version__ = '2.19.1'", "2.20 or later, not 2.19.1. Upgrade it"),
    ],
    ids=["none", "half removed", "too old"],
)
def test_unusable_tensorflow(upgraded, tensorflow, fix):
    upgraded.link.unlink()
    if tensorflow is not None:
        (upgraded.site / "tensorflow.py").write_text(tensorflow)
    errors = failure(upgraded.start(*USE))
    assert fix in errors.splitlines()[-1] and errors.count("Traceback") == 1
    for command in ("doctor", "build", "demo"):
        errors = failure(upgraded.start(*COMMAND, command))
        assert fix in errors and len(errors.strip().splitlines()) == 1


def test_binding_that_does_not_load(upgraded):
    (upgraded.site / "tf_fastops/_lib" / Path(fo.library_path()).name).write_text("damaged")
    last_line = failure(upgraded.start(*COMMAND, "doctor")).splitlines()[-1]
    assert "cannot load" in last_line and "Install it again" in last_line


@pytest.mark.parametrize("field", ["__version__", "__git_version__"])
def test_never_loads_a_mismatch(field, monkeypatch, tmp_path):
    monkeypatch.setattr(tf, field, "2.99.1")
    monkeypatch.setenv("TF_FASTOPS_CACHE", str(tmp_path))
    monkeypatch.setattr(_loader, "build_once", lambda binding, version: None)
    assert _loader.find_binding().is_relative_to(tmp_path)


@pytest.fixture
def cached(monkeypatch, tmp_path):
    """The binding in a cache, for a TensorFlow that the package has none for."""

    def compile_into(work, version):
        (work / "ready").mkdir(0o755)
        for name in (f"libtf_fastops_binding-{version}.so", _loader.KERNELS):
            (work / "ready" / name).touch(0o755)
        return work / "ready"

    monkeypatch.setattr(tf, "__version__", "2.99.1")
    monkeypatch.setattr(_builder, "_compile", compile_into)
    monkeypatch.setenv("TF_FASTOPS_CACHE", str(tmp_path / "caches/ours"))
    binding = _loader.find_binding()
    binding.write_text("cached")
    assert _loader.find_binding().read_text() == "cached"
    return binding


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can")
    os.chown(path, 12345, 12345)


def share_with_a_group(path):
    give_away(path)
    os.chown(path, 0, -1)
    path.chmod(0o775)


def share_by_an_access_list(path):
    """As `setfacl -m u:12345:rwx`: Linux's version 2, then each entry's tag, rights and user."""
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = [(owner, 7, -1), (user, 7, 12345), (group, 5, -1), (mask, 7, -1), (others, 5, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", listed)
    except OSError as error:
        pytest.skip(f"no access lists here: {error}")


EXPOSURES = [lambda path: path.chmod(0o757), give_away, share_with_a_group, share_by_an_access_list]


@pytest.mark.parametrize("expose", EXPOSURES)
@pytest.mark.parametrize("part", ["binding", "kernels", "folder"])
def test_binding_that_another_user_can_write_is_built_anew(cached, expose, part):
    kernels = cached.with_name(_loader.KERNELS)
    expose({"binding": cached, "kernels": kernels, "folder": cached.parent}[part])
    assert _loader.find_binding().read_text() == ""


@pytest.mark.parametrize("expose", EXPOSURES)
@pytest.mark.parametrize("level", [1, 2])
def test_cache_that_another_user_can_write_is_refused(cached, expose, level):
    expose(cached.parents[level])
    with pytest.raises(ImportError, match=re.escape(f"can write to {cached.parents[level]})")):
        _loader.find_binding()


def test_cache_that_only_the_users_own_group_can_write(cached):
    if grp.getgrgid(cached.stat().st_gid).gr_name != getpass.getuser():
        pytest.skip("this user has no group of their own")
    for path in (cached, *cached.parents[:3]):
        path.chmod(0o775)
    assert _loader.find_binding().read_text() == "cached"


def test_cache_under_a_folder_like_tmp(cached):
    cached.parents[2].chmod(0o1777)
    assert _loader.find_binding().read_text() == "cached"


def test_link_in_place_of_the_lock(cached, tmp_path):
    lock, letter = Path(f"{cached.parent}.lock"), tmp_path / "letter"
    letter.write_text("keep this")
    cached.unlink(), lock.unlink(), lock.symlink_to(letter)
    with pytest.raises(ImportError, match="symbolic link"):
        _loader.find_binding()
    assert letter.read_text() == "keep this"


def test_advice_for_an_old_cpp_library():
    complaint = "/conda/lib/libstdc++.so.6: version `GLIBCXX_3.4.32' not found (required by x.so)"
    assert "conda install" in _native._remedy(complaint)
