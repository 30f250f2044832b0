"""The warning that XLA will compile for every index."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_fastops as fo
from tf_fastops._scatter import recompiling

SRC, INDEX = np.float32([1, 2, 4]), np.array([1, 0, 1])
CAPTURED = tf.constant(np.arange(300) % 2)


@pytest.fixture
def advice():
    """Collects the warnings, in a process that has given none."""
    recompiling._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [w for w in caught if "Pass num_segments" in str(w.message)]


@pytest.mark.parametrize(
    "function",
    [
        fo.scatter_sum,
        lambda src, index: fo.scatter_sum(src, fo.Segments.from_index(index)),
        lambda src, index: fo.scatter_sum(src, tf.abs(index)),
        lambda src, index: tf.function(lambda: fo.scatter_sum(src, index))(),
    ],
)
def test_it_warns_once_and_still_works(function, advice):
    for _ in range(2):
        compiled = tf.function(lambda *x: function(*x), jit_compile=True)
        assert compiled(SRC, INDEX).numpy().tolist() == [2, 5]
    assert len(advice()) == 1


def test_it_warns_in_a_subclassed_model(advice):
    class Pool(keras.Model):
        def __init__(self):
            super().__init__()
            self.pool = fo.layers.Scatter(axis=0)

        def call(self, inputs):
            return self.pool(inputs)

    model = Pool()
    model.compile(jit_compile=True)
    assert model.predict_on_batch([SRC, INDEX]).tolist() == [2, 5]
    assert len(advice()) == 1


@pytest.mark.parametrize(
    ("function", "jit_compile"),
    [
        (fo.scatter_sum, False),
        (lambda src, index: fo.scatter_sum(src, index, num_segments=tf.size(src)), True),
        (lambda src, _: fo.scatter_sum(src, [1, 0, 1]), True),
        (lambda src, _: fo.scatter_sum(src, tf.range(tf.size(src)) // 2), True),
        (lambda src, _: fo.scatter_sum(src, CAPTURED[: tf.size(src)]), True),
    ],
)
def test_it_is_silent_if_one_compilation_serves(function, jit_compile, advice):
    specs = [tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)]
    tf.function(lambda *x: function(*x), input_signature=specs, jit_compile=jit_compile)(SRC, INDEX)
    assert advice() == []
