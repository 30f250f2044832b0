"""Calls of the raw ops, for the tests to spoil."""

import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session  # nothing public lists the op definitions

import tf_fastops as fo
from tf_fastops._node import Node

LIBRARY = tf.load_op_library(fo.library_path())
_ALL_OPS = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
DEFINITIONS = {
    op.name: op
    for op in sorted(op_def_pb2.OpList.FromString(_ALL_OPS).op, key=lambda op: op.name)
    if op.name.startswith(("Fastops", "Bilateral"))
}
SIZES = {i.name for op in DEFINITIONS.values() for i in op.input_arg if i.type_attr == "Tsize"}


class RawCall(NamedTuple):
    op: str
    inputs: dict  # arrays; None, or no entry, leaves an optional one out, and a list repeats it
    attributes: dict

    def but(self, **changes):
        names = {argument.name for argument in DEFINITIONS[self.op].input_arg}
        return self._replace(
            inputs=self.inputs | {k: v for k, v in changes.items() if k in names},
            attributes=self.attributes | {k: v for k, v in changes.items() if k not in names},
        )

    def takes(self, attribute):
        return attribute in [declared.name for declared in DEFINITIONS[self.op].attr]

    def present(self):
        return {name: value for name, value in self.inputs.items() if value is not None}

    def optional_inputs(self):
        return [
            argument.name for argument in DEFINITIONS[self.op].input_arg if argument.number_attr
        ]

    def given_optional_inputs(self):
        return [name for name in self.optional_inputs() if name in self.present()]

    def counted_with(self, name):
        """The optional inputs that must be given together."""
        counts = {
            argument.name: argument.number_attr for argument in DEFINITIONS[self.op].input_arg
        }
        return [other for other, count in counts.items() if count == counts[name]]

    def twice(self, name):
        return {other: [self.inputs[other]] * 2 for other in self.counted_with(name)}

    def describe(self):
        shapes = {n: f"{a.dtype}{list(a.shape)}" for n, a in self.present().items()}
        sizes = {name: self.inputs[name] for name in SIZES & set(self.inputs)}
        return f"{self.op} {shapes} {sizes} {self.attributes}"

    def prepared(self):
        """The function that makes this call, and its argument. It returns a flat list."""
        given = self.present()
        sizes = {name: given.pop(name) for name in SIZES & set(given)}  # XLA wants constants

        def call(tensors):
            arguments = tensors | sizes
            for name in self.optional_inputs():
                arguments[name] = tf.nest.flatten(arguments.get(name, []))
            function = getattr(LIBRARY, re.sub("(?<=.)(?=[A-Z])", "_", self.op).lower())
            return tf.nest.flatten(function(**arguments, **self.attributes))

        return call, tf.nest.map_structure(tf.constant, given)

    def run(self, mode=lambda function: function):
        function, tensors = self.prepared()
        return mode(function)(tensors)


def _options(node, op):
    """Less those by which a trace skips a check that another op has made."""
    skipping = ("validate", "shared", "receipt")
    counts = {argument.number_attr for argument in op.input_arg}
    inferred = counts | {argument.type_attr for argument in op.input_arg}
    names = [a.name for a in op.attr if a.name not in inferred]
    return node.attributes(*(name for name in names if not name.endswith(skipping)))


def raw_calls_in(function, tensors):
    """Each use of one of our ops in a trace of the function, with the values that reach it."""
    uses = []

    def inputs_of_our_ops(*tensors):
        function(*tensors)
        operations = tf.compat.v1.get_default_graph().get_operations()
        ours = [op for op in operations if op.type in DEFINITIONS]
        uses.extend((op.type, Node(op, op.inputs)) for op in ours)
        return [
            {name: node.inputs[name] for name in node.present if not name.endswith("receipt")}
            for _, node in uses
        ]

    with tf.device("/CPU:0"):
        values = tf.function(inputs_of_our_ops, autograph=False)(*tensors)
    return [
        RawCall(op, {n: np.array(x) for n, x in inputs.items()}, _options(node, DEFINITIONS[op]))
        for (op, node), inputs in zip(uses, values, strict=True)
    ]


def floats(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()}


def sizes_of(**sizes):
    return {name: np.array(size) for name, size in sizes.items()}
