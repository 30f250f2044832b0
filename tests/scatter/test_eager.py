"""The short way of an eager call on tensors gives what the general way gives for arrays."""

import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from support import rejected
from tf_fastops._scatter import calls
from tf_fastops._scatter.functions import FOR_MESSAGES, REDUCTIONS

rng = np.random.default_rng(13)
SRC, WEIGHTS, INDEX = rng.normal(size=(7, 8)), rng.normal(size=7), np.array([2, 0, -1, 2, 0, 2, 3])
CALLS = {
    "softmax": lambda x, i, w: fo.scatter_softmax(x, i, 0, num_segments=5),
    "log_softmax": lambda x, i, w: fo.scatter_log_softmax(x, i, 0, num_segments=5),
    "min and arg": lambda x, i, w: fo.scatter_min(x, i, 0, num_segments=5),
    "max and arg": lambda x, i, w: fo.scatter_max(x, i, 0, num_segments=5),
    "gather": lambda x, i, w: fo.gather(x, i, 0),
    **{name: lambda x, i, w, name=name: fo.scatter(x, i, 0, None, 5, name) for name in REDUCTIONS},
    **{
        f"messages, {name}": lambda x, i, w, name=name: fo.gather_scatter(
            x, i[::-1], i, 5, name, weights=w
        )
        for name in FOR_MESSAGES
    },
}


@pytest.mark.parametrize("name", CALLS)
def test_same_results_and_errors(device, name, monkeypatch):
    expected = CALLS[name](SRC, INDEX, WEIGHTS)
    monkeypatch.setattr(calls, "ops", None)  # the general way now fails
    src, index, weights = map(tf.constant, (SRC, INDEX, WEIGHTS))
    np.testing.assert_array_equal(CALLS[name](src, index, weights), expected)
    with rejected("is (9|10) at position 0"):
        CALLS[name](src, index + 7, weights)
