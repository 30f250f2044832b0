"""Scatter reductions, and gather."""

import contextlib

import tensorflow as tf

from .. import _convert
from .._convert import FLOATS, INTEGERS, TensorLike
from .._forms import replaceable
from .._internals import as_written
from . import calls, eager
from .counts import segment_count
from .segments import must_check, resolve

_reduce_segments = replaceable(calls.reduce_segments)
_reduce_with_arg = replaceable(calls.reduce_with_arg)
_softmax = replaceable(calls.softmax)
_gather = replaceable(calls.gather)

_ALIASES = {"add": "sum", "mul": "prod"}
FOR_MESSAGES = ("sum", "mean", "min", "max")
_FOR_INTEGERS = (*FOR_MESSAGES, "prod")
REDUCTIONS = (*_FOR_INTEGERS, "std", "logsumexp")


def reduction(reduce: str, allowed: tuple[str, ...]) -> str:
    if not isinstance(reduce, str) or _ALIASES.get(reduce, reduce) not in allowed:
        raise ValueError(f"reduce is {reduce!r}; use one of {', '.join(allowed)}")
    return _ALIASES.get(reduce, reduce)


def _scatter(
    reduce: str,
    src: TensorLike,
    index: TensorLike,
    axis: int,
    initial: TensorLike,
    num_segments: TensorLike,
    validate: bool,
    name: str | None,
    unbiased: bool = True,
    with_arg: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    if initial is None and with_arg:
        if pair := eager.extreme(reduce, src, index, axis, num_segments, validate):
            return pair
    elif initial is None and unbiased:
        result = eager.scatter(reduce, src, index, axis, num_segments, validate)
        if result is not None:
            return result, None
    allowed = FLOATS + INTEGERS if reduce in _FOR_INTEGERS else FLOATS
    src, initial = _convert.data(allowed, src=src, initial=initial)
    axis = _convert.attribute("axis", axis)
    index = resolve("index", index, validate, lambda: _convert.length("src", src, axis))
    if num_segments is None and initial is not None:
        num_segments = _convert.length("initial", initial, axis)
    return (_reduce_with_arg if with_arg else _reduce_segments)(
        src,
        index,
        segment_count(index, num_segments),
        initial,
        reduce=reduce,
        axis=axis,
        unbiased=bool(unbiased),
        validate=must_check(validate, index),
        name=name,
    )


def _normalize(
    log: bool,
    src: TensorLike,
    index: TensorLike,
    axis: int,
    num_segments: TensorLike,
    validate: bool,
    name: str | None,
) -> tf.Tensor:
    kind = "log_softmax" if log else "softmax"
    if (result := eager.scatter(kind, src, index, axis, num_segments, validate)) is not None:
        return result
    (src,) = _convert.data(FLOATS, src=src)
    axis = _convert.attribute("axis", axis)
    index = resolve("index", index, validate, lambda: _convert.length("src", src, axis))
    count = segment_count(index, num_segments)
    validate = must_check(validate, index)
    return _softmax(src, index, count, log=log, axis=axis, validate=validate, name=name)


@as_written
def scatter(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    reduce: str = "sum",
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Reduce the elements of `src` along `axis` into the segments that `index` names.

    Args:
        src: Floats; or int32 or int64, except for std and logsumexp.
        index: A vector along `axis`, a `Segments`, or a tensor that lines up with the leading axes
            of `src`, reaches `axis` and is broadcast. A negative entry is padding, and is left out.
        axis: The axis to reduce.
        initial: Shaped as the output. It joins sum, prod, min or max as one more element.
        num_segments: By default as many as `initial` or the `Segments` has, else the largest
            index + 1, which the host waits for. Under XLA it must follow from shapes or constants.
        reduce: sum, mean, prod, min, max, std or logsumexp.
        validate: Raise if an index is too large. If False it is padding, and the host never waits
            for the GPU.
        name: A name for the op.

    Returns:
        `src`'s shape with `num_segments` along `axis`. An empty segment gives 0 (prod 1,
        logsumexp -inf).
    """
    reduce = reduction(reduce, REDUCTIONS)
    return _scatter(reduce, src, index, axis, initial, num_segments, validate, name)[0]


@as_written
def scatter_sum(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Add up each segment. See `scatter`."""
    return _scatter("sum", src, index, axis, initial, num_segments, validate, name)[0]


@as_written
def scatter_prod(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Multiply the elements of each segment. See `scatter`."""
    return _scatter("prod", src, index, axis, initial, num_segments, validate, name)[0]


@as_written
def scatter_min(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the minimum of each segment, and its int64 position along `axis`. See `scatter`.

    A NaN wins, and a tie goes to the lowest position. An empty segment, or one that `initial`
    wins, has position -1.
    """
    return _scatter("min", src, index, axis, initial, num_segments, validate, name, with_arg=True)


@as_written
def scatter_max(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    initial: TensorLike = None,
    num_segments: TensorLike = None,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the maximum of each segment, and its int64 position along `axis`. See `scatter`.

    A NaN wins, and a tie goes to the lowest position. An empty segment, or one that `initial`
    wins, has position -1.
    """
    return _scatter("max", src, index, axis, initial, num_segments, validate, name, with_arg=True)


@as_written
def scatter_mean(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Average each segment. Integers round toward -inf. See `scatter`."""
    return _scatter("mean", src, index, axis, None, num_segments, validate, name)[0]


@as_written
def scatter_logsumexp(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute `log(sum(exp(src)))` of each segment without overflow. See `scatter`."""
    return _scatter("logsumexp", src, index, axis, None, num_segments, validate, name)[0]


@as_written
def scatter_std(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    unbiased: bool = True,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute the standard deviation of each segment: 0 below two elements. See `scatter`.

    The variance divides by the count less one if `unbiased`, else by the count.
    """
    return _scatter("std", src, index, axis, None, num_segments, validate, name, unbiased)[0]


@as_written
def scatter_softmax(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute a softmax within each segment, shaped as `src`. Padding gives 0. See `scatter`."""
    return _normalize(False, src, index, axis, num_segments, validate, name)


@as_written
def scatter_log_softmax(
    src: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    num_segments: TensorLike = None,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Compute the logarithm of `scatter_softmax` without underflow. Padding gives -inf."""
    return _normalize(True, src, index, axis, num_segments, validate, name)


@as_written
def gather(
    values: TensorLike,
    index: TensorLike,
    axis: int = -1,
    *,
    validate: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Give each element the value of its segment: the adjoint of `scatter_sum`.

    `index` and `validate` are as for `scatter`. The result has the shape that its `src` would have,
    with 0 for padding.
    """
    if (result := eager.gather(values, index, axis, validate)) is not None:
        return result
    read_in_place(values)
    (values,) = _convert.data(FLOATS + INTEGERS, values=values)
    index = resolve("index", index, validate)
    axis = _convert.attribute("axis", axis)
    return _gather(values, index, axis=axis, validate=must_check(validate, index), name=name)


def read_in_place(values: TensorLike) -> None:
    """Once `tf.gather` has read a variable, every plain read copies it whole. This ends that."""
    if isinstance(values, tf.Tensor) or not hasattr(type(values), "handle"):
        return
    # Outside any graph, since XLA lacks the op. A distributed variable may refuse its handle there.
    with tf.init_scope(), contextlib.suppress(ValueError):
        if tf.executing_eagerly() and not tf.is_symbolic_tensor(values.handle):
            tf.raw_ops.DisableCopyOnRead(resource=values.handle)
