import pytest
import tensorflow as tf

import tf_fastops as fo
from catalogue.raw_call import DEFINITIONS
from integration.processes import start_python
from support import our_ops
from tf_fastops_cli import known_values, main


def test_report(device, capsys):
    main(["doctor"])
    printed = capsys.readouterr().out
    info = fo.build_info()
    for fact in [tf.__version__, info["cpu_target"], *info["cuda_architectures"], "driver"]:
        assert fact in printed
    lines = [line.split() for line in printed.splitlines() if line.startswith(device[1:])]
    assert [words[-1] for words in lines] == ["ok"] * len(known_values.KNOWN)
    assert printed.endswith("No problems found.\n")


def test_tries_every_op():
    used = set()
    for known in known_values.KNOWN.values():
        traced = tf.function(known.run, autograph=False).get_concrete_function(
            tf.constant(known.argument, tf.float32)
        )
        used |= our_ops(traced.graph.as_graph_def())
    # Forms of other ops, with the same kernels: for saved graphs, and for plain eager calls.
    other_forms = {"FastopsGatherScatter", *(n for n in DEFINITIONS if "FastopsPlain" in n)}
    assert used == {n for n in DEFINITIONS if n.startswith("Fastops")} - other_forms


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gradient": [1, 3]}, "it gave [1.0, 2.0] eagerly, not [1, 3]. Install"),
        ({"argument": [3]}, "index is 1 at position 0"),
    ],
)
def test_op_that_goes_wrong(change, message, monkeypatch, capsys):
    spoiled = known_values.KNOWN["gather"]._replace(**change)
    monkeypatch.setattr(known_values, "KNOWN", {"gather": spoiled})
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
