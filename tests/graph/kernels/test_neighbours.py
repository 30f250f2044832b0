"""The kernels of radius_graph and knn_graph, against a comparison of every pair."""

import numpy as np
import pytest

import harness
from graph import reference_neighbours as reference
from harness import FLOATS, Call, Steering

SKEWED = np.array([[2.0, 0.1, 0], [1.7, 1.1, 0.2], [-0.9, 0.4, 1.5]])


def run(op, inputs, attributes, on_gpu):
    given = {name: np.ascontiguousarray(x) for name, x in inputs.items() if x is not None}
    return harness.run(Call(op, given, attributes), on_gpu, steering=Steering(threads=3)).outputs


def radius_graph(on_gpu, positions, cutoff, graph=None, cell=None, periodic=True, room=0):
    inputs = {"positions": positions, "graph": graph, "cell": cell}
    flags = "".join(str(int(flag)) for flag in np.ravel(periodic))
    attributes = {"cutoff": repr(cutoff), "periodic": flags}
    counted = run("FastopsRadiusCount", inputs, attributes, on_gpu)
    inputs |= {"order": counted["order"], "ends": np.cumsum(counted["counts"])}
    attributes["max_edges"] = int(counted["counts"].sum()) + room
    return run("FastopsRadiusGraph", inputs, attributes, on_gpu)


def check_radius(on_gpu, *arguments, **options):
    edges, expected = (
        radius_graph(on_gpu, *arguments, **options, room=5),
        reference.radius_graph(*arguments, **options),
    )
    np.testing.assert_array_equal(edges["target"], [*expected[:, 0], *[-1] * 5])
    assert (edges["source"][-5:] == -1).all() and not edges["shifts"][-5:].any()
    np.testing.assert_array_equal(reference.in_order(**edges), expected)
    return len(expected)


def check_knn(on_gpu, points, k, **options):
    edges = run("FastopsKnnGraph", {"points": points} | options, {"k": k}, on_gpu)
    np.testing.assert_array_equal(list(edges.values()), reference.knn_graph(points, k, **options))


