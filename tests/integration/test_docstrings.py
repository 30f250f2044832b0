"""The example in each public docstring runs, and prints what it says."""

import doctest
import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo


def public(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        yield from (
            public(value, f"{name}.") if inspect.ismodule(value) else [(prefix + name, value)]
        )


PUBLIC = dict(public(fo))


@pytest.mark.parametrize("name", PUBLIC)
def test_example(name, tmp_path, monkeypatch):
    if name in ("read_lut", "write_lut"):
        pytest.importorskip("PyOpenColorIO")
    monkeypatch.chdir(tmp_path)
    given = {"fo": fo, "tf": tf, "np": np, "keras": keras}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    report = []
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, globs=given):
        runner.run(example, out=report.append)
    assert not runner.failures, "".join(report)
    assert runner.tries, f"the docstring of {name} has no example"
