"""One small call of every function, for the tests that take them all somewhere."""

import numpy as np
import pytest
import tensorflow as tf

from integration.calls import bilateral, hadamard, scatter
from integration.calls.call import Call
from integration.calls.scatter import INDEX, SOURCE

__all__ = ["CALLS", "INDEX", "SOURCE", "Call", "assert_same", "every_call", "our_ops"]

CALLS = bilateral.CALLS | hadamard.CALLS | scatter.CALLS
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
