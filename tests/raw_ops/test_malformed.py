"""Each way to get one argument of a raw op wrong is an error, with one message in every mode."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from raw_ops.valid_calls import CALLS, DEFINITIONS, SIZES
from strategies import with_unknown_sizes
from support import rejected
from tolerance import assert_within

each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)

INDICES = ("index", "source", "target", "grid_index")
BAD_ATTRIBUTES = {
    "axis": [2, -3, 2**32, -(2**63), 2**63 - 1],
    "base": ["++++", "+++", "1", '"', "+" * 1025**2, "+++-\0"],
    "block_size": [-1, 5, 16, 48, 2**32 + 8, -(2**63)],
    "derivative": [-1, 8, 2**32],
    "format": ["", "fp8", 'int8"'],
    "group_size": [-1, 5, 48, 2**32 + 8],
    "negative_slope": ["", "nan", '1"'],
    "reduce": ["", "median", 'sum"', "sum\0"],
    "scale": ["x", "1 ", '1"', "1e999"],
    "score": ["", "gat", 'dot"'],
}


def assert_refused(call, match, **changes):
    with rejected(match):
        call.but(**changes).run()
        pytest.fail(f"accepted a bad {list(changes)}")


def test_every_op_has_a_call():
    assert set(CALLS) == set(DEFINITIONS)


def lengthened(array, axis):
    widths = [(0, at == axis) for at in range(array.ndim)]
    return np.pad(array, np.int64(widths), "edge" if array.size else "constant")


@each_call
def test_sizes_that_disagree(device, call):
    for name, array in call.inputs.items():
        for axis in range(array.ndim):
            longer = lengthened(array, axis)
            if f"{name}:{axis}" in call.free.split():
                assert call.but(**{name: longer}).run()
            else:
                assert_refused(call, "must|make them equal", **{name: longer})


@each_call
def test_wrong_ranks(device, call):
    for name, array in call.inputs.items():
        for shape in [(2,) * 7, (2,) if name in SIZES else ()]:
            assert_refused(call, None, **{name: np.ones(shape, array.dtype)})


@each_call
def test_optional_input_given_twice(device, call):
    for name in call.optional_inputs():
        assert_refused(call, f"{name} is a list of 2", **{name: [call.inputs[name]] * 2})


@pytest.mark.parametrize(
    ("op", "name"),
    [(op, name) for op, call in CALLS.items() for name in BAD_ATTRIBUTES if call.takes(name)],
)
def test_attributes(device, op, name):
    for value in BAD_ATTRIBUTES[name]:
        assert_refused(CALLS[op], f"{name}|size", **{name: value})


def checked_inputs(call, names):
    checks = call.takes("validate") or "Splat" in call.op
    return [name for name in names if checks and name in call.inputs]


def with_inputs(*names):
    pairs = [(op, name) for op, call in CALLS.items() for name in checked_inputs(call, names)]
    return pytest.mark.parametrize(("op", "name"), pairs)


@with_inputs(*sorted(SIZES))
def test_absurd_sizes(device, op, name):
    for size in (-1, -(2**63), 2**40, 2**63 - 1):
        assert_refused(CALLS[op], str(size), **{name: np.array(size)})


@with_inputs(*INDICES)
def test_indices_out_of_range(device, op, name):
    for value in (4, 2**31, 2**32, 2**63 - 1):
        index = np.append(CALLS[op].inputs[name][:-1], value)
        assert_refused(CALLS[op], f"{name} is {value}", **{name: index})


@pytest.mark.parametrize(
    "offsets", [[], [1, 6], [-1, 6], [0, 5], [0, 7], [0, 4, 3, 6], [0, 2**62, 6], [0, -(2**63), 6]]
)
def test_offsets(device, offsets):
    call = CALLS["FastopsExpandOffsets"]
    assert_refused(call, "offsets is", offsets=np.array(offsets, np.int64))


@pytest.mark.parametrize("shape", [(2**10,), (2**12, 2**12)], ids=["4 TB", "64 PB"])
def test_output_beyond_any_memory(device, shape):
    inputs = {"src": np.ones((0, *shape), np.float32), "index": np.ones(0, np.int64)}
    call = CALLS["FastopsScatter"]._replace(inputs=inputs).but(num_segments=np.array(2**30))
    with pytest.raises((ValueError, tf.errors.OpError), match="too large to allocate"):
        call.run()


def message(call, mode=lambda function: function):
    with rejected(None) as caught:
        call.run(mode)
    return str(caught.value)


def mistakes_that_only_a_run_shows(call):
    """Where sizes are unknown to the trace, that is."""
    tied = [
        (name, axis)
        for name, array in call.inputs.items()
        for axis in range(array.ndim)
        if f"{name}:{axis}" not in call.free.split()
    ]
    for name, axis in tied[:1]:
        yield {name: lengthened(call.inputs[name], axis)}
    for name in checked_inputs(call, INDICES):
        yield {name: np.append(call.inputs[name][:-1], 2**32)}
    if call.op == "FastopsExpandOffsets":
        yield {"offsets": np.array([0, 4, 3, 6])}


def mistakes_that_a_trace_shows(call):
    name, array = next(iter(call.inputs.items()))
    yield {name: np.ones((2,) * 7, array.dtype)}
    yield from ({name: [call.inputs[name]] * 2} for name in call.optional_inputs()[:1])
    yield from ({name: bad[0]} for name, bad in BAD_ATTRIBUTES.items() if call.takes(name))
    yield from ({name: np.array(-1)} for name in checked_inputs(call, sorted(SIZES)))


@each_call
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_modes_share_their_messages(device, call, xla):
    for mistakes, mode in [
        (mistakes_that_a_trace_shows, tf.function(jit_compile=xla, autograph=False)),
        (mistakes_that_only_a_run_shows, functools.partial(with_unknown_sizes, jit_compile=xla)),
    ]:
        for changes in mistakes(call):
            wrong = call.but(**changes)
            ours = re.fullmatch(
                r"\{\{function_node .*?\}\} (.+) \[Op:.*", message(wrong), re.DOTALL
            )
            assert ours[1].partition("\n\t [[")[0] in message(wrong, mode)  # less the node's name


@each_call
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_modes_share_their_results(device, call, xla):
    traced = call.run(tf.function(jit_compile=xla, autograph=False))
    eager = call.run()
    assert [output.shape for output in traced] == [output.shape for output in eager]
    assert_within(traced[0], eager[0], magnitude=np.maximum(np.abs(eager[0]), 1))
