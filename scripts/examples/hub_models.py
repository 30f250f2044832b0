"""Loads a causal language model of Hugging Face's into KerasHub."""

import importlib
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import tokenizers


def _import_keras_hub() -> Any:
    """KerasHub 0.32 looks for two functions where Keras had them until 3.16."""
    backend = importlib.import_module("keras.src.backend")
    masking = importlib.import_module("keras.src.backend.common.masking")
    for name in ("get_keras_mask", "set_keras_mask"):
        vars(backend).setdefault(name, getattr(masking, name))
    try:
        return importlib.import_module("keras_hub")
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"{error}. Install tf-fastops with its `examples` extra, and then run "
            "`pip install --no-deps keras-hub==0.32.0`."
        ) from None


def folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        wanted = ["*.json", "model*.safetensors"]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"{name} is neither a folder nor a model of Hugging Face: {error}"
        ) from None


def load_tokenizer(folder: Path) -> tokenizers.Tokenizer:
    if not (folder / "tokenizer.json").is_file():
        raise SystemExit(f"{folder} has no tokenizer.json.")
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def load_model(folder: Path) -> keras.Model:
    """In float32. It takes token ids, and samples greedily."""
    models = _import_keras_hub().models
    config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
    # KerasHub does not read this for a Llama.
    is_llama = config.get("model_type") == "llama"
    options = {"layer_norm_epsilon": config.get("rms_norm_eps", 1e-6)} if is_llama else {}
    backbone = models.Backbone.from_preset(str(folder), dtype="float32", **options)
    for name, task in vars(models).items():
        if name.endswith("CausalLM") and task.backbone_cls is type(backbone):
            model = task(backbone=backbone, preprocessor=None)
            model.compile(sampler="greedy")
            return model
    raise SystemExit(f"{folder} holds a {type(backbone).__name__}, which is no causal model.")
