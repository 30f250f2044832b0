"""Quantises a Keras model in place."""

import collections
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import _convert, _internals
from .._hadamard import formats, random_signs
from ..layers import _quantized
from ..layers._base import at_least
from ..layers._packed import PackedMatrix, Packing
from .calibration import Calibration, Inputs, batches_of
from .report import Change, Report
from .rounding import rounded

Filters = str | list[str] | tuple[str, ...] | Callable[[Any], bool] | None
_EMBEDDINGS = Packing("int8")
# Keras's and KerasHub's caches, which hold the float weights.
_TRACED = ("train_function", "test_function", "predict_function", "generate_function")


def quantize_model(
    model: keras.Model,
    weights: str = "int4",
    *,
    activations: str | None = None,
    group_size: int | None = 32,
    calibration: Iterable[Any] | None = None,
    filters: Filters = None,
    seed: int = 0,
) -> Report:
    """Pack every `Dense` and `EinsumDense` of a model in few bits, and its embeddings in int8.

    The model changes in place. If this raises, it is as it was.

    Args:
        model: A built Keras model of any kind.
        weights: "int4", "int8" or "mxfp4".
        activations: "int8" also rounds each projection's rotated input, with one scale a row.
        group_size: So many weights share a scale; None for a whole row. Rows are padded to it.
        calibration: Batches of the model's inputs. With them, its outputs lose far less.
        filters: A regular expression or a list of them, to search each layer's name for; or a
            function of a layer. Only the layers that it admits change.
        seed: For the rotations' signs.

    Returns:
        A report that prints each layer's bytes and error, and what was left in float and why.

    Example:
        >>> model = keras.Sequential([keras.Input([256]), keras.layers.Dense(256)])
        >>> report = fo.quantize_model(model)
        >>> report.bytes_before // report.bytes_after
        6
    """
    packing = _packing(weights, group_size, activations)
    seed, admits = _convert.integer("seed", seed), _admission(filters)
    chosen, left = _chosen_layers(model, admits)
    batches = None if calibration is None else batches_of(calibration)

    bytes_before, results = _bytes(model.weights), {}
    progress = keras.utils.Progbar(len(chosen), verbose=int(batches is not None), unit_name="layer")
    progress.update(0)
    for layer, inputs in _with_inputs(model, chosen, batches):
        own = _EMBEDDINGS if isinstance(layer, keras.layers.Embedding) else packing
        results[layer] = _packed(layer, own, inputs, seed)
        progress.add(1)

    for layer in chosen:
        _quantized.become_quantized(layer, results[layer][0])
    for layer in _internals.layers_in(model):
        _quantized.note_quantized_projections(layer)
        for name in _TRACED:
            if getattr(layer, name, None) is not None:
                setattr(layer, name, None)
        _internals.forget_traces(layer)
    changes = [results[layer][1] for layer in chosen]
    return Report(changes, left, bytes_before, _bytes(model.weights))


def _packing(weights: Any, group_size: Any, activations: Any) -> Packing:
    if activations not in (None, "int8"):
        raise ValueError(f"activations is {activations!r}; it must be None or 'int8'")
    format = formats.checked(weights, "weights")
    if group_size is not None:
        group_size = at_least(1, "group_size", group_size)
        if group_size > 1 << 16:
            raise ValueError("group_size must be at most 65536; None gives one scale a row")
        if group_size % 2 and format != "int8":
            raise ValueError(f"group_size is {group_size}; for {format} it must be even")
    return Packing(format, group_size, activations)


def _admission(filters: Filters) -> Callable[[Any], bool]:
    if callable(filters):
        return filters
    given = [""] if filters is None else [filters] if isinstance(filters, str) else filters
    try:
        patterns = [re.compile(pattern) for pattern in given]
    except (TypeError, re.error) as error:
        raise ValueError(
            f"filters is {filters!r}; it must be a regular expression, a list of them or a "
            f"function of a layer ({error})"
        ) from None
    return lambda layer: any(pattern.search(layer.name) for pattern in patterns)


