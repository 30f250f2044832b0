"""Opens and saves the models that `train` writes."""

import zipfile
from pathlib import Path

import keras

from tf_fastops.models import HDRnet

from ..files import replacing

# Release 0.1.0 stored a functional model of `[thumbnail, image]`, with the same weights.
_GUIDES_BY_NAME = {"hdrnet_curves": "curves", "hdrnet_pointwise": "pointwise"}
_PAIRS = "tf_fastops_pairs.txt"  # in the archive, where Keras passes over it


def load(path: Path) -> keras.Model:
    """As it was stored, with its optimizer."""
    if not path.is_file():
        raise ValueError(f"{path} does not exist; `train` writes a model")
    complaint = f"{path} is not a model that `train` wrote"
    if not zipfile.is_zipfile(path):
        raise ValueError(complaint)
    try:
        model = keras.saving.load_model(path)
    except (KeyError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{complaint}, or it is damaged") from error
    if not isinstance(model, HDRnet) and model.name not in _GUIDES_BY_NAME:
        raise ValueError(complaint)
    return model


def as_hdrnet(model: keras.Model) -> HDRnet:
    if isinstance(model, HDRnet):
        return model
    hdrnet = HDRnet(_GUIDES_BY_NAME[model.name])
    hdrnet.set_weights(model.get_weights())
    return hdrnet


def save(model: keras.Model, path: Path, fingerprint: str) -> None:
    with replacing(path) as draft:
        model.save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.writestr(_PAIRS, fingerprint)


def fingerprint_in(path: Path) -> str | None:
    """Of the pairs that a model was trained on. Release 0.1.0 kept none."""
    with zipfile.ZipFile(path) as archive:
        return archive.read(_PAIRS).decode() if _PAIRS in archive.namelist() else None
