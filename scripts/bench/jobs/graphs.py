from collections.abc import Iterator

from ml_dtypes import bfloat16

from ..tasks.edge_networks import EdgeDense, Forces
from ..tasks.fused_layers import Attention, AttentionStep, EdgeTerms
from ..tasks.graphs import CITATIONS, MOLECULES, GineStep, Graph, Layer, Step
from ..tasks.scatter import Pillars, Scatter
from .job import LEVEL_ON_CPU, Job, Target, by_device_time


def _fused_layers() -> Iterator[Job]:
    """The times are Turbo-GNN's on an H100, over the speed-up."""
    for name, graph, edge_terms, gat, gatv2, dot in [
        ("molecules", MOLECULES, 1, Target(1.2), Target(2, 74 / 2), Target(1.3, 78 / 1.3)),
        (
            "citations",
            CITATIONS,
            1.5,
            Target(2.2),
            Target(2.5, 6130 / 2.5),
            Target(2.2, 5797 / 2.2),
        ),
    ]:
        for layer, task, target in [
            ("GINE", EdgeTerms(graph, "bias"), Target(edge_terms)),
            ("SchNet", EdgeTerms(graph, "weights"), Target(edge_terms)),
            ("GAT", Attention(graph, "additive"), gat),
            ("GATv2", Attention(graph, "gatv2"), gatv2),
            ("dot attention", Attention(graph), dot),
        ]:
            yield by_device_time(f"{layer} layer, {name}", task, target)
    for name, task in [
        ("dot attention layer, citations, bfloat16", Attention(CITATIONS, dtype=bfloat16)),
        ("dot attention layer, a hub", Attention(CITATIONS._replace(draw="hub"))),
        ("attention step, molecules", AttentionStep(MOLECULES)),
        ("attention step, citations", AttentionStep(CITATIONS)),
    ]:
        yield by_device_time(name, task, Target())


def on_gpu() -> Iterator[Job]:
    for name, task, target in [
        ("training on forces", Forces(), 1),
        ("dense layer on edges", EdgeDense(), 1),
        ("GCN layer, molecules, plain indices", Layer(MOLECULES, weights="edge"), 0.9),
        ("GINE layer, molecules, plain indices", EdgeTerms(MOLECULES, "bias", ready=False), 0.9),
    ]:
        yield by_device_time(name, task, Target(target))
    # The times are Turbo-GNN's with its defaults, measured on an H100.
    for name, graph, gcn, turbo_gnn in [
        ("molecules", MOLECULES, 1, 17),
        ("citations", CITATIONS, 1.15, 907),
    ]:
        yield by_device_time(
            f"GCN layer, {name}", Layer(graph, weights="edge", ready=True), Target(gcn)
        )
        yield by_device_time(
            f"max layer, {name}", Layer(graph, "max", ready=True), Target(1, turbo_gnn)
        )
    yield from _fused_layers()
    for draw in ("uniform", "Zipf"):
        huge = Scatter("sum", (2**22, 64), 2**18, draw=draw)
        yield by_device_time(f"huge {huge.name}", huge, Target())
    for width in (1, 64):
        long = Scatter("sum", (2**22, width), 4)
        yield by_device_time(f"long {long.name}", long, Target(1))


def _scatters_on_cpu() -> Iterator[Scatter]:
    for operation in ("sum", "max", "softmax"):
        yield Scatter(operation, (1_000, 4), 4_000_000)
    yield Scatter("mean", (10_000, 16), 1_000_000)
    for operation in ("sum", "max"):
        yield Scatter(operation, (500_000, 8), 4, axis=1)
    yield Scatter("softmax", (100_000, 32), 4, axis=1)
    for width in (2, 4, 8):
        yield Scatter("sum", (500_000, width), 50_000, draw="sorted")
        yield Scatter("sum", (500_000, width), 50_000, draw="sorted", ready=True)
        yield Scatter("gather", (500_000, width), 50_000)
    yield Scatter("gather", (500_000, 4), 50_000, draw="sorted")
    for operation in ("sum", "max", "softmax"):
        yield Scatter(operation, (2**20, 64), 2**16)
        yield Scatter(operation, (2**23,), 2**18)


def on_cpu() -> Iterator[Job]:
    for scatter in _scatters_on_cpu():
        yield Job(scatter.name, scatter, LEVEL_ON_CPU)
    few_edges, many_edges = Graph(200_000, 20_000), Graph(20_000, 200_000)
    for name, task in [
        ("pillars", Pillars()),
        ("max layer, few edges", Layer(few_edges, "max", features=64)),
        ("max layer, many edges", Layer(many_edges, "max", features=64)),
        ("filter layer, few edges", Layer(few_edges, weights="feature", features=64)),
        ("filter layer, many edges", Layer(many_edges, weights="feature", features=64)),
        ("GCN layer, molecules", Layer(MOLECULES, weights="edge", ready=True)),
        ("step", Step()),
        ("GINE step", GineStep()),
    ]:
        yield Job(name, task, LEVEL_ON_CPU)
    yield Job("GINE step under XLA", GineStep(), LEVEL_ON_CPU, "xla")
    for name, score in (("GAT", "additive"), ("GATv2", "gatv2"), ("dot attention", "dot")):
        yield Job(
            f"{name} layer, 100,000 edges", Attention(Graph(10_000, 100_000), score), Target(2)
        )
