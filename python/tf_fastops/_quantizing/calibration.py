"""Learns what inputs each projection gets, a few projections at a time."""

import collections
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..layers._contraction import Contraction

_LEAST_BUDGET = 1 << 25  # entries of the Gram matrices that one pass over the batches collects
_LARGEST_IN_BUDGET = 4


class Inputs(NamedTuple):
    gram: np.ndarray  # xᵀx
    rows: int


class _PassIsComplete(BaseException):
    """Ends a call of the model early. Keras would rewrite an `Exception`."""


def batches_of(calibration: Any) -> list[Any]:
    if isinstance(calibration, np.ndarray | Mapping | str) or tf.is_tensor(calibration):
        raise TypeError(
            f"calibration is one {type(calibration).__name__}; it must be an iterable of batches. "
            "Put a single batch in a list"
        )
    is_dataset = isinstance(calibration, tf.data.Dataset)
    if is_dataset and calibration.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("calibration never ends; take some batches of it")
    try:
        batches = iter(calibration)
    except TypeError:
        raise TypeError(f"calibration is {calibration!r}; it must be an iterable") from None
    listed = [batch for batch in batches if all(map(_has_values, keras.tree.flatten(batch)))]
    if not listed:
        raise ValueError("calibration is empty; give some batches of the model's inputs, or None")
    return listed


def _has_values(part: Any) -> bool:
    return 0 not in getattr(part, "shape", ())


class Calibration:
    """Each pass runs the float model, and stops once it has called the layers that it collects.

    Only a whole pass tells how often that is, so the last layers come first.
    """

    def __init__(
        self, model: keras.Model, batches: list[Any], projections: dict[Any, Contraction]
    ) -> None:
        self._model, self._batches, self._projections = model, batches, projections
        self._calls: list[collections.Counter[Any]] = []  # of each layer, for each batch

    def __iter__(self) -> Iterator[tuple[Any, Inputs | None]]:
        """Each layer once, with None if no batch reaches it."""
        waiting = {layer: each.length**2 for layer, each in self._projections.items()}
        budget = max(_LEAST_BUDGET, _LARGEST_IN_BUDGET * max(waiting.values(), default=0))
        while waiting:
            totals = itertools.accumulate(reversed(waiting.values()))
            self._chosen = list(reversed(waiting))[: sum(total <= budget for total in totals)]
            self._run_pass()
            for layer in self._chosen:
                del waiting[layer]
                gram = self._grams.pop(layer, None)
                yield layer, None if gram is None else Inputs(gram.numpy(), self._rows[layer])

    def _run_pass(self) -> None:
        self._grams: dict[Any, tf.Tensor] = {}
        self._rows: collections.Counter[Any] = collections.Counter()
        with self._watching():
            for number, batch in enumerate(self._batches):
                self._last: tuple[Any, Any] = (None, None)
                if number == len(self._calls):
                    self._calls.append(collections.Counter())
                    self._counted, self._calls_left = self._calls[number], math.inf
                else:
                    self._counted = collections.Counter()
                    self._calls_left = sum(self._calls[number][layer] for layer in self._chosen)
                try:
                    self._model(batch, training=False)
                except _PassIsComplete:
                    continue
                except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
                    raise ValueError(
                        f"the model cannot run on batch {number} of calibration, which must hold "
                        f"inputs alone, with no labels: {error}"
                    ) from error

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        def watched(layer: Any, call: Callable[..., Any]) -> Callable[..., Any]:
            def watched_call(inputs: Any, *args: Any, **kwargs: Any) -> Any:
                self._observe(layer, inputs)
                return call(inputs, *args, **kwargs)

            return watched_call

        were_eager, layers = tf.config.functions_run_eagerly(), self._projections
        try:
            tf.config.run_functions_eagerly(True)
            for layer in layers:
                vars(layer)["call"] = watched(layer, layer.call)
            yield
        finally:
            tf.config.run_functions_eagerly(were_eager)
            for layer in layers:
                vars(layer).pop("call", None)

    def _observe(self, layer: Any, inputs: Any) -> None:
        if not tf.executing_eagerly():
            return
        self._counted[layer] += 1
        if layer in self._chosen:
            gram, rows = self._gram(self._projections[layer], inputs)
            self._grams[layer] = self._grams[layer] + gram if layer in self._grams else gram
            self._rows[layer] += rows
            self._calls_left -= 1
        if self._calls_left <= 0:
            raise _PassIsComplete

    def _gram(self, contraction: Contraction, inputs: Any) -> tuple[tf.Tensor, int]:
        if isinstance(inputs, tf.SparseTensor):
            inputs = tf.sparse.to_dense(tf.sparse.reorder(inputs))
        x = contraction.rows(tf.convert_to_tensor(getattr(inputs, "flat_values", inputs)))
        if x is not self._last[0]:  # a query, a key and a value have one input
            rows = tf.reshape(tf.cast(x, tf.float32), [-1, contraction.length])
            self._last = x, (tf.matmul(rows, rows, transpose_a=True), len(rows))
        return self._last[1]
