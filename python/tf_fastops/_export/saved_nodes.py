"""Lists the nodes of a SavedModel."""

from pathlib import Path

import tensorflow as tf

from .._internals import SavedModel


def nodes_in(folder: Path) -> list[tf.compat.v1.NodeDef]:
    """Those of its graph, and of all its functions."""
    saved = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    return [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
