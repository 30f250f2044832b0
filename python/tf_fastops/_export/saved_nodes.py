"""Lists and rewrites the nodes of a SavedModel."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from .._internals import SavedModel


def nodes_in(folder: Path) -> list[tf.compat.v1.NodeDef]:
    """Those of its graph, and of all its functions."""
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    return [*graph.node, *(node for body in graph.library.function for node in body.node_def)]


def multiply_int8_in_float(folder: Path) -> None:
    """LiteRT's converter fails on the products of Keras's int8 layers."""
    file = folder / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    for body in saved.meta_graphs[0].graph_def.library.function:
        for node in list(body.node_def):
            if node.op == "BatchMatMulV3" and node.attr["Ta"].type == tf.int8.as_datatype_enum:
                _widen_product(body, node)
    file.write_bytes(saved.SerializeToString())


def _widen_product(body: Any, node: Any) -> None:
    def add(part: str, op: str, inputs: list[str], **types: int) -> Any:
        attributes = {name: {"type": type} for name, type in types.items()}
        return body.node_def.add(name=f"{node.name}/{part}", op=op, input=inputs, attr=attributes)

    float32, result = tf.float32.as_datatype_enum, node.attr["Tout"].type
    sides = [
        add(side, "Cast", [given], SrcT=node.attr[f"T{side}"].type, DstT=float32)
        for side, given in zip("ab", node.input, strict=False)
    ]
    product = add("product", "BatchMatMulV2", [f"{side.name}:y:0" for side in sides], T=float32)
    for flag in ("adj_x", "adj_y"):
        product.attr[flag].b = node.attr[flag].b
    cast = add("result", "Cast", [f"{product.name}:output:0"], SrcT=float32, DstT=result)
    identity = {"op": "Identity", "input": [f"{cast.name}:y:0"], "attr": {"T": {"type": result}}}
    node.CopyFrom(tf.compat.v1.NodeDef(name=node.name, **identity))
