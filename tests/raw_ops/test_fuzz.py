"""Calls spoiled in several ways at once. Some stay valid, and the rest must raise."""

import itertools
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, note, settings
from hypothesis import strategies as st

from catalogue import fullest_calls
from raw_call import DEFINITIONS, SIZES
from strategies import generators, traced_modes

NUMBERS = [0, 1, 2, 3, 4, 7, -1, -2, 2**31, 2**32, 2**63 - 1, -(2**31), -(2**63)]
SIGMAS = ("sigma_space", "sigma_range")
TEXTS = {
    "base": ["", "+", "-", "+++-", "++++", "+-+"],
    "format": ["int8", "int4", "mxfp4", "fp8", ""],
    "negative_slope": ["0", "-3", "nan", "1e300", ""],
    "reduce": ["sum", "mean", "prod", "min", "max", "std", "logsumexp", ""],
    "role": ["index", "source", "", 'a "b"', "\\"],
    "scale": ["0", "nan", "-inf", "1e300", ""],
    "score": ["dot", "additive", "gatv2", ""],
    **{name: ["0.1", "3", "0", "inf", "1e-300", "1e300", ""] for name in SIGMAS},
}
OTHER_TEXTS = ["", "0", "-1", "2.5", "nan", "1e300", "x"]
LENGTHS = [0, 0, 1, 1, 2, 3, 8, 12, 33, 257, 1025, 2**40]


def resized(array, shape):
    """An empty array may have huge axes; any other must stay small."""
    if math.prod(shape) > 2**18 or math.prod(filter(None, shape)) > 2**56:
        return array
    return np.resize(array, shape) if math.prod(shape) else np.empty(shape, array.dtype)


def lengths(call):
    return sorted({size for array in call.present().values() for size in array.shape} | {1})


def with_lengths(call, new):
    """Maps every axis and size of one length alike, which keeps them in agreement."""
    changes = {}
    for name, array in call.present().items():
        if name.endswith("offsets") and "length" not in call.inputs and array.ndim == 1:
            changes[name] = resized(array, [new.get(len(array) - 1, len(array) - 1) + 1])
        elif name not in SIZES or array.ndim:
            changes[name] = resized(array, [new.get(size, size) for size in array.shape])
        else:
            changes[name] = np.array(new.get(int(array), int(array)))
    return changes


def resize_everywhere(draw, call):
    return with_lengths(
        call, {draw(st.sampled_from(lengths(call))): draw(st.sampled_from(LENGTHS))}
    )


def reshape_one(draw, call):
    name = draw(st.sampled_from(sorted(call.present())))
    shape = list(call.inputs[name].shape)
    start = draw(st.integers(0, len(shape)))
    shape[start : start + draw(st.integers(0, 2))] = draw(
        st.lists(st.sampled_from(LENGTHS), max_size=2)
    )
    return {name: resized(call.inputs[name], shape)}


def forge_values(draw, call):
    name = draw(st.sampled_from(sorted(call.present())))
    array = call.inputs[name]
    if name in SIZES:
        junk = [number for number in NUMBERS if number != 2**31]  # valid, and gigabytes of output
    else:
        junk = NUMBERS if array.dtype.kind in "iu" else [np.nan, np.inf, -np.inf, 3e38, -1e9, 0.5]
    with np.errstate(all="ignore"):
        forged = draw(generators).choice(junk, array.size).astype(array.dtype)
    return {name: forged.reshape(array.shape)}


def retype(draw, call):
    definition = DEFINITIONS[call.op]
    types = {
        attribute.name: tf.as_dtype(draw(st.sampled_from(attribute.allowed_values.list.type)))
        for attribute in definition.attr
        if attribute.type == "type" and attribute.name != "Tsize"
    }
    with np.errstate(all="ignore"):
        return {
            argument.name: array.astype(types[argument.type_attr].as_numpy_dtype)
            for argument in definition.input_arg
            if argument.type_attr in types and (array := call.inputs.get(argument.name)) is not None
        }


