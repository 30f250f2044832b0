"""Converts a SavedModel to ONNX."""

import re
from pathlib import Path

import tensorflow as tf

try:
    import onnx
    import onnxruntime
    import tf2onnx
except ModuleNotFoundError as error:
    raise ImportError(
        f"Export to ONNX needs {error.name}: install tf-fastops with its `onnx` extra."
    ) from None

from .._portable_parts import UNFOLDABLE
from .onnx_ops import LOWERINGS, OPSET
from .saved_nodes import nodes_in


def convert(folder: Path) -> bytes:
    types = {attribute.type for node in nodes_in(folder) for attribute in node.attr.values()}
    if tf.bfloat16.as_datatype_enum in types:
        raise ValueError(
            "the model computes in bfloat16, which tf2onnx would turn into float16; build it in "
            "float32 and load the weights"
        )
    saved = tf.saved_model.load(str(folder))
    serve = saved.signatures["serving_default"]
    specs = dict(sorted(serve.structured_input_signature[1].items()))

    def positional(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = serve(**dict(zip(specs, inputs, strict=True)))
        # In ONNX, inputs and outputs share one set of names.
        return {f"{name}_output" if name in specs else name: x for name, x in outputs.items()}

    model, _ = tf2onnx.convert.from_function(
        tf.function(positional, autograph=False),
        [tf.TensorSpec.from_spec(spec, name) for name, spec in specs.items()],
        opset=OPSET,
        custom_op_handlers={op: (lower, []) for op, lower in LOWERINGS.items()},
    )
    # tf2onnx stores each large tensor that a layer holds outside a variable, and also asks for it.
    used = {name for node in model.graph.node for name in node.input}
    for extra in [each for each in model.graph.input if each.name not in {*specs, *used}]:
        model.graph.input.remove(extra)
    for node in model.graph.node:  # the file stays small, and the runtime may now decode it once
        if node.op_type == "RandomUniform" and UNFOLDABLE in node.name:
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value_floats=[0.0]))
    content: bytes = model.SerializeToString()
    _check(content)
    return content


def _check(content: bytes) -> None:
    """tf2onnx only logs an op that it cannot convert, and leaves it in the graph."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # the exception says the same
    try:
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no other base
        if missing := re.search(r"No Op registered for (\w+)", str(error)):
            raise ValueError(f"the model needs {missing[1]}, which ONNX lacks") from error
        raise ValueError(f"ONNX Runtime cannot run the model: {error}") from error
