"""`scatter` by the name of each reduction."""

import tensorflow as tf

from .._convert import TensorLike
from .._internals import as_written
from .scatter import scatter_by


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
    """Add up each segment. See `scatter`.

    Example:
        >>> fo.scatter_sum([1.0, 2.0, 4.0], [1, 0, 1]).numpy().tolist()
        [2.0, 5.0]
    """
    return scatter_by("sum", src, index, axis, initial, num_segments, validate, name=name)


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
    """Multiply the elements of each segment. See `scatter`.

    Example:
        >>> fo.scatter_prod([2.0, 3.0, 4.0], [2, 0, 2]).numpy().tolist()
        [3.0, 1.0, 8.0]
    """
    return scatter_by("prod", src, index, axis, initial, num_segments, validate, name=name)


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

    Example:
        >>> values, arg = fo.scatter_min([5.0, 7.0, 3.0], [0, 2, 0])
        >>> values.numpy().tolist(), arg.numpy().tolist()
        ([3.0, 0.0, 7.0], [2, -1, 1])
    """
    return scatter_by(
        "min", src, index, axis, initial, num_segments, validate, with_arg=True, name=name
    )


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

    Example:
        >>> values, arg = fo.scatter_max([5.0, 7.0, 3.0], [0, 2, 0])
        >>> values.numpy().tolist(), arg.numpy().tolist()
        ([5.0, 0.0, 7.0], [0, -1, 1])
    """
    return scatter_by(
        "max", src, index, axis, initial, num_segments, validate, with_arg=True, name=name
    )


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
    """Average each segment. Integers round toward -inf. See `scatter`.

    Example:
        >>> fo.scatter_mean([1.0, 2.0, 4.0], [1, 0, 1]).numpy().tolist()
        [2.0, 2.5]
    """
    return scatter_by("mean", src, index, axis, None, num_segments, validate, name=name)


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
    """Compute `log(sum(exp(src)))` of each segment without overflow. See `scatter`.

    Example:
        >>> round(float(fo.scatter_logsumexp([1000.0, 1000.0], [0, 0])[0]), 2)
        1000.69
    """
    return scatter_by("logsumexp", src, index, axis, None, num_segments, validate, name=name)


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

    Example:
        >>> fo.scatter_std([1.0, 3.0, 5.0, 9.0], [0, 0, 0, 1]).numpy().tolist()
        [2.0, 0.0]
    """
    return scatter_by(
        "std", src, index, axis, None, num_segments, validate, unbiased=bool(unbiased), name=name
    )
