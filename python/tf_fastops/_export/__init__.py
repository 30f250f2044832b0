"""Writes a Keras model as a file that needs nothing of this package."""

import importlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import keras

from .._primitive import portable
from .saved_nodes import nodes_in

_FORMATS = ("tf_saved_model", "litert", "onnx")
_BY_SUFFIX = {".tflite": "litert", ".onnx": "onnx"}
_WRITTEN_OTHERWISE = {
    ".keras": "model.save writes that",
    ".h5": "model.save_weights writes that",
    ".cube": "write_lut writes a table as that",
    ".pb": "a SavedModel is a folder",
}
_OURS = ("Fastops", "BilateralSlice")  # how the names of our ops start
_NEIGHBOUR_LISTS = ("FastopsRadius", "FastopsKnn")


def export(
    model: keras.Model,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    input_signature: Any = None,
) -> None:
    """Export a model for inference, built from TensorFlow's own ops.

    Nothing is written to `path` unless the export succeeds.

    Args:
        model: A built Keras model.
        path: The folder of a SavedModel, or the file of a LiteRT or ONNX model.
        format: "tf_saved_model"; "litert", which uses LiteRT's built-in ops only; or "onnx",
            which needs the `onnx` extra. By default a path that ends in .tflite or .onnx says
            which, and any other is a SavedModel.
        input_signature: As for `keras.Model.export`. By default the model's inputs, with any
            batch size.

    Raises:
        ValueError: If one of this package's ops is left in the graph, or the format lacks one.

    Example:
        >>> fo.export(keras.Sequential([keras.Input((4,)), fo.layers.Hadamard()]), "served")
        >>> tf.saved_model.load("served").serve(tf.ones([1, 4])).numpy().tolist()
        [[2.0, 0.0, 0.0, 0.0]]
    """
    path = Path(path)
    format = _format_of(path, format)
    if not isinstance(model, keras.Model):
        raise TypeError(
            f"model is a {type(model).__name__}; it must be a keras.Model. To export anything "
            "else, trace and save it inside `with fo.portable():`"
        )
    is_file = format != "tf_saved_model"
    if path.exists() and path.is_dir() == is_file:
        found, wanted = ("folder", "file") if path.is_dir() else ("file", "folder")
        raise ValueError(f"path {path} is a {found}; format {format!r} writes a {wanted}")

    # Only now, since ONNX's needs an extra.
    converter = importlib.import_module(f".to_{format}", __package__) if is_file else None

    with tempfile.TemporaryDirectory() as folder:
        with portable():
            model.export(folder, "tf_saved_model", verbose=False, input_signature=input_signature)
        if left := sorted({n.op for n in nodes_in(Path(folder)) if n.op.startswith(_OURS)}):
            advice = (
                "radius_graph and knn_graph have no portable form: make the edges an input"
                if left[-1].startswith(_NEIGHBOUR_LISTS)
                else "A tf.function that was traced before, or a loaded SavedModel, keeps its "
                "ops: call the Python function instead"
            )
            raise ValueError(f"the exported graph still has {', '.join(left)}. {advice}")
        if converter:
            _write(path, converter.convert(Path(folder)))
        else:
            Path(folder).chmod(0o755)  # copytree hands the folder's mode on, and this one is 700
            shutil.copytree(folder, path, dirs_exist_ok=True)


def _format_of(path: Path, format: str | None) -> str:
    suffix = path.suffix.lower()
    if format is not None and format not in _FORMATS:
        raise ValueError(f"format is {format!r}; use one of {', '.join(_FORMATS)}")
    if suffix in _WRITTEN_OTHERWISE:
        raise ValueError(
            f"path {path} ends in {suffix}, but {_WRITTEN_OTHERWISE[suffix]}. Export to a .tflite "
            "or .onnx file, or to a folder"
        )
    implied = _BY_SUFFIX.get(suffix)
    if format and implied and format != implied:
        raise ValueError(f"path {path} ends in {suffix}, but format is {format!r}; leave it out")
    return format or implied or "tf_saved_model"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as beside:
        draft = Path(beside, path.name)
        draft.write_bytes(content)
        draft.replace(path)
