"""Converts a SavedModel to LiteRT's built-in ops."""

import re
from pathlib import Path

import tensorflow as tf

from .saved_nodes import multiply_int8_in_float

_OTHER_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f64": "float64"}


def convert(folder: Path) -> bytes:
    multiply_int8_in_float(folder)
    converter = tf.lite.TFLiteConverter.from_saved_model(
        str(folder), signature_keys=["serving_default"]
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        content: bytes = converter.convert()
    except Exception as error:
        if type(error).__name__ != "ConverterError":  # the class has no public name
            raise
        raise ValueError(_cause(str(error))) from error
    return content


def _cause(report: str) -> str:
    """The converter's report runs to pages. It ends with each op that is left, and its types."""
    lacking, blames_floats = set(), False
    for op, types in re.findall(r"^\ttf\.(\w+)(\(.*?\) -> \(.*?\))", report, re.MULTILINE):
        if unusual := re.search(r"[<x](b?f16|f64)>", types):
            op, blames_floats = f"{op} of {_OTHER_FLOATS[unusual[1]]}", True
        lacking.add(op)
    if not lacking:
        first = re.search(r"error: (?:loc\(.*?\): )?(.*)", report)
        return f"LiteRT's converter failed: {first[1] if first else report}"
    cause = f"the model needs {', '.join(sorted(lacking))}, which LiteRT lacks"
    return f"{cause}; build it in float32 and load the weights" if blames_floats else cause
