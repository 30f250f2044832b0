"""One small call of every function, for the tests that take them all somewhere."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo

INDEX = np.array([2, 0, -1, 2, 0, 2, 4])  # with padding, a lone element and empty segments
SOURCE = np.array([1, 3, 0, -1, 2, 0, 1])
_rng = np.random.default_rng(0)


class Call(NamedTuple):
    function: Callable
    floats: list
    indices: tuple = ()

    def tensors(self, dtype=tf.float32):
        return [tf.constant(x, dtype) for x in self.floats] + [tf.constant(i) for i in self.indices]

    def with_gradients(self, *tensors):
        """The output, then the gradient of a nonlinear loss in each float input."""
        floats = tensors[: len(self.floats)]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            output = self.function(*tensors)
            loss = tf.sin(output)
        return [output, *map(tf.convert_to_tensor, tape.gradient(loss, floats))]


def _uniform(*shapes):
    return [_rng.uniform(0.05, 0.95, shape) for shape in shapes]


def _finite(tensor):
    return tf.maximum(tensor, -50)


def _reduction(reduce):
    return Call(
        lambda src, index: _finite(fo.scatter(src, index, 0, None, 5, reduce)),
        _uniform((7, 2)),
        (INDEX,),
    )


def _messages(reduce, values, weights):
    return Call(
        lambda values, weights, source, target: fo.gather_scatter(
            values, source, target, 5, reduce, weights=weights
        ),
        _uniform(values, weights),
        (SOURCE, INDEX),
    )


CALLS = {
    "slice": Call(fo.bilateral_slice, _uniform((2, 2, 3, 4, 2), (2, 3, 4))),
    "slice_apply": Call(
        fo.bilateral_slice_apply, _uniform((1, 2, 2, 3, 12), (1, 3, 2, 1), (1, 3, 2, 3))
    ),
    "slice_bank": Call(
        lambda grid, guide, image, coords, index: fo.bilateral_slice_apply(
            grid, guide, image, False, align_corners=True, coords=coords, grid_index=index
        ),
        _uniform((3, 2, 2, 2, 1, 2), (2, 2, 3), (2, 2, 3, 2), (2, 2, 3, 2)),
        (np.array([2, 0]),),
    ),
    "splat": Call(
        lambda values, guide: fo.bilateral_splat(values, guide, (2, 1, 3)),
        _uniform((2, 3, 4, 2), (2, 3, 4)),
    ),
    "hadamard": Call(
        lambda x, signs: fo.hadamard_transform(x, 0.5, normalize=True, signs=signs, block_size=24),
        _uniform((2, 24), (24,)),
    ),
    "hadamard_transposed": Call(
        lambda x, signs: fo.hadamard_transform(
            x, axis=0, transpose=True, signs=signs, block_size=12
        ),
        _uniform((24, 2), (24,)),
    ),
    **{name: _reduction(name) for name in ("sum", "mean", "prod", "min", "std", "logsumexp")},
    "max_initial": Call(
        lambda src, initial, index: fo.scatter_max(src, index, 1, initial)[0],
        _uniform((2, 7, 2), (2, 5, 2)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "softmax": Call(
        lambda src, index: fo.scatter_softmax(src, index, num_segments=5),
        _uniform((2, 7)),
        (INDEX,),
    ),
    "log_softmax": Call(
        lambda src, index: _finite(fo.scatter_log_softmax(src, index, num_segments=5)),
        _uniform((2, 7)),
        (np.stack([INDEX, SOURCE]),),
    ),
    "gather": Call(fo.gather, _uniform((2, 5)), (INDEX,)),
    "messages_mean": _messages("mean", (4, 2, 3), (7, 2)),
    "messages_max": _messages("max", (4, 3), (7,)),
    "from_index": Call(
        lambda src, index: fo.scatter_sum(src, fo.Segments.from_index(index, 5), 0),
        _uniform((7, 2)),
        (INDEX,),
    ),
    "from_sorted_index": Call(
        lambda src, index: fo.scatter_mean(src, fo.Segments.from_sorted_index(index, 5)),
        _uniform((7,)),
        (np.sort(INDEX),),
    ),
    "from_offsets": Call(
        lambda src, offsets: fo.scatter_softmax(src, fo.Segments.from_offsets(offsets)),
        _uniform((7,)),
        (np.array([0, 3, 3, 7]),),
    ),
}

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def assert_same(actual, expected, tolerance=2e-5):
    for got, wanted in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(
            got.astype(float), wanted.astype(float), tolerance, tolerance, equal_nan=False
        )


def our_ops(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for nodes in bodies for node in nodes if node.op.startswith("Fastops")}
