"""Layers that scatter and gather."""

import warnings
from typing import Any

import keras
import tensorflow as tf

from .. import _convert
from .._convert import Size
from .._scatter import functions
from .._scatter.counts import segment_count
from .._scatter.segments import Segments, resolve
from . import _masks
from ._base import Layer, Shape, at_least, register

__all__ = ["Gather", "GatherScatter", "Scatter", "ScatterSoftmax"]


def _index(value: Any) -> tf.Tensor | Segments:
    """A `Segments` comes back from a `.keras` file as a plain sequence."""
    is_grouped = isinstance(value, list | tuple) and len(value) == len(Segments._fields)
    return Segments(*value) if is_grouped else value


def _symbolic_index(shape: Any) -> Any:
    """For the shape of an index, or the four shapes of a `Segments`."""
    if not any(isinstance(part, list | tuple | tf.TensorShape) for part in shape):
        return keras.KerasTensor(shape, "int64")
    indices, order, keys, offsets = (tuple(part) for part in shape)
    # Offsets alone leave the first three empty, and do not tell the number of elements.
    first = "bool" if indices == order == keys == (0,) else "uint32"
    dtypes = (first, "uint32", "uint32", "int64")
    return Segments(*map(keras.KerasTensor, (indices, order, keys, offsets), dtypes))


def _ungrouped(
    index: Any, elements: Size, count: Size | None, validate: bool
) -> tuple[tf.Tensor, Size]:
    """An index that a mask can be applied to, and the number of segments that it has without."""
    resolved = resolve("index", index, validate, lambda: elements)
    plain = resolved.values
    if isinstance(index, Segments):
        plain = tf.cast(tf.cast(plain, tf.int32), tf.int64)  # its padding becomes -1
    return plain, segment_count(resolved, count)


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

    def _operands(self, inputs: Any, mask: Any, axis: int) -> tuple[tf.Tensor, Any, Size | None]:
        src, index, like = self._unpack(inputs, "src", "index", optional="like")
        index, count = _index(index), self._count(like, axis)
        if count is None and not isinstance(index, Segments):
            self.supports_jit = False  # the output's shape depends on data, which XLA cannot do
        of_src, of_index = _masks.each(mask, 2)
        _masks.warn_of_unused(self, "the index", of_index)
        if _masks.reaches(of_src, src, axis):
            elements = _convert.length("src", src, axis)
            index, count = _ungrouped(index, elements, count, self.validate)
            index = _masks.padded(index, of_src, axis % len(src.shape))
        return src, index, count

    def compute_output_shape(self, input_shape: Any) -> Any:
        src, index, like = self._unpack(input_shape, "src", "index", optional="like")
        others = [] if like is None else [self._symbolic(like)]
        return self._traced_shape([self._symbolic(src), _symbolic_index(index), *others])