def is_needed(call, name):
    """Whether an input that is optional in form is one that this call cannot do without."""
    return outcome(call.but(**{name: None})) is None


def leave_out(draw, call):
    chances = {name: 20 if is_needed(call, name) else 1 for name in call.given_optional_inputs()}
    return {name: None for name, most in chances.items() if draw(st.integers(0, most)) == most}


def set_attributes(draw, call):
    changes = {}
    for attribute in DEFINITIONS[call.op].attr:
        name, kind = attribute.name, attribute.type
        if kind == "bool":
            changes[name] = draw(st.booleans())
        elif kind != "type" and not name.startswith("num_") and draw(st.booleans()):
            values = TEXTS.get(name, OTHER_TEXTS) if kind == "string" else NUMBERS
            changes[name] = draw(st.sampled_from(values))
    return changes


def outcome(call, mode=lambda function: function):
    """The outputs' shapes and types, or None after an error about the arguments or their size."""
    try:
        arrays = [output.numpy() for output in call.run(mode)]  # waits for the GPU
    except (ValueError, tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError):
        return None
    return [(array.shape, array.dtype) for array in arrays]


SPOILERS = [resize_everywhere] * 3 + [reshape_one, forge_values, retype, set_attributes]


def spoiled(draw, op):
    call = draw(st.sampled_from(fullest_calls(op)))
    for spoil in [leave_out, *draw(st.lists(st.sampled_from(SPOILERS), max_size=5))]:
        call = call.but(**spoil(draw, call))
    if call.takes("validate"):
        call = call.but(validate=draw(st.booleans()))
    note(call.describe())
    return call


def shapes_by_the_rule(call):
    """What tracing infers, which runs no kernel; None if it refuses the call."""
    function, tensors = call.prepared()
    try:
        traced = tf.function(function, autograph=False).get_concrete_function(tensors)
    except ValueError:
        return None
    return [output.shape for output in traced.structured_outputs]


@pytest.mark.parametrize("op", DEFINITIONS)
def test_kernels_survive_and_keep_to_the_shape_rule(device, op):
    accepted = []

    @given(st.data())
    def run(data):
        call = spoiled(data.draw, op)
        accepted.append(outputs := outcome(call))
        if outputs:
            for (shape, _), inferred in zip(outputs, shapes_by_the_rule(call), strict=True):
                assert shape == inferred

    run()
    assert sum(map(bool, accepted)) > len(accepted) / 20, "hardly a call reached the kernels"


@pytest.mark.parametrize("op", DEFINITIONS)
@settings(max_examples=max(settings.default.max_examples // 4, 1))  # each compiles
@given(st.data(), traced_modes)
def test_traced_calls_end_as_eager_ones(device, op, data, mode):
    call = spoiled(data.draw, op)
    assert outcome(call, mode) == outcome(call)


@pytest.mark.parametrize("optional", [True, False], ids=["every input", "required inputs"])
@pytest.mark.parametrize("op", DEFINITIONS)
def test_every_mix_of_empty_and_huge_axes(device, op, optional):
    """An empty tensor costs nothing, however long its other axes: no kernel may walk along them."""
    call = fullest_calls(op)[0]
    if not optional:
        names = call.given_optional_inputs()
        bare = call.but(**dict.fromkeys(names))
        spare = [name for name in names if not is_needed(call, name)]
        call = bare if outcome(bare) else call.but(**dict.fromkeys(spare))

    call = call.but(validate=False) if call.takes("validate") else call
    old, accepted = lengths(call)[1:], 0
    sides = call.present().get("guide", np.empty(0)).shape[1:]  # these have a limit
    for new in itertools.product(*[(size, 0, 2**30 if size in sides else 2**40) for size in old]):
        resized_call = call.but(**with_lengths(call, dict(zip(old, new, strict=True))))
        accepted += outcome(resized_call) is not None
    assert accepted
