"""Each way to get one argument of a raw op wrong is an error."""

import numpy as np
import pytest
import tensorflow as tf

from raw_ops.valid_calls import CALLS, DEFINITIONS, SIZES
from support import rejected

each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)

BAD_ATTRIBUTES = {
    "axis": [2, -3, 2**32, -(2**63), 2**63 - 1],
    "base": ["++++", "+++", "1", '"', "+" * 1025**2, "+++-\0"],
    "block_size": [-1, 5, 16, 48, 2**32 + 8, -(2**63)],
    "derivative": [-1, 8, 2**32],
    "reduce": ["", "median", 'sum"', "sum\0"],
    "scale": ["", "x", "1 ", '1"', "1e999"],
}


def assert_refused(call, mode, match, **changes):
    with rejected(match):
        call.but(**changes).run(mode)
        pytest.fail(f"accepted a bad {list(changes)}")


def test_every_op_has_a_call():
    assert set(CALLS) == set(DEFINITIONS)


@each_call
def test_sizes_that_disagree(device, mode, call):
    for name, array in call.inputs.items():
        for axis in range(array.ndim):
            longer = np.concatenate([array, array.take([-1], axis)], axis)
            if f"{name}:{axis}" in call.free.split():
                assert call.but(**{name: longer}).run(mode)
            else:
                assert_refused(call, mode, "must|make them equal", **{name: longer})


@each_call
def test_wrong_ranks(device, mode, call):
    for name, array in call.inputs.items():
        for shape in [(2,) * 7, (2,) if name in SIZES else ()]:
            assert_refused(call, mode, None, **{name: np.ones(shape, array.dtype)})


@each_call
def test_optional_input_given_twice(device, mode, call):
    for name in call.optional_inputs():
        assert_refused(call, mode, f"{name} is a list of 2", **{name: [call.inputs[name]] * 2})
    assert call.run(mode)


@pytest.mark.parametrize(
    ("op", "name"),
    [(op, name) for op, call in CALLS.items() for name in BAD_ATTRIBUTES if call.takes(name)],
)
def test_attributes(device, mode, op, name):
    for value in BAD_ATTRIBUTES[name]:
        assert_refused(CALLS[op], mode, f"{name}|size", **{name: value})


def with_inputs(*names):
    checked = [op for op, call in CALLS.items() if call.takes("validate") or "Splat" in op]
    pairs = [(op, name) for op in checked for name in names if name in CALLS[op].inputs]
    return pytest.mark.parametrize(("op", "name"), pairs)


@with_inputs(*sorted(SIZES))
def test_absurd_sizes(device, mode, op, name):
    for size in (-1, -(2**63), 2**40, 2**63 - 1):
        assert_refused(CALLS[op], mode, str(size), **{name: np.array(size)})


@with_inputs("index", "source", "target", "grid_index")
def test_indices_out_of_range(device, mode, op, name):
    for value in (4, 2**31, 2**32, 2**63 - 1):
        index = np.append(CALLS[op].inputs[name][:-1], value)
        assert_refused(CALLS[op], mode, f"{name} is {value}", **{name: index})


@pytest.mark.parametrize(
    "offsets", [[], [1, 6], [-1, 6], [0, 5], [0, 7], [0, 4, 3, 6], [0, 2**62, 6], [0, -(2**63), 6]]
)
def test_offsets(device, mode, offsets):
    call = CALLS["FastopsExpandOffsets"]
    assert_refused(call, mode, "offsets is", offsets=np.array(offsets, np.int64))


@pytest.mark.parametrize("shape", [(2**10,), (2**12, 2**12)], ids=["4 TB", "64 PB"])
def test_output_beyond_any_memory(device, shape):
    inputs = {"src": np.ones((0, *shape), np.float32), "index": np.ones(0, np.int64)}
    call = CALLS["FastopsScatter"]._replace(inputs=inputs).but(num_segments=np.array(2**30))
    with pytest.raises((ValueError, tf.errors.OpError), match="too large to allocate"):
        call.run()
