"""Drawn shapes, types and options against the reference."""

from hypothesis import given
from hypothesis import strategies as st

import tf_fastops as fo
from hadamard import reference
from strategies import floats, generators, modes, shapes
from support import gradients, rounded
from tolerance import assert_within

ORDERS = [1] * 8 + [order for order in range(12, 257, 4) if reference.base_for(order) is not None]


@given(st.data(), floats, generators, modes)
def test_transform(device, data, dtype, rng, mode):
    order = data.draw(st.sampled_from(ORDERS))
    n = order << data.draw(st.integers(0, 17 - order.bit_length()))
    blocks = data.draw(st.sampled_from([None, None, 1, 3]))
    shape = data.draw(shapes(data.draw(st.integers(0, 3)), 2**17 // n))
    axis = data.draw(st.integers(-len(shape) - 1, len(shape)))
    shape.insert(axis % (len(shape) + 1), n * (blocks or 1))
    scale = data.draw(st.sampled_from([1.0, -0.3, 2]))
    normalize, transpose, signed, own_base = data.draw(st.tuples(*[st.booleans()] * 4))
    base = rng.permutation(reference.base_for(order)) if own_base else None
    options = {"axis": axis, "block_size": blocks and n, "base": base}
    (x, x_array), (backprop, backprop_array), (signs, signs_array) = (
        rounded(rng.normal(size=size), dtype) for size in (shape, shape, shape[axis])
    )

    def run(x, signs, backprop):
        def transform(x):
            extra = {"normalize": normalize, "transpose": transpose, **options}
            return fo.hadamard_transform(x, scale, signs=signs if signed else None, **extra)

        return transform(x), *gradients(transform, [x], backprop)

    def expected(array, transpose):
        factors = signs_array if signed else None
        return reference.expected(array, factors, scale, normalize, transpose=transpose, **options)

    y, gradient = mode(run)(x, signs, backprop)
    assert_within(y, *expected(x_array, transpose))
    assert_within(gradient, *expected(backprop_array, not transpose))