def _chosen_layers(
    model: keras.Model, admits: Callable[[Any], bool]
) -> tuple[list[Any], list[tuple[str, str]]]:
    """Those to quantise, and the path of each other one that could be meant, with the reason."""
    if not isinstance(model, keras.Layer):
        raise TypeError(f"model is {model!r}; it must be a Keras model")
    if not model.built:
        raise ValueError("model is not built; give it a keras.Input, or call it once")
    layers = _in_order(model)
    if done := [each for each in layers if _quantized.is_quantized(each) or each.quantization_mode]:
        raise ValueError(
            f"model is already quantised, in {_path(done[-1])}; start from a float one"
        )
    owners = collections.Counter(id(v) for each in layers for v in _internals.own_variables(each))
    chosen, left = [], []
    for layer in filter(_quantized.quantized_class, layers):
        why = _obstacle(layer, owners) if admits(layer) else "filters does not admit it"
        if why:
            left.append((_path(layer), why))
        else:
            chosen.append(layer)
    if not chosen:
        reasons = "; ".join(f"{path} stays, as {why}" for path, why in left[:3])
        reasons = reasons or "the model has no Dense, EinsumDense or Embedding"
        raise ValueError(f"quantize_model would change nothing: {reasons}")
    return chosen, left


def _in_order(model: keras.Layer) -> list[Any]:
    """Each layer once, after those that hold it, in the order in which they were added."""
    found = {id(model): model}
    for child in _internals.layers_in(model, recursive=False)[1:]:
        found |= {id(layer): layer for layer in _in_order(child)}
    return list(found.values())


def _obstacle(layer: Any, owners: collections.Counter[int]) -> str | None:
    classes = type(layer).__mro__
    for subclass in classes[: classes.index(_quantized.quantized_class(layer).float_class)]:
        if any(callable(v) or isinstance(v, property) for v in vars(subclass).values()):
            return f"its class, {subclass.__name__}, has code of its own"
    if not layer.built:
        return "it is not built"
    matrices = [v for v in _internals.own_variables(layer) if v is not getattr(layer, "bias", None)]
    if any(owners[id(variable)] > 1 for variable in matrices):
        return "another layer holds its weights too"
    if not all(math.prod(v.shape) and keras.backend.is_float_dtype(v.dtype) for v in matrices):
        return "it has no float weights"
    return None


def _with_inputs(
    model: keras.Model, chosen: list[Any], batches: list[Any] | None
) -> Iterator[tuple[Any, Inputs | None]]:
    projections = {}
    for layer in chosen:  # all before any calibration, which takes long
        matrices = _quantized.matrices_of(layer)
        if not all(np.isfinite(matrix.values(layer)).all() for matrix in matrices):
            raise ValueError(f"{_path(layer)} has weights that are not finite in float32")
        if batches and not isinstance(layer, keras.layers.Embedding):
            projections[layer] = matrices[0].contraction
    yield from Calibration(model, batches or [], projections)
    yield from ((layer, None) for layer in chosen if layer not in projections)


def _packed(
    layer: Any, packing: Packing, inputs: Inputs | None, seed: int
) -> tuple[list[PackedMatrix], Change]:
    if inputs and not np.isfinite(inputs.gram).all():
        raise ValueError(f"calibration gives {_path(layer)} inputs that are not finite, or huge")
    inputs = inputs if inputs and inputs.gram.any() else None
    packed, errors = _quantized.new_packed(layer, packing), []
    for matrix, weights in zip(_quantized.matrices_of(layer), packed, strict=True):
        signs = random_signs(packing.padded(weights.length), seed)
        try:
            with tf.device("/CPU:0"):
                *arrays, error = rounded(matrix.values(layer), packing, signs, inputs)
        except OverflowError:
            raise ValueError(f"{_path(layer)} has weights too large to rotate in float32") from None
        weights.set_weights(arrays)
        errors.append(error)
    kept = [] if getattr(layer, "bias", None) is None else [layer.bias]
    after = _bytes(kept + [variable for weights in packed for variable in weights.weights])
    before = _bytes(_internals.own_variables(layer))
    return packed, Change(_path(layer), packing.format, before, after, max(errors), bool(inputs))


def _path(layer: keras.Layer) -> str:
    return str(layer.path or layer.name)


def _bytes(variables: list[keras.Variable]) -> int:
    return sum(math.prod(v.shape) * tf.as_dtype(v.dtype).size for v in variables)
