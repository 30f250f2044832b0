"""Lists the nodes of a SavedModel."""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2


def nodes_in(folder: Path) -> list[tf.compat.v1.NodeDef]:
    """Those of its graph, and of all its functions."""
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    return [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
