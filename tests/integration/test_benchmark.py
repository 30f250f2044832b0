"""The benchmark's tasks and bookkeeping, on small input. No test depends on a time."""

import json
import os

import pytest
import tensorflow as tf

from bench import clocks, contest, frameworks, jobs, report, sweep
from bench.__main__ import main
from bench.jobs import Job, Target
from bench.sweep.scatter import Drawn
from bench.tasks.base import Composition
from bench.tasks.fused_layers import Attention, AttentionStep, EdgeTerms
from bench.tasks.graphs import GineStep, Graph, Layer, Step
from bench.tasks.hadamard import Hadamard
from bench.tasks.neighbours import BatchGraphs, KnnGraph, RadiusGraph, SegmentMatmul
from bench.tasks.photographs import SliceApply
from bench.tasks.scatter import Pillars, Scatter

GRAPH = Graph(40, 90, "popular")
TASKS = [
    Scatter("sum", (50, 3), 70, draw="sorted", ready=True),
    Scatter("mean", (50, 3), 7, draw="Zipf"),
    Scatter("max", (2, 50, 3), 70, axis=1),
    Scatter("softmax", (3, 50), 7, axis=1),
    Scatter("gather", (3, 50), 7, axis=1),
    *(
        Drawn(function, 50, 3, 7, order, backward=True, ready=order == "sorted")
        for function, order in [("softmax", "skewed"), ("graph_attention", "sorted")]
    ),
    Pillars((2, 30, 4), 20),
    Layer(GRAPH, weights="edge", features=4, ready=True),
    Layer(GRAPH, weights="feature", features=4),
    Layer(GRAPH, "max", features=4),
    EdgeTerms(GRAPH, "bias"),
    Attention(GRAPH, "gatv2"),
    *(
        pytest.param(task, marks=pytest.mark.slow)
        for task in (
            EdgeTerms(GRAPH, "weights"),
            Attention(GRAPH._replace(draw="hub")),
            Attention(GRAPH, "additive"),
            AttentionStep(GRAPH),
        )
    ),
    Hadamard(12, 120),
    Hadamard(512, 1024),
    pytest.param(SliceApply((2, 9, 600), backward=True), marks=pytest.mark.slow),
    pytest.param(GineStep(2), marks=pytest.mark.slow),
    pytest.param(Step(), marks=pytest.mark.slow),
]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: type(task).__name__)
def test_peers_agree_with_ours(task):
    entered = contest.Contest(Job("job", task), contest.Settings(gpu=False))
    assert entered.failures == []
    assert len(entered.contenders) >= 3


@pytest.mark.parametrize(
    "task",
    [BatchGraphs(3, True, 10), RadiusGraph(200, 9), KnnGraph(50, 3), SegmentMatmul(40, 3, 2, 5)],
    ids=lambda task: type(task).__name__,
)
def test_the_one_peer_of_these_agrees(task):
    if isinstance(task, RadiusGraph):
        pytest.importorskip("vesin")
    entered = contest.Contest(Job("job", task), contest.Settings(gpu=False))
    assert entered.failures == [] and len(entered.contenders) >= 2


class WithBadPeers(Scatter):
    def compositions(self):
        yield Composition("raises", lambda t: t["nothing"], xla=False)
        yield Composition("wrong", lambda t: 1.01 * self.composed(t), xla=False)
        yield Composition("right", self.composed, xla=False)


def test_what_fails_is_reported_and_the_rest_goes_on():
    table = [
        Job("ours fails", Scatter("median", (5,), 2)),
        Job("peers fail", WithBadPeers("sum", (5,), 2)),
    ]
    ours, peers = contest.run(table, contest.Settings(gpu=False, brief=True))
    assert "median" in ours["failures"][0] and report.speed_up(ours) is None
    assert [failure.split(":")[0] for failure in peers["failures"]] == ["raises", "wrong"]
    assert "FAILED" in report.line(peers) and "right" in report.peer_times(peers)


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (Target(2), "2"),
        (Target(2.5), "2.5 missed"),
        (Target(2.5, allowance=2), "2.5"),
        (jobs.within(1.25), "1/1.25"),
        (Target(1, 9), "1, 9 µs missed"),
    ],
)
def test_a_speed_up_is_against_the_fastest_peer(target, text):
    row = {
        "name": "job",
        "clock": "device",
        "least_speed_up": target.speed_up,
        "most_microseconds": target.microseconds,
        "allowance": target.allowance,
        "figures": {
            report.OURS: {"device": 10, "wall": 400},
            "slow": {"device": 90, "wall": 100},
            "fast": {"device": 20, "wall": 500, "peak_bytes": 3e6},
        },
        "failures": [],
    }
    peers = "fast 20 (3), slow 90"
    assert report.line(row) == f"| job | device | 2 | {text} | 10 |  | 400 |  | {peers} |"


def test_names_are_distinct():
    for table in (jobs.on_gpu(), jobs.on_cpu(), sweep.jobs("scatter", "plain", 0, 64, gpu=False)):
        names = [job.name for job in table]
        assert len(set(names)) == len(names)


def test_device_time_of_tensorflows_kernels(gpu):
    pytest.importorskip("torch", reason="PyTorch is in no extra")
    job = Job("job", Hadamard(32, 256), clock="device", xla_peers=False)
    (row,) = contest.run([job], contest.Settings(gpu=True))
    assert row["failures"] == [] and row["clock"] == "device"
    assert [kernel.times for kernel in row["figures"][report.OURS]["kernels"]] == [1]


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="ASan's shadow takes memory too")
def test_memory_that_a_call_takes():
    assert 90e6 < clocks.rise_in_resident_bytes(lambda: b"x" * 10**8) < 110e6


def test_memory_counts_when_a_pool_has_it_ready(device):
    framework = frameworks.TensorFlow(gpu="GPU" in device)
    with framework.scope():
        peaks = [framework.peak_bytes(lambda: [tf.ones(2**25)]) for _ in range(2)]
    assert min(peaks) > 130e6


def test_command_saves_figures_and_draws_them_later(tmp_path, capsys):
    saved, chart = str(tmp_path / "jobs.json"), tmp_path / "jobs.png"
    main(["--device=cpu", "--sweep", "--seed=3", "--jobs=2", "--json", saved])
    assert "Geometric mean" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "jobs.json").read_text())["rows"]) == 2
    main(["--load", saved, "--only=^mean", "--chart", str(chart)])
    printed = capsys.readouterr().out
    assert "| mean " in printed and "| sum " not in printed
    assert chart.read_bytes().startswith(b"\x89PNG")