@register
class Scatter(_Reduction):
    """`fo.scatter` of `[src, index]` or `[src, index, like]`.

    `index` may be a `fo.Segments`. `like` gives the number of segments batch by batch, as its
    length along `axis`. With `return_arg`, min and max return `(values, arg)`. What a mask of
    `src` leaves out is padding.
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

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        src, index, count = self._operands(inputs, mask, self.axis)
        arguments = (src, index, self.axis, None, count)
        if not self.return_arg:
            return functions.scatter(*arguments, self.reduce, validate=self.validate)
        extreme = functions.scatter_min if self.reduce == "min" else functions.scatter_max
        return extreme(*arguments, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        (of_src,) = _masks.each(mask, 1)
        kept = None if _masks.reaches(of_src, inputs[0], self.axis) else of_src
        return (kept, kept) if self.return_arg else kept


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

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        src, index, count = self._operands(inputs, mask, self.axis)
        return functions.scatter_softmax(
            src, index, self.axis, num_segments=count, validate=self.validate
        )

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return _masks.each(mask, 1)[0]


@register
class Gather(Layer):
    """`fo.gather` of `[values, index]`. `index` may be a `fo.Segments`. A mask is gathered too."""

    _arguments = ("axis", "validate")

    def __init__(self, axis: int = -1, *, validate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = _convert.integer("axis", axis)
        self.validate = bool(validate)

    def call(self, inputs: Any) -> tf.Tensor:
        values, index = self._unpack(inputs, "values", "index")
        return functions.gather(values, _index(index), self.axis, validate=self.validate)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        values, index = inputs[0], _index(inputs[1])
        of_values, of_index = _masks.each(mask, 2)
        _masks.warn_of_unused(self, "the index", of_index)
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
        return self._traced_shape([self._symbolic(values), _symbolic_index(index)])


@register
class GatherScatter(_Reduction):
    """`fo.gather_scatter` of `[values, source, target]`, with an optional keyword `weights`.

    The output has as many rows as `values`, unless `num_segments`, a fourth input `like` or a
    `target` that is a `fo.Segments` says otherwise. An edge whose source or weight is masked is
    padding.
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

    def call(
        self,
        inputs: Any,
        weights: tf.Tensor | None = None,
        mask: Any = None,
        inputs_mask: Any = None,  # Keras's name for `mask` when there are weights
        weights_mask: Any = None,
    ) -> tf.Tensor:
        values, *ends, like = self._unpack(inputs, "values", "source", "target", optional="like")
        source, target = map(_index, ends)
        count = self._count(like, 0)
        if count is None and not isinstance(target, Segments):
            count = _convert.length("values", values, 0)
        of_values, *of_ends = _masks.each(inputs_mask if mask is None else mask, 3)
        _masks.warn_of_unused(self, "an index", of_ends)
        if (kept := self._kept_edges(source, of_values, weights_mask)) is not None:
            edges = _convert.length("the mask", kept, 0)
            target, count = _ungrouped(target, edges, count, self.validate)
            target = _masks.padded(target, kept, 0)
            if len(kept.shape) > 1:
                return self._head_by_head(values, source, target, count, weights)
        return functions.gather_scatter(
            values, source, target, count, self.reduce, weights=weights, validate=self.validate
        )

    def _kept_edges(self, source: Any, of_values: Any, of_weights: Any) -> Any:
        if of_values is None:
            return of_weights
        kept = functions.gather(tf.cast(of_values, tf.float32), source, 0, validate=self.validate)
        return _masks.both(kept > 0, of_weights)

    def _head_by_head(
        self, values: tf.Tensor, source: Any, target: tf.Tensor, count: Size, weights: Any
    ) -> tf.Tensor:
        """For a target that differs between the heads of an edge, which no fused op takes."""
        has_source = functions.gather(tf.ones(tf.shape(values)[:1]), source, 0, validate=False) > 0
        messages = functions.gather(_convert.widen(values), source, 0, validate=self.validate)
        if weights is not None:
            messages *= _masks.with_rank(_convert.widen(weights), len(values.shape))
        target = _masks.padded(target, has_source, 0)
        sums = functions.scatter(
            messages, target, 0, None, count, self.reduce, validate=self.validate
        )
        return tf.cast(sums, values.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """That of the input whose rows the output has."""
        of_values, _, _, of_like = _masks.each(mask, 4)
        if len(inputs) == 4:
            return of_like if of_like is not None and len(of_like.shape) == 1 else None
        if self.num_segments is None and not isinstance(_index(inputs[2]), Segments):
            return of_values
        if of_values is not None:
            warnings.warn(
                f"Layer '{self.name}' does not pass on the mask of values, as its output may be "
                "for other nodes. If they are the same, give values as the input `like` too",
                stacklevel=2,
            )
        return None

    def compute_output_shape(self, input_shape: Any, weights_shape: Any = None) -> Shape:
        names = ("values", "source", "target")
        values, *ends, like = self._unpack(input_shape, *names, optional="like")
        others = [] if like is None else [self._symbolic(like)]
        return self._traced_shape([self._symbolic(values), *map(_symbolic_index, ends), *others])
