"""Every strategy of the scatter ops, on skewed and padded input."""

import itertools

import numpy as np
import pytest

import harness
from harness import FLOATS, Call
from harness.plans import STEERINGS, assert_every_strategy_ran, check_every_plan
from scatter.kernels import calls
from scatter.kernels.calls import OF_INTEGERS, OF_MESSAGES, REDUCTIONS
from tolerance import assert_within

SEGMENTS = 11
# src, index, axis
LAYOUTS = {
    "vector": ((3000,), (3000,), 0),
    "width 3": ((700, 3), (700,), 0),
    "width 7": ((300, 7), (300,), 0),
    "width 8": ((700, 8), (700,), 0),
    "width 21": ((300, 3, 7), (300,), 0),
    "width 64": ((400, 64), (400,), 0),
    "width 134": ((60, 134), (60,), 0),
    "width 300": ((90, 300), (90,), 0),
    "last axis": ((9, 300), (300,), -1),
    "many copies": ((300, 8), (8,), 1),
    "narrow middle axis": ((5, 100, 2), (100,), 1),
    "middle axis": ((2, 200, 12), (200,), 1),
    "per item": ((3, 150, 8), (3, 150), 1),
    "per element": ((200, 5), (200, 5), 0),
    "mixed": ((2, 3, 30, 2, 3, 9), (2, 1, 30, 1, 3), 2),
    "few rows": ((2, 16), (2,), 0),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def skewed_index(rng, shape):
    """Mostly one segment, with padding of both kinds, and with two segments empty."""
    return rng.choice([-1, 2**40, 0, 1, 2, 4, 5, 6, 7, 8, 9, *[5] * 20], shape)


def values_of(rng, shape, dtype, reduce="sum"):
    if reduce == "prod":  # exact, however many there are
        values = rng.choice([1.0, -1.0], shape)
        values.flat[:4] = [2, 3, 2, 0]
    else:
        values = rng.normal(size=shape) * (3 if dtype in FLOATS else 100)
    return values.astype(dtype)


def dtypes_in_turn(layout, dtypes):
    """Each layout starts elsewhere, so that together they pair each type with each reduction."""
    return itertools.islice(itertools.cycle(dtypes), list(LAYOUTS).index(layout), None)


def draw(layout):
    shape, index_shape, axis = LAYOUTS[layout]
    rng = np.random.default_rng(7)
    return rng, shape, skewed_index(rng, index_shape), axis


@each_layout
def test_reductions(on_gpu, layout):
    rng, shape, index, axis = draw(layout)
    floats = zip(REDUCTIONS, dtypes_in_turn(layout, FLOATS), strict=False)
    integers = zip(OF_INTEGERS, dtypes_in_turn(layout, [np.int32, np.int64]), strict=False)
    for reduce, dtype in [*floats, *integers]:
        src = values_of(rng, shape, dtype, reduce)
        calls.reduce_by_every_plan(on_gpu, src, index, axis, SEGMENTS, reduce)


@each_layout
def test_initial(on_gpu, layout):
    rng, shape, index, axis = draw(layout)
    reduced = [SEGMENTS if at == axis % len(shape) else size for at, size in enumerate(shape)]
    dtypes = dtypes_in_turn(layout, [*FLOATS, np.int32])
    for reduce, dtype in zip(["sum", "prod", "min", "max"], dtypes, strict=False):
        src, initial = values_of(rng, shape, dtype, reduce), 2 * values_of(rng, reduced, dtype)
        initial = initial.astype(dtype)
        calls.reduce_by_every_plan(on_gpu, src, index, axis, SEGMENTS, reduce, initial=initial)


@each_layout
def test_softmax_and_gather(on_gpu, layout):
    rng, shape, index, axis = draw(layout)
    reduced = [SEGMENTS if at == axis % len(shape) else size for at, size in enumerate(shape)]
    dtypes = dtypes_in_turn(layout, FLOATS)
    for grouped, log in itertools.product([False, True][: 1 + (index.ndim == 1)], [False, True]):
        dtype = next(dtypes)
        src, values = values_of(rng, shape, dtype), values_of(rng, reduced, dtype)
        calls.softmax_by_every_plan(on_gpu, src, index, axis, SEGMENTS, log, grouped)
        arg = rng.integers(-1, min(shape[axis], 20), reduced) if log else None
        calls.gather_by_every_plan(on_gpu, values, index, axis, shape, grouped, arg)
        softmax = (-np.abs(src) if log else np.abs(src) / 9).astype(dtype)
        for segments in [SEGMENTS, 5000][: 2 - grouped]:  # the second needs new numbers
            calls.softmax_gradient_by_every_plan(
                on_gpu, softmax, src, index, axis, segments, log, grouped
            )
    calls.shares_by_every_plan(on_gpu, values, index, axis, shape)


@pytest.mark.parametrize("layout", ["vector", "width 3", "width 64", "last axis"])
@pytest.mark.parametrize("kind", ["int32", "grouped", "sorted", "returns its grouping"])
def test_kinds_of_index(on_gpu, layout, kind):
    rng, shape, index, axis = draw(layout)
    index = np.where(index < 0, SEGMENTS, index).clip(max=SEGMENTS)
    index = {"int32": index.astype(np.int32), "sorted": np.sort(index)}.get(kind, index)
    options = {"grouped": kind in ("grouped", "sorted"), "with_grouping": "returns" in kind}
    for reduce in ("mean", "max", "std"):
        src = values_of(rng, shape, np.float32)
        calls.reduce_by_every_plan(on_gpu, src, index, axis, SEGMENTS, reduce, **options)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("padding", ["first", "last"])
def test_sorted_rows_over_many_tiles(on_gpu, width, padding):
    """With runs of empty segments, of short ones and of long ones."""
    rng = np.random.default_rng(8)
    sizes = np.concatenate([[0, 9000], np.zeros(600, int), rng.integers(0, 4, 700), [70, 200, 0]])
    index = np.repeat(np.arange(len(sizes)), sizes)
    index = np.concatenate([np.full(4100, -1), index][:: 1 if padding == "first" else -1])
    made = Call("FastopsSegments", {"index": index}, {"num_segments": len(sizes), "sorted": True})
    fields = harness.run(made, on_gpu).outputs
    inputs = {"index": index, "keys": fields["grouped_keys"], "offsets": fields["offsets"]}
    src = rng.integers(-9, 9, (len(index), width)).astype(np.float32)
    sums = np.zeros((len(sizes) + 1, width))
    np.add.at(sums, index, src)
    call = Call("FastopsScatterV2", {"src": src} | inputs, {"axis": 0, "num_segments": len(sizes)})
    check_every_plan(call, on_gpu, lambda outputs: assert_within(outputs["output"], sums[:-1], 0))


@pytest.mark.parametrize("width", [1, 12])
@pytest.mark.parametrize(("rows", "segments"), [(600, 300), (40, 700), (1500, 1)])
def test_short_empty_and_lone_segments(on_gpu, rows, segments, width):
    rng = np.random.default_rng(8)
    index, src = rng.integers(-1, segments, rows), values_of(rng, (rows, width), np.float32)
    for reduce in ("sum", "min", "logsumexp"):
        calls.reduce_by_every_plan(on_gpu, src, index, 0, segments, reduce)
    calls.softmax_by_every_plan(on_gpu, src, index, 0, segments)


@pytest.mark.parametrize(
    ("row", "weights"),
    [
        ((), None),
        ((), ()),
        ((13,), ()),
        ((131,), None),
        ((64,), None),
        ((64,), ()),
        ((3, 2), (3,)),
        ((5, 60), (5,)),
        ((9,), (9,)),
    ],
)
def test_messages(on_gpu, row, weights):
    rng, edges = np.random.default_rng(9), 300
    source, target = rng.integers(-1, 42, edges), skewed_index(rng, edges)
    dtypes = itertools.cycle([*FLOATS, np.int64][len(row) :] + FLOATS[: len(row)])
    for reduce, grouped in itertools.product(OF_MESSAGES, [False, True]):
        dtype = next(dtypes)
        values = values_of(rng, (40, *row), dtype)
        factors = None if weights is None else values_of(rng, (edges, *weights), dtype)
        problem = on_gpu, values, source, target, SEGMENTS
        calls.messages_by_every_plan(*problem, reduce, factors, grouped)
        if dtype in FLOATS and not grouped:
            winners = np.where(
                rng.random(values.shape) < 0.2, -1, rng.integers(0, edges, values.shape)
            )
            winners[source[source % 40 == source]] = np.flatnonzero(source % 40 == source).reshape(
                [-1] + [1] * len(row)
            )
            winners[rng.random(values.shape) < 0.5] = -1
            calls.messages_by_every_plan(*problem, "sum", factors, winners=winners)


@pytest.mark.parametrize("width", range(1, 18))
def test_the_cpu_gathers_each_short_width(width):
    rng = np.random.default_rng(width)
    values, index = values_of(rng, (SEGMENTS, width), np.float32), skewed_index(rng, (100,))
    calls.gather_by_every_plan(False, values, index, 0, (100, width))


@pytest.mark.parametrize(
    "row", [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1), (300, 1), (3, 20), (1, 301)]
)
def test_edge_dot(on_gpu, row):
    rng = np.random.default_rng(10)
    for dtype in FLOATS:
        left, right = values_of(rng, (7, *row), dtype), values_of(rng, (9, *row), dtype)
        calls.edge_dot_by_every_plan(on_gpu, left, right, *skewed_index(rng, (2, 100)))


