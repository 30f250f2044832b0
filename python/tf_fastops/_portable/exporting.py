"""Writes a Keras model as a file that needs nothing of this package."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from .context import portable

_FORMATS = ("tf_saved_model", "litert")
_OURS = ("Fastops", "BilateralSlice")  # how the names of our ops start


def export(
    model: keras.Model,
    path: str | os.PathLike[str],
    format: str = "tf_saved_model",
    *,
    input_signature: Any = None,
    name: str | None = None,
) -> None:
    """Export a model for inference, built from TensorFlow's own ops.

    Nothing is written to `path` unless the export succeeds.

    Args:
        model: A built Keras model.
        path: The folder of a SavedModel, or the file of a LiteRT model.
        format: "tf_saved_model", or "litert", which uses LiteRT's built-in ops only.
        input_signature: As for `keras.Model.export`. By default the model's inputs, with any
            batch size.
        name: Not used.

    Raises:
        ValueError: If one of this package's ops is left in the graph, or LiteRT lacks one.
    """
    if format not in _FORMATS:
        raise ValueError(f"format is {format!r}; use one of {', '.join(_FORMATS)}")
    if not isinstance(model, keras.Model):
        raise TypeError(
            f"model is a {type(model).__name__}; it must be a keras.Model. To export anything "
            "else, trace and save it inside `with fo.portable():`"
        )
    path = Path(path)
    if path.exists() and path.is_dir() == (format == "litert"):
        found, wanted = ("folder", "file") if path.is_dir() else ("file", "folder")
        raise ValueError(f"path {path} is a {found}; format {format!r} writes a {wanted}")

    with tempfile.TemporaryDirectory() as folder:
        with portable():
            model.export(folder, "tf_saved_model", verbose=False, input_signature=input_signature)
        if left := _our_ops(Path(folder)):
            raise ValueError(
                f"the exported graph still has {', '.join(left)}. A tf.function that was traced "
                "before, or a loaded SavedModel, keeps its ops: call the Python function instead"
            )
        if format == "litert":
            _write(path, _to_litert(folder))
        else:
            Path(folder).chmod(0o755)  # copytree hands the folder's mode on, and this one is 700
            shutil.copytree(folder, path, dirs_exist_ok=True)


def _our_ops(folder: Path) -> list[str]:
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return sorted({node.op for nodes in bodies for node in nodes if node.op.startswith(_OURS)})


def _to_litert(folder: str) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        content: bytes = converter.convert()
    except Exception as error:
        if type(error).__name__ != "ConverterError":  # the class has no public name
            raise
        raise ValueError(
            "the model needs an op or a dtype that LiteRT lacks; the converter's error above names "
            "it. For a mixed-precision model, build it in float32 and load the weights"
        ) from error
    return content


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as beside:
        draft = Path(beside, path.name)
        draft.write_bytes(content)
        draft.replace(path)
