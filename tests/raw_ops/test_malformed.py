"""Each way to get one argument of a raw op wrong is an error, with one message in every mode."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from catalogue import FREE_AXES, fullest_calls, raw_calls
from raw_call import DEFINITIONS, SIZES, RawCall
from strategies import with_unknown_sizes
from support import rejected
from tolerance import assert_within

each_op = pytest.mark.parametrize("op", DEFINITIONS)

INDICES = ("index", "source", "target", "grid_index")
BAD_ATTRIBUTES = {
    "axis": [2**32, -(2**63), 2**63 - 1],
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


@each_op
def test_every_op_and_input_has_a_case(op):
    given = {name for call in raw_calls(op) for name in call.inputs}
    assert given == {argument.name for argument in DEFINITIONS[op].input_arg}


def lengthened(array, axis):
    widths = [(0, at == axis) for at in range(array.ndim)]
    return np.pad(array, np.int64(widths), "edge" if array.size else "constant")


def axes_of(call):
    return [(name, axis) for name, array in call.inputs.items() for axis in range(array.ndim)]


@each_op
def test_sizes_that_disagree(device, op):
    accepted = set()
    for call in raw_calls(op):
        for name, axis in axes_of(call):
            try:
                call.but(**{name: lengthened(call.inputs[name], axis)}).run()
                accepted.add(f"{name}:{axis}")
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                assert re.search("must|make them equal", str(error))
    assert accepted == FREE_AXES.get(op, set()), f'"{op}": "{" ".join(sorted(accepted))}"'


@each_op
def test_wrong_ranks(device, op):
    for call in fullest_calls(op):
        for name, array in call.inputs.items():
            for shape in [(2,) * 7, (2,) if name in SIZES else ()]:
                assert_refused(call, None, **{name: np.ones(shape, array.dtype)})


@each_op
def test_optional_input_given_twice(device, op):
    for call in fullest_calls(op):
        for name in call.given_optional_inputs():
            assert_refused(
                call, f"({'|'.join(call.twice(name))}) is a list of 2", **call.twice(name)
            )


def each_op_with(field, names):
    pairs = [
        (op, declared.name)
        for op, definition in DEFINITIONS.items()
        for declared in getattr(definition, field)
        if declared.name in names and (field == "attr" or checks_values(op))
    ]
    return pytest.mark.parametrize(("op", "name"), pairs)


def checks_values(op):
    return RawCall(op, {}, {}).takes("validate") or "Splat" in op


def checked_inputs(call, names):
    return [name for name in names if checks_values(call.op) and name in call.inputs]


def call_with(op, name):
    return next(call for call in fullest_calls(op) if name in call.inputs)


def ending_in(value, index):
    return np.append(index.ravel()[:-1].astype(np.int64), value).reshape(index.shape)


@each_op_with("attr", BAD_ATTRIBUTES)
def test_attributes(device, op, name):
    call = fullest_calls(op)[0]
    rank = call.inputs[DEFINITIONS[op].input_arg[0].name].ndim
    for value in BAD_ATTRIBUTES[name] + [rank, -rank - 1] * (name == "axis"):
        assert_refused(call, f"{name}|size", **{name: value})


@each_op_with("input_arg", SIZES)
def test_absurd_sizes(device, op, name):
    for size in (-1, -(2**63), 2**40, 2**63 - 1):
        assert_refused(call_with(op, name), str(size), **{name: np.array(size)})


@each_op_with("input_arg", INDICES)
def test_indices_out_of_range(device, op, name):
    call = call_with(op, name)
    complaint = message(call.but(**{name: ending_in(2**20, call.inputs[name])}))
    limit = int(re.search(r"below (\d+)", complaint)[1])
    for value in (limit, 2**31, 2**32, 2**63 - 1):
        assert_refused(call, f"{name} is {value}", **{name: ending_in(value, call.inputs[name])})


def message(call, mode=lambda function: function):
    with rejected(None) as caught:
        call.run(mode)
    return str(caught.value)


def mistakes_that_only_a_run_shows(call):
    """Where sizes are unknown to the trace, that is."""
    free = FREE_AXES.get(call.op, ())
    tied = [(name, axis) for name, axis in axes_of(call) if f"{name}:{axis}" not in free]
    for name, axis in tied[:1]:
        yield {name: lengthened(call.inputs[name], axis)}
    for name in checked_inputs(call, INDICES):
        yield {name: ending_in(2**32, call.inputs[name])}
    if call.op == "FastopsExpandOffsets":
        yield {"offsets": np.array([0, 4, 3, call.inputs["length"]])}


def mistakes_that_a_trace_shows(call):
    name = DEFINITIONS[call.op].input_arg[0].name
    yield {name: np.ones((2,) * 7, call.inputs[name].dtype)}
    yield from map(call.twice, call.given_optional_inputs()[:1])
    yield from ({name: bad[0]} for name, bad in BAD_ATTRIBUTES.items() if call.takes(name))
    yield from ({name: np.array(-1)} for name in checked_inputs(call, sorted(SIZES)))


@each_op
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_modes_share_their_messages(device, op, xla):
    call = fullest_calls(op)[0]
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


@each_op
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_modes_share_their_results(device, op, xla):
    call = fullest_calls(op)[0]
    traced = call.run(tf.function(jit_compile=xla, autograph=False))
    eager = call.run()
    assert [output.shape for output in traced] == [output.shape for output in eager]
    assert_within(traced[0], eager[0], magnitude=np.maximum(np.abs(eager[0]), 1))