@pytest.mark.parametrize(
    ("rows", "segments"), [(5000, 9), (3000, 2000), (70, 100_000), (300_000, 600)]
)
def test_segments(on_gpu, rows, segments):
    index = np.random.default_rng(11).integers(-1, segments + 1, rows)
    calls.segments_by_every_plan(on_gpu, index, segments)
    calls.segments_by_every_plan(on_gpu, index.astype(np.int32), segments)
    calls.segments_by_every_plan(on_gpu, index, segments, group=False)
    ascending = np.sort(index[index < segments])
    for padded in (ascending, np.roll(ascending, -np.sum(ascending < 0))):
        calls.segments_by_every_plan(on_gpu, padded, segments, sorted=True, validate=True)


def test_expand_offsets(on_gpu):
    offsets = np.array([0, 0, 7, 7, 900])
    call = Call("FastopsExpandOffsets", {"offsets": offsets}, {"length": 900})
    keys = np.repeat(np.arange(4), np.diff(offsets))
    check_every_plan(call, on_gpu, lambda outputs: assert_within(outputs["keys"], keys))


def test_every_strategy_runs(on_gpu):
    rng, shape, index, axis = draw("width 3")
    src = values_of(rng, shape, np.float32)
    choices = calls.reduce_by_every_plan(on_gpu, src, index, axis, SEGMENTS, "sum")
    choices |= calls.gather_by_every_plan(on_gpu, src[:SEGMENTS], index, axis, shape, grouped=True)
    choices |= calls.reduce_by_every_plan(
        on_gpu, src, np.sort(index % 9), axis, SEGMENTS, "sum", True
    )
    choices |= calls.reduce_by_every_plan(on_gpu, src, index, axis, SEGMENTS, "max")
    nodes = values_of(rng, (SEGMENTS, 8), np.float32)
    choices |= calls.messages_by_every_plan(
        on_gpu, nodes, index[::-1].copy(), index, SEGMENTS, "sum"
    )
    choices |= calls.gather_by_every_plan(on_gpu, nodes[:, :7].copy(), index, 0, (len(index), 7))
    assert_every_strategy_ran(choices)


