"""Layers that scatter and gather."""

from typing import Any

import tensorflow as tf

from .. import _convert
from .._convert import Size
from .._scatter import functions
from .._scatter.segments import Segments
from ._base import Layer, at_least, register


def _index(value: Any) -> tf.Tensor | Segments:
    """A `Segments` comes back from a `.keras` file as a plain sequence."""
    is_grouped = isinstance(value, list | tuple) and len(value) == len(Segments._fields)
    return Segments(*value) if is_grouped else value


class _Reduction(Layer):
    """A layer that needs a number of segments."""

    def __init__(self, num_segments: int | None, validate: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_segments = (
            None if num_segments is None else at_least(0, "num_segments", num_segments)
        )
        self.validate = bool(validate)

    def _count(self, like: tf.Tensor | None, axis: int) -> Size | None:
        if like is None:
            return self.num_segments
        if self.num_segments is not None:
            raise ValueError(f"num_segments is {self.num_segments} and like was given; use one")
        return _convert.length("like", like, axis)

    def _operands(self, inputs: Any, axis: int) -> tuple[tf.Tensor, Any, Size | None]:
        src, index, like = self._unpack(inputs, "src", "index", optional="like")
        index, count = _index(index), self._count(like, axis)
        if count is None and not isinstance(index, Segments):
            self.supports_jit = False  # the output's shape depends on data, which XLA cannot do
        return src, index, count


@register
class Scatter(_Reduction):
    """`fo.scatter` of `[src, index]` or `[src, index, like]`.

    `index` may be a `fo.Segments`. `like` gives the number of segments batch by batch, as its
    length along `axis`. With `return_arg`, min and max return `(values, arg)`.
    """

    _arguments = ("reduce", "axis", "num_segments", "return_arg", "validate")

    def __init__(
        self,
        reduce: str = "sum",
        axis: int = -1,
        num_segments: int | None = None,
        return_arg: bool = False,
        *,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_segments, validate, **kwargs)
        self.reduce = functions.reduction(reduce, functions.REDUCTIONS)
        self.axis = _convert.integer("axis", axis)
        self.return_arg = bool(return_arg)
        if self.return_arg and self.reduce not in ("min", "max"):
            raise ValueError(f"return_arg is set, but reduce is {reduce!r}; it must be min or max")

    def call(self, inputs: Any) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        src, index, count = self._operands(inputs, self.axis)
        arguments = (src, index, self.axis, None, count)
        if not self.return_arg:
            return functions.scatter(*arguments, self.reduce, validate=self.validate)
        extreme = functions.scatter_min if self.reduce == "min" else functions.scatter_max
        return extreme(*arguments, validate=self.validate)


@register
class ScatterSoftmax(_Reduction):
    """`fo.scatter_softmax` of `[src, index]` or `[src, index, like]`, as for `Scatter`."""

    _arguments = ("axis", "num_segments", "validate")

    def __init__(
        self,
        axis: int = -1,
        num_segments: int | None = None,
        *,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_segments, validate, **kwargs)
        self.axis = _convert.integer("axis", axis)

    def call(self, inputs: Any) -> tf.Tensor:
        src, index, count = self._operands(inputs, self.axis)
        return functions.scatter_softmax(
            src, index, self.axis, num_segments=count, validate=self.validate
        )


@register
class Gather(Layer):
    """`fo.gather` of `[values, index]`. `index` may be a `fo.Segments`."""

    _arguments = ("axis", "validate")

    def __init__(self, axis: int = -1, *, validate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = _convert.integer("axis", axis)
        self.validate = bool(validate)

    def call(self, inputs: Any) -> tf.Tensor:
        values, index = self._unpack(inputs, "values", "index")
        return functions.gather(values, _index(index), self.axis, validate=self.validate)


@register
class GatherScatter(_Reduction):
    """`fo.gather_scatter` of `[values, source, target]`, with an optional keyword `weights`.

    The output has as many rows as `values`, unless `num_segments`, a fourth input `like` or a
    `target` that is a `fo.Segments` says otherwise.
    """

    _arguments = ("reduce", "num_segments", "validate")

    def __init__(
        self,
        reduce: str = "sum",
        num_segments: int | None = None,
        *,
        validate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_segments, validate, **kwargs)
        self.reduce = functions.reduction(reduce, functions.FOR_MESSAGES)

    def call(self, inputs: Any, weights: tf.Tensor | None = None) -> tf.Tensor:
        values, *ends, like = self._unpack(inputs, "values", "source", "target", optional="like")
        source, target = map(_index, ends)
        count = self._count(like, 0)
        if count is None and not isinstance(target, Segments):
            count = _convert.length("values", values, 0)
        return functions.gather_scatter(
            values, source, target, count, self.reduce, weights=weights, validate=self.validate
        )
