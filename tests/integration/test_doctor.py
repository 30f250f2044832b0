import functools

import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue import ALL_CASES
from integration.processes import start_python
from raw_call import raw_calls_in
from tf_fastops._primitive import Known
from tf_fastops_cli import main, trials


def test_report(device, capsys):
    main(["doctor"])
    printed = capsys.readouterr().out
    info = fo.build_info()
    for fact in [tf.__version__, info["cpu_target"], *info["cuda_architectures"], "driver"]:
        assert fact in printed
    lines = [line.split() for line in printed.splitlines() if line.startswith(device[1:])]
    assert [words[-1] for words in lines] == ["ok"] * len(trials.KNOWN)
    assert printed.endswith("No problems found.\n")


def ops_in(function, *tensors):
    return {call.op for call in raw_calls_in(function, tensors)}


def test_tries_every_op_that_a_function_uses():
    """The rest serve stored models, on the same kernels."""
    tried, used = set(), set()
    for known in trials.KNOWN.values():
        argument = tf.constant(known.argument, tf.float32)
        tried |= ops_in(functools.partial(trials.with_gradient, known), argument)
    for case in ALL_CASES.values():
        used |= ops_in(case.with_gradients, *case.tensors())
    assert used <= tried


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gradient": [1, 3]}, "it gave [1.0, 2.0] eagerly, not [1, 3]. Install"),
        ({"argument": [3]}, "index is 1 at position 0"),
    ],
)
def test_op_that_goes_wrong(change, message, monkeypatch, capsys):
    known = Known(lambda values: fo.gather(values, [1, 0, 1]), [3, 7], [7, 3, 7], [1, 2])
    spoiled = known._replace(**change)
    monkeypatch.setattr(trials, "KNOWN", {"gather": spoiled})
    with pytest.raises(SystemExit, match="1"):
        main(["doctor"])
    printed = capsys.readouterr()
    assert "FAILED" in printed.out and "gather on CPU:0" in printed.err and message in printed.err


@pytest.mark.slow
def test_gpu_with_a_build_that_has_no_cuda(tmp_path, monkeypatch):
    smi = tmp_path / "nvidia-smi"
    smi.write_text("#!/bin/sh\necho 'NVIDIA L4, 8.9, 580.65'")
    smi.chmod(0o755)
    code = """
import json, tensorflow as tf, tf_fastops_cli
tf.config.list_physical_devices = lambda kind=None: ["a GPU"]
loads = json.loads
json.loads = lambda text, **kw: loads(text.replace('"cuda":', '"cuda": "", "was":'), **kw)
tf_fastops_cli.main(["doctor"])
"""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done = start_python(code)
    assert "NVIDIA L4, compute capability 8.9" in done.stdout and "580.65" in done.stdout
    assert done.returncode == 1 and "without FASTOPS_CUDA=OFF" in done.stderr.splitlines()[-1]
