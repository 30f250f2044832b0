"""What the property tests draw. Hypothesis picks shapes and options, and a seed picks values."""

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

floats = st.sampled_from([tf.float32, tf.float64, tf.float16, tf.bfloat16])
integers = st.sampled_from([tf.int64, tf.int32])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def sizes(largest):
    """Small ones, and those on either side of a vector, a warp or a tile."""
    edges = [2**bits + step for bits in range(3, 17) for step in (-1, 0, 1)]
    edges = [size for size in edges if size <= largest] or [largest]
    return st.one_of(
        st.integers(1, min(largest, 5)),
        st.integers(1, largest),
        st.sampled_from(edges),
    )


@st.composite
def shapes(draw, rank, elements):
    """With about that many elements at most, and the long axis anywhere."""
    shape = []
    for _ in range(rank):
        shape.append(draw(sizes(elements)))
        elements //= shape[-1]
    return draw(st.permutations(shape))


def with_unknown_sizes(function, jit_compile=False):
    def call(*tensors):
        specs = tf.nest.map_structure(lambda t: tf.TensorSpec([None] * t.ndim, t.dtype), tensors)
        traced = tf.function(function, specs, autograph=False, jit_compile=jit_compile)
        return traced(*tensors)

    return call


# Each wraps a function of tensors.
_TRACED = [with_unknown_sizes, tf.function(jit_compile=True, autograph=False)]
traced_modes = st.sampled_from(_TRACED)
modes = st.sampled_from([lambda function: function] * 4 + _TRACED)  # eager is many times quicker
