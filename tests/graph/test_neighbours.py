"""radius_graph and knn_graph through TensorFlow. kernels/ holds them to the reference."""

import time

import keras
import numpy as np
import pytest
import scipy.spatial
import tensorflow as tf

import tf_fastops as fo
from graph import reference_neighbours as reference
from support import assert_repeats, rejected

CELL = np.array([[4.0, 0, 0], [3, 2.5, 0], [1, -1, 1.2]])
POSITIONS = np.random.default_rng(0).normal(0, 4, (60, 3))


@pytest.mark.parametrize("periodic", [True, [True, False, True]])
def test_radius_agrees_with_vesin(device, periodic):
    vesin = pytest.importorskip("vesin")
    lists = vesin.NeighborList(cutoff=1.7, full_list=True)
    target, source, shifts = lists.compute(POSITIONS, CELL, periodic, "ijS")
    edges = fo.radius_graph(POSITIONS, 1.7, cell=CELL, periodic=periodic)
    np.testing.assert_array_equal(
        reference.in_order(*edges), reference.in_order(source, target, shifts)
    )


def test_knn_agrees_with_scipy(device):
    points = np.random.default_rng(1).normal(size=(3000, 3)).astype(np.float32)
    nearest = scipy.spatial.cKDTree(points).query(points, 17)[1][:, 1:]
    np.testing.assert_array_equal(fo.knn_graph(points, 16)[0], nearest.ravel())


def test_lists_of_any_length_in_a_graph_and_in_tf_data():
    def edges(positions):
        return fo.radius_graph(positions, tf.constant(1.5), cell=CELL)

    clouds = tf.data.Dataset.range(0, 60, 25).map(lambda n: tf.constant(POSITIONS)[:n])
    assert clouds.map(edges).element_spec[2].shape.as_list() == [None, 3]
    for positions, found in zip(clouds, clouds.map(edges), strict=True):
        expected = reference.radius_graph(positions, 1.5, cell=CELL)
        np.testing.assert_array_equal(reference.in_order(*found), expected)


def test_max_edges(device, mode):
    pairs = len(reference.radius_graph(POSITIONS, 2))
    run = mode(lambda positions, most: fo.radius_graph(positions, 2, max_edges=most))
    source, _, _ = run(tf.constant(POSITIONS), pairs + 3)
    assert (source.numpy() < 0).tolist() == [False] * pairs + [True] * 3
    with rejected(f"there are {pairs} pairs, but max_edges is 5"):
        run(tf.constant(POSITIONS), 5)


def test_segments_as_the_graph_and_results_that_repeat(device):
    graph = np.repeat([0, 2], [25, 35])
    for index in (fo.Segments.from_index(graph), fo.Segments.from_offsets([0, 25, 25, 60])):
        found = fo.knn_graph(POSITIONS, 4, graph=index)
        np.testing.assert_array_equal(found, reference.knn_graph(POSITIONS, 4, graph))
    assert_repeats(lambda: fo.radius_graph(POSITIONS.astype(np.float32), 2, graph=graph, cell=CELL))


def test_clusters_outliers_and_heaps_take_the_usual_time(device):
    def seconds(points, cutoff):
        start = time.process_time()
        fo.knn_graph(points, 4)[0].numpy()
        fo.radius_graph(points, cutoff)[0].numpy() if cutoff else None
        return time.process_time() - start

    uniform = np.random.default_rng(2).random((60_000, 3))
    usual = max(seconds(uniform, 0.01), 0.05)
    clusters = uniform * 1e-9 + np.rint(uniform[::-1])
    for points, cutoff in [
        (np.r_[uniform, [[1e30] * 3]], 0.01),
        (clusters, 1e-11),
        (uniform * [0, 0, 1], 1e-5),
        (np.rint(uniform), None),
    ]:
        assert seconds(points, cutoff) < 6 * usual


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *(
            (lambda cutoff=cutoff: fo.radius_graph(POSITIONS, cutoff), "cutoff is .* positive")
            for cutoff in (0, -1.0, np.nan, np.inf, 10**400)
        ),
        (lambda: fo.radius_graph(np.ones((2, 4)), 1), r"must be \[N, 2\] or \[N, 3\]"),
        (lambda: fo.radius_graph(POSITIONS, 1, cell=[1, 1, 1]), "cell has shape"),
        (lambda: fo.radius_graph(POSITIONS, 1, cell=CELL[None]), "With graph"),
        (lambda: fo.radius_graph(POSITIONS, 1, cell=CELL * 0), "cell is singular"),
        (lambda: fo.radius_graph(POSITIONS, 1, periodic=[True, False]), "periodic is"),
        (lambda: fo.radius_graph(POSITIONS, 1, periodic="xy"), "periodic is"),
        (lambda: fo.radius_graph(POSITIONS * np.nan, 1), "positions is not finite in row 0"),
        (lambda: tf.function(fo.radius_graph, jit_compile=True)(POSITIONS, 1), "max_edges is None"),
        (lambda: fo.knn_graph(POSITIONS, -1), "k is -1"),
        (lambda: fo.knn_graph(POSITIONS, 1, graph=[0] * 60, queries=POSITIONS), "query_graph must"),
    ],
)
def test_bad_input(device, call, message):
    with rejected(message):
        call()


def test_an_export_says_that_there_is_no_portable_form(tmp_path):
    edges = keras.layers.Lambda(lambda x: fo.knn_graph(x, 2)[0], output_shape=())
    with rejected("make the edges an input"):
        fo.export(keras.Sequential([keras.Input((3,)), edges]), tmp_path / "m")
