"""Layers that scatter and gather."""

from typing import Any

import keras
import tensorflow as tf

from .. import _convert
from .._convert import Size
from .._scatter.gather import gather
from .._scatter.scatter import REDUCTIONS, reduction, scatter
from .._scatter.scatter_softmax import scatter_softmax
from .._scatter.segments import Segments
from .._scatter.shorthands import scatter_max, scatter_min
from . import _masks
from ._base import Layer, Shape, at_least, register
from ._indices import as_index, symbolic_index, ungrouped

__all__ = ["Gather", "Scatter", "ScatterSoftmax"]


class Reduction(Layer):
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

    def _operands(self, inputs: Any, mask: Any, axis: int) -> tuple[tf.Tensor, Any, Size | None]:
        src, index, like = self._unpack(inputs, "src", "index", optional="like")
        of_src, of_index = _masks.each(mask, 2)
        index, count = as_index(index, of_index), self._count(like, axis)
        if count is None and not isinstance(index, Segments):
            self.supports_jit = False  # the output's shape depends on data, which XLA cannot do
        if _masks.reaches(of_src, src, axis):
            elements = _convert.length("src", src, axis)
            index, count = ungrouped(index, elements, count, self.validate)
            index = _masks.padded(index, of_src, axis % len(src.shape))
        return src, index, count

    def compute_output_shape(self, input_shape: Any) -> Any:
        src, index, like = self._unpack(input_shape, "src", "index", optional="like")
        others = [] if like is None else [self._symbolic(like)]
        return self._traced_shape([self._symbolic(src), symbolic_index(index), *others])


@register
class Scatter(Reduction):
    """`fo.scatter` of `[src, index]` or `[src, index, like]`.

    `index` may be a `fo.Segments`. `like` gives the number of segments batch by batch, as its
    length along `axis`. With `return_arg`, min and max return `(values, arg)`. What a mask of
    `src` or `index` leaves out is padding.

    Example:
        >>> src, index = np.float32([1, 2, 4]), np.array([1, 0, 1])
        >>> fo.layers.Scatter("mean", num_segments=3)([src, index]).numpy().tolist()
        [2.0, 2.5, 0.0]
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
        self.reduce = reduction(reduce, REDUCTIONS)
        self.axis = _convert.integer("axis", axis)
        self.return_arg = bool(return_arg)
        if self.return_arg and self.reduce not in ("min", "max"):
            raise ValueError(f"return_arg is set, but reduce is {reduce!r}; it must be min or max")

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        src, index, count = self._operands(inputs, mask, self.axis)
        arguments = (src, index, self.axis, None, count)
        if not self.return_arg:
            return scatter(*arguments, self.reduce, validate=self.validate)
        extreme = scatter_min if self.reduce == "min" else scatter_max
        return extreme(*arguments, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        (of_src,) = _masks.each(mask, 1)
        kept = None if _masks.reaches(of_src, inputs[0], self.axis) else of_src
        return (kept, kept) if self.return_arg else kept


@register
class ScatterSoftmax(Reduction):
    """`fo.scatter_softmax` of `[src, index]` or `[src, index, like]`, as for `Scatter`.

    Example:
        >>> scores, index = np.float32([3, 7, 3]), np.array([0, 1, 0])
        >>> fo.layers.ScatterSoftmax()([scores, index]).numpy().tolist()
        [0.5, 1.0, 0.5]
    """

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

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        src, index, count = self._operands(inputs, mask, self.axis)
        return scatter_softmax(src, index, self.axis, num_segments=count, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_src, of_index = _masks.each(mask, 2)
        if (of_index := _masks.only(of_index)) is None:
            return of_src
        src, axis = inputs[0], self.axis % len(inputs[0].shape)
        if len(inputs[1].shape) == 1:
            of_index = of_index[(None,) * axis] if axis else of_index
        return _masks.both(_masks.both(of_src, of_index), _masks.everything(src, axis + 1))


@register
class Gather(Layer):
    """`fo.gather` of `[values, index]`. `index` may be a `fo.Segments`. A mask is gathered too.

    Example:
        >>> fo.layers.Gather()([np.float32([3, 7]), np.array([1, -1, 0])]).numpy().tolist()
        [7.0, 0.0, 3.0]
    """

    _arguments = ("axis", "validate")

    def __init__(self, axis: int = -1, *, validate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = _convert.integer("axis", axis)
        self.validate = bool(validate)

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        values, index = self._unpack(inputs, "values", "index")
        index = as_index(index, _masks.each(mask, 2)[1])
        return gather(values, index, self.axis, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        of_values, of_index = _masks.each(mask, 2)
        values, index = inputs[0], as_index(inputs[1], of_index)
        if _masks.only(of_index) is not None:
            axes = self.axis % len(values.shape) + 1
            of_values = _masks.both(of_values, _masks.everything(values, axes))
        if not _masks.reaches(of_values, values, self.axis):
            return of_values
        kept = keras.ops.cast(of_values, "float32")
        if not isinstance(index, Segments) and len(index.shape) > len(kept.shape):
            # Such an index can mask each column in its own way.
            kept = _masks.with_rank(kept, len(values.shape)) * keras.ops.ones_like(
                values, "float32"
            )
        # A layer, as these may be symbolic tensors.
        gather = Gather(self.axis % len(values.shape), validate=False, dtype="float32")
        return gather([kept, index]) > 0

    def compute_output_shape(self, input_shape: Any) -> Shape:
        values, index = self._unpack(input_shape, "values", "index")
        return self._traced_shape([self._symbolic(values), symbolic_index(index)])