@pytest.mark.parametrize(
    "op",
    ["ScatterV2", "ScatterSoftmaxV2", "GatherV2", "GatherScatterV2", "Segments", "PassMessages"],
)
def test_every_plan_notices_a_bad_index(on_gpu, op):
    index, rows = np.arange(500) % 4, np.ones((500, 2), np.float32)
    inputs = {
        "GatherScatterV2": {"values": rows[:4], "source": index.copy(), "target": index},
        "GatherV2": {"values": rows[:4], "index": index},
        "PassMessages": {"values": rows[:4], "source": index.copy(), "target": index},
        "Segments": {"index": index},
    }.get(op, {"src": rows, "index": index})
    call = Call(f"Fastops{op}", inputs, {"axis": 0, "num_segments": 4})
    for steering in STEERINGS[on_gpu]:
        for outcome in list(harness.run_every_plan(call, on_gpu, steering)):
            forced = harness.Steering(**vars(steering) | {"strategies": outcome.strategies})
            for name in {"index", "source", "target"} & set(inputs):
                inputs[name][[321, 499]] = 4
                with pytest.raises(RuntimeError, match=f"{name} is 4 at position 321"):
                    harness.run(call, on_gpu, steering=forced)
                inputs[name][[321, 499]] = 0


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("offsets", [[5, -3, 2**50, 0], [0, 2000, 500, 3000]])
def test_forged_groupings_stay_in_bounds(on_gpu, width, ordered, offsets):
    """The results mean nothing, but neither poison nor memory outside would be a small sum."""
    junk = np.random.default_rng(12).choice([0, 1, 2, 3, 2999, 3000, 2**31, 2**32 - 1], (3, 3000))
    forged = dict(
        zip(["index", "keys", "order"][: 3 - ordered], junk.astype(np.uint32), strict=False)
    )
    forged["offsets"] = np.array(offsets)
    ones, options = (
        np.ones((3000, width), np.float32),
        {"axis": 0, "num_segments": 3, "validate": False},
    )

    def check_sums(call):
        for steering in STEERINGS[on_gpu]:
            for outcome in harness.run_every_plan(call, on_gpu, steering):
                # These find their segments by the keys, so forged ones can hide a segment.
                if not outcome.strategies & {
                    "scatter.cuda.even_tiles",
                    "scatter.cuda.sorted_tiles",
                    "scatter.cuda.row_streams",
                }:
                    assert np.isin(outcome.outputs["output"], np.arange(6001)).all()

    check_sums(Call("FastopsScatterV2", {"src": ones} | forged, options))
    edges = {"values": ones[:5], "source": forged["index"], "target": forged["index"]}
    edges |= {name: forged[name] for name in forged if name != "index"}
    check_sums(Call("FastopsGatherScatterV2", edges, options))
    # These may leave rows unwritten, so only a sanitizer can fault them.
    for call in [
        Call("FastopsScatterSoftmaxV2", {"src": ones} | forged, options),
        Call("FastopsGatherV2", {"values": ones[:3]} | forged, options),
        Call("FastopsSegments", {"index": junk[0]}, options | {"sorted": True}),
        Call("FastopsExpandOffsets", {"offsets": forged["offsets"]}, options | {"length": 3000}),
    ]:
        check_every_plan(call, on_gpu, lambda outputs: None)
