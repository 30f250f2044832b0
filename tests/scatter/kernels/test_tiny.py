"""Every combination of sizes 0, 1 and 2, and of optional inputs."""

import itertools

import numpy as np
import pytest

from harness import Call
from harness.plans import check_every_plan
from scatter.kernels import calls
from scatter.kernels.calls import OF_MESSAGES, REDUCTIONS
from tolerance import assert_within

TINY = (0, 1, 2)


def numbers(*shape):
    return (np.arange(np.prod(shape, dtype=int), dtype=np.float32) % 7 + 2).reshape(shape)


def index_of(shape, segments):
    """The last segment first, so that a stray 0 cannot pass for it."""
    return (segments - 1 - np.arange(np.prod(shape, dtype=int)) % (segments + 1)).reshape(shape)


def layouts(kind):
    """Of src [outer, rows, width] along the middle axis."""
    for outer, rows, width, segments in itertools.product(TINY, TINY, (*TINY, 8), TINY):
        index_shape = {"per item": (outer, rows), "per element": (outer, rows, width)}
        yield (outer, rows, width), index_of(index_shape.get(kind, (rows,)), segments), segments


each_kind = pytest.mark.parametrize("kind", ["vector", "grouped", "per item", "per element"])


@each_kind
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_reductions(on_gpu, kind, reduce):
    for shape, index, segments in layouts(kind):
        problem = on_gpu, numbers(*shape), index, 1, segments, reduce, kind == "grouped"
        calls.reduce_by_every_plan(*problem, with_grouping=shape[2] == 8, validate=True)
        if reduce in ("sum", "prod", "max"):
            calls.reduce_by_every_plan(*problem, numbers(shape[0], segments, shape[2]) + 0.5)


@each_kind
def test_softmax_and_gather(on_gpu, kind):
    for shape, index, segments in layouts(kind):
        grouped, values = kind == "grouped", numbers(shape[0], segments, shape[2])
        calls.softmax_by_every_plan(on_gpu, numbers(*shape), index, 1, segments, False, grouped)
        for arg in (None, values.astype(np.int64) % 3 - 1):
            calls.gather_by_every_plan(on_gpu, values, index, 1, shape, grouped, arg)


def test_no_rows_by_an_index_that_has_other_axes(on_gpu):
    calls.reduce_by_every_plan(on_gpu, numbers(3, 2, 0, 8), index_of((3, 1, 0), 4), 2, 4, "max")


@pytest.mark.parametrize("reduce", [*OF_MESSAGES, "winners"])
@pytest.mark.parametrize("grouped", [False, True])
def test_messages(on_gpu, reduce, grouped):
    rows = [(0, 1), (1, 0), (1, 1), (2, 1), (2, 4)]
    for nodes, edges, segments, row in itertools.product(TINY, TINY, TINY, rows):
        values, ends = numbers(nodes, *row), (index_of(edges, nodes), index_of(edges, segments))
        winners = values.astype(np.int64) % 3 - 1 if reduce == "winners" else None
        for weights in (None, numbers(edges), numbers(edges, row[0])):
            options = reduce.replace("winners", "sum"), weights, grouped, winners
            calls.messages_by_every_plan(on_gpu, values, *ends, segments, *options)


def test_edge_dot(on_gpu):
    for left, right, edges, *row in itertools.product(TINY, repeat=5):
        ends = index_of(edges, left), index_of(edges, right)
        calls.edge_dot_by_every_plan(on_gpu, numbers(left, *row), numbers(right, *row), *ends)


def test_segments(on_gpu):
    for rows, segments in itertools.product(TINY, TINY):
        index = index_of(rows, segments)
        for options in ({}, {"group": False}, {"sorted": True}):
            ordered = np.sort(index) if "sorted" in options else index
            calls.segments_by_every_plan(on_gpu, ordered, segments, validate=True, **options)


@pytest.mark.parametrize("sizes", [(), *itertools.product(TINY), *itertools.product(TINY, TINY)])
def test_expand_offsets(on_gpu, sizes):
    offsets, keys = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), np.int64(sizes))
    call = Call("FastopsExpandOffsets", {"offsets": offsets}, {"length": sum(sizes)})
    check_every_plan(call, on_gpu, lambda outputs: assert_within(outputs["keys"], keys))