def clouds(count, axes):
    rng = np.random.default_rng(count)
    uniform = rng.uniform(-1, 1, (count, axes)) * count ** (1 / axes) / 2
    return {
        "uniform": uniform,
        "lattice, with ties": np.rint(uniform),
        "far clusters": uniform / 2 + 1e6 * rng.integers(-2, 2, (count, 1)),
        "outlier": np.where(np.arange(count)[:, None] == count // 2, 1e30, uniform),
        "line": uniform * (np.arange(axes) == 1) * 20,
    }


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("count", [0, 1, 2, 32, 33, 513, 1100])
def test_radius_without_a_cell(on_gpu, count, axes):
    for positions in clouds(count, axes).values():
        check_radius(on_gpu, positions, 1.0)


@pytest.mark.parametrize("periodic", [True, (True, False, True), (False, True, False), False])
@pytest.mark.parametrize(("count", "scale"), [(1, 0.3), (9, 0.5), (150, 3)])
def test_radius_in_a_skewed_cell(on_gpu, count, scale, periodic):
    positions = np.random.default_rng(0).normal(0, 2 * scale, (count, 3))
    cell = np.where(np.broadcast_to(periodic, 3)[:, None], SKEWED * scale, np.nan)
    pairs = check_radius(on_gpu, positions, 1.2, cell=cell, periodic=periodic)
    assert pairs or periodic is not True


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_radius_with_a_cell_for_each_graph(on_gpu, dtype, axes):
    rng = np.random.default_rng(1)
    graph, positions = rng.integers(-1, 6, 200), rng.normal(0, 9, (200, axes))
    cells = SKEWED[:axes, :axes] * rng.uniform(1, 2, (7, 1, 1))
    cells[6], positions[graph < 0] = 0, np.nan  # as padding may leave them
    assert check_radius(on_gpu, positions.astype(dtype), 1.1, graph, cells.astype(dtype))


def test_a_shell_at_the_cutoff_is_listed_both_ways_or_not_at_all(on_gpu):
    crystal = np.indices((4, 4, 4)).reshape(3, -1).T * 0.1 + 0.7
    edges = radius_graph(on_gpu, crystal, 0.2, cell=np.eye(3) * 0.4)
    mirrored = reference.in_order(edges["target"], edges["source"], -edges["shifts"])
    np.testing.assert_array_equal(reference.in_order(**edges), mirrored)


@pytest.mark.parametrize("features", [1, 3, 7])
@pytest.mark.parametrize(("count", "k"), [(0, 2), (1, 1), (33, 0), (33, 70), (400, 300), (1100, 9)])
def test_knn(on_gpu, count, k, features):
    for name, points in clouds(count, features).items():
        if name != "outlier" or features == 1:  # else rounding decides among its neighbours
            check_knn(on_gpu, points, k)


@pytest.mark.parametrize("dtype", FLOATS)
def test_knn_of_queries_in_graphs(on_gpu, dtype):
    rng = np.random.default_rng(2)
    points, queries = (rng.normal(size=(n, 4)).astype(dtype) for n in (600, 300))
    graph = rng.geometric(0.3, 600) - 2
    check_knn(on_gpu, points, 33, graph=graph)
    check_knn(on_gpu, points, 5, queries=queries)
    check_knn(on_gpu, points[:0], 5, queries=queries)
    check_knn(on_gpu, points, 32, graph=graph, queries=queries, query_graph=graph[:300] + 1)


def test_three_levels_of_boxes(on_gpu):
    points = np.random.default_rng(3).random((34_000, 3))
    queries = points[:40] + 0.01
    check_knn(on_gpu, points, 6, queries=queries)
    edges = radius_graph(on_gpu, points, 0.03)
    for target in range(0, len(points), 1000):
        (near,) = np.nonzero(np.linalg.norm(points - points[target], axis=1) < 0.03)
        assert sorted([target, *edges["source"][edges["target"] == target]]) == near.tolist()


def test_forged_order_and_ends(on_gpu):
    rng = np.random.default_rng(4)
    inputs = {"positions": rng.random((99, 3)), "order": rng.integers(0, 200, 99, np.uint32)}
    inputs["ends"] = np.r_[rng.integers(-(2**62), 2**62, 49), rng.integers(0, 50, 50)]
    edges = run("FastopsRadiusGraph", inputs, {"max_edges": 50, "cutoff": "0.3"}, on_gpu)
    assert (edges["source"][inputs["ends"][-1] :] < 99).all()


def spoiled(value):
    positions = np.zeros((700, 3))
    positions[[650, 690], 1] = value
    return positions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": spoiled(np.nan)}, "positions is not finite in row 650"),
        ({"positions": spoiled(-np.inf), "cell": SKEWED}, "positions is not finite in row 650"),
        ({"positions": spoiled(1e12), "cell": SKEWED}, "outside cell in row 650"),
        ({"cell": np.zeros((3, 3))}, "cell is singular"),
        ({"cell": np.arange(9.0).reshape(3, 3) / 7}, "cell is singular"),
        ({"cell": SKEWED + np.inf}, "cell is singular or not finite"),
        ({"cell": SKEWED / 1000}, "cutoff is 1, which spans more than"),
        ({"cell": SKEWED[None], "graph": np.arange(700)}, "position 1; it must be below 1, the"),
        ({"graph": np.full(700, 2**40)}, "graph is too large at position 0"),
        ({"positions": np.zeros((50_000, 3))}, "gives more than 2147483647 pairs"),
        ({"room": -1}, "there are 489300 pairs, but max_edges is 489299"),
    ],
)
def test_what_radius_refuses(on_gpu, options, message):
    with pytest.raises(RuntimeError, match=message):
        radius_graph(on_gpu, **{"positions": spoiled(0), "cutoff": 1.0} | options)


def test_what_knn_refuses(on_gpu):
    for name, other in (("points", "queries"), ("queries", "points")):
        with pytest.raises(RuntimeError, match=f"{name} is not finite in row 650"):
            run("FastopsKnnGraph", {name: spoiled(np.nan), other: spoiled(0)}, {}, on_gpu)
