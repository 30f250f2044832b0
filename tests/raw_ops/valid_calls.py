"""A valid call of every raw op, with every optional input, for the tests to spoil."""

import re
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session  # nothing public lists the op definitions

import tf_fastops as fo

LIBRARY = tf.load_op_library(fo.library_path())
DEFINITIONS = {
    op.name: op
    for op in op_def_pb2.OpList.FromString(
        pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ).op
    if op.name.startswith(("Fastops", "Bilateral"))
}
SIZES = {"num_segments", "length", "grid_height", "grid_width", "grid_depth"}


class RawCall(NamedTuple):
    op: str
    inputs: dict  # arrays; None, or no entry, leaves an optional one out, and a list repeats it
    attributes: dict
    free: str = ""  # the axes that no other argument ties down, such as "grid:1 grid:2"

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


def _floats(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()}


def _sizes(**sizes):
    return {name: np.array(size) for name, size in sizes.items()}


def _bilateral():
    pixels, nodes = (2, 5, 7), "grid:1 grid:2 grid:3"
    extras = _floats(coords=(*pixels, 2)) | {"grid_index": np.array([1, 0])}
    for apply, gradient in [(False, False), (False, True), (True, False), (True, True)]:
        op = "BilateralSlice" + "Apply" * apply + "Grad" * gradient
        inputs = _floats(grid=(2, 3, 4, 6, 12), guide=pixels)
        inputs |= _floats(input=(*pixels, 3)) if apply else {}
        inputs |= _floats(backprop=(*pixels, 3 if apply else 12)) if gradient else {}
        alone = not (apply or gradient)
        yield RawCall(op, inputs, {}, nodes + " grid:4 guide:1 guide:2" * alone)
        yield RawCall(f"Fastops{op}", inputs | extras, {}, nodes + " grid:0" + " grid:4" * alone)
    inputs = _floats(values=(*pixels, 3), guide=pixels, coords=(*pixels, 2))
    sizes = _sizes(grid_height=3, grid_width=4, grid_depth=6)
    yield RawCall("FastopsBilateralSplat", inputs | sizes, {}, "values:3")


def _grouping(index, prefix=""):
    order = np.argsort(index, kind="stable")
    return {
        f"{prefix}order": order.astype(np.uint32),
        f"{prefix}keys": index[order].astype(np.uint32),
        f"{prefix}offsets": np.searchsorted(index[order], np.arange(5)),
    }


def _scatter():
    index, source = np.array([2, 0, 3, 2, 0, 2]), np.array([1, 3, 0, 0, 2, 1])
    grouped, count = {"index": index} | _grouping(index), _sizes(num_segments=4)
    ends = {"source": source, "target": index}
    inputs = _floats(src=(6, 9), initial=(4, 9)) | grouped | count
    yield RawCall("FastopsScatter", inputs, {"axis": 0, "reduce": "max"})
    inputs = _floats(src=(6, 9)) | grouped | count
    yield RawCall("FastopsScatterSoftmax", inputs, {"axis": 0}, "src:1")
    inputs = _floats(values=(4, 9)) | grouped | {"arg": np.ones((4, 9), np.int64)}
    yield RawCall("FastopsGather", inputs, {"axis": 0})
    inputs = _floats(values=(4, 3, 5), weights=(6, 3)) | ends | count
    inputs |= _grouping(index) | _grouping(source, "source_")
    yield RawCall("FastopsGatherScatter", inputs, {}, "values:2")
    winners = np.zeros((4, 3, 5, 2), np.uint16)
    yield RawCall("FastopsPassMessages", inputs | {"winners": winners}, {})
    inputs = _floats(values=(4, 3, 5), weights=(6, 3)) | ends | count
    yield RawCall("FastopsPlainMessages", inputs, {}, "values:0 values:2")
    inputs = _floats(src=(6, 9)) | {"index": index} | count
    yield RawCall("FastopsPlainScatter", inputs, {"axis": 0}, "src:1")
    inputs = _floats(left=(4, 3, 5), right=(4, 3, 5)) | ends
    yield RawCall("FastopsEdgeDot", inputs, {"per_head": True}, "left:0 right:0")
    yield RawCall("FastopsSegments", {"index": index} | count, {}, "index:0")
    inputs = {"offsets": np.array([0, 2, 2, 6])} | _sizes(length=6)
    yield RawCall("FastopsExpandOffsets", inputs, {}, "offsets:0")


_hadamard = RawCall("FastopsHadamard", _floats(x=(3, 24), signs=(24,)), {}, "x:0")
CALLS = {call.op: call for call in [*_bilateral(), _hadamard, *_scatter()]}
