"""Logical devices and clusters are set up before TensorFlow starts, so these use new processes."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from integration import replicas
from support import assert_same

pytestmark = pytest.mark.usefixtures("full_precision")


def run_replicas(folder, *setups):
    """Starts a process for each setup, and checks what each of them saved."""
    code = "import sys; sys.path.insert(0, sys.argv[1]); import integration.replicas as r; "
    command = [sys.executable, "-c", code + "r.main(*sys.argv[2:])", Path(__file__).parents[1]]
    processes = []
    try:
        for i, setup in enumerate(setups):
            with (folder / f"{i}.log").open("w") as log:
                processes.append(subprocess.Popen([*command, setup, folder / f"{i}"], stderr=log))
        expected = replicas.on_one_device(setups[0])
        for i, process in enumerate(processes):
            assert process.wait(300) == 0, (folder / f"{i}.log").read_text()[-3000:]
            assert_same(dict(np.load(folder / f"{i}.npz")), expected)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_mirrored_on_two_logical_cpus(tmp_path):
    run_replicas(tmp_path, "CPU")


def test_mirrored_on_two_logical_gpus(gpu, tmp_path):
    run_replicas(tmp_path, "GPU")


@pytest.mark.slow
def test_two_workers_on_loopback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{held.getsockname()[1]}" for held in (a, b)]}
    tasks = [{"type": "worker", "index": index} for index in range(2)]
    run_replicas(tmp_path, *(json.dumps({"cluster": cluster, "task": task}) for task in tasks))
