"""Holds the public functions to the reference, on the data that a Scene draws."""

import tensorflow as tf

import tf_fastops as fo
from bilateral import reference
from support import gradients
from tolerance import assert_within


def eagerly(function):
    return function


def check_slice(data, has_offset=True, align=False, mode=eagerly):
    names = [name for name in ("grid", "guide", "input", "coords") if name in data]

    def run(tensors):
        def function(*args):
            arguments = dict(zip(names, args, strict=True))
            arguments |= {"align_corners": align, "grid_index": tensors.get("grid_index")}
            if "input" in data:
                return fo.bilateral_slice_apply(**arguments, has_offset=has_offset)
            return fo.bilateral_slice(**arguments)

        inputs = [tensors[name] for name in names]
        return function(*inputs), gradients(function, inputs, tensors["backprop"])

    output, grads = mode(run)(tf.nest.map_structure(tf.constant, data))
    attributes = {"has_offset": has_offset, "align_corners": align}
    assert_within(output, *reference.forward(**data, **attributes)["output"])
    expected = reference.gradients(**data, **attributes)
    for name, grad in zip(names, grads, strict=True):
        assert grad.dtype == output.dtype == data[name].dtype
        assert_within(grad, *expected[f"{name}_grad"])


def check_splat(data, align=False, mode=eagerly):
    nodes = data["grid"].shape[1:4]
    inputs = {"values": data["backprop"]} | {n: data[n] for n in data.keys() & {"guide", "coords"}}
    splat = mode(lambda given: fo.bilateral_splat(**given, grid_shape=nodes, align_corners=align))
    expected = reference.splat(**inputs, nodes=nodes, align_corners=align)
    assert_within(splat(tf.nest.map_structure(tf.constant, inputs)), *expected["grid"])
