"""Scatter reductions in NumPy, one segment at a time."""

import numpy as np


def _members(src, index, axis, segments):
    """Yields a mask of src for each segment."""
    index = np.asarray(index)
    if index.ndim == 1:
        index = index.reshape([len(index) if a == axis % src.ndim else 1 for a in range(src.ndim)])
    index = index.reshape(index.shape + (1,) * (src.ndim - index.ndim))
    return (np.broadcast_to(index == segment, src.shape) for segment in range(segments))


def _winners(src, mask, axis, reduce):
    """A mask of the members that no other beats. A NaN beats any number."""
    limits = np.iinfo(src.dtype) if src.dtype.kind == "i" else None
    low, high = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    worst = high if reduce == "min" else low
    best = getattr(src, reduce)(axis, where=mask, initial=worst, keepdims=True)
    return mask & ((src == best) | (src != src)), best.squeeze(axis)


def _shifted(src, mask, axis):
    """The distances below the maximum, in which equal infinities are equal, and the maximum."""
    top = src.max(axis, where=mask, initial=-np.inf, keepdims=True)
    return np.where(src == top, 0, src - top), top.squeeze(axis)


def _reduce(src, mask, axis, reduce, unbiased):
    count = mask.sum(axis)
    if reduce in ("min", "max"):
        return np.where(count, _winners(src, mask, axis, reduce)[1], 0)
    if src.dtype.kind == "i":
        if reduce != "mean":
            return getattr(src, reduce)(axis, where=mask)
        totals = np.asarray(np.where(mask, src, 0).astype(object).sum(axis), object)
        return np.asarray(totals // np.maximum(count, 1).astype(object), np.int64)
    if reduce == "logsumexp":
        below, top = _shifted(src, mask, axis)
        return top + np.log(np.exp(below).sum(axis, where=mask))
    src = src.astype(np.longdouble)  # its range holds any product or square in the tests
    if reduce in ("sum", "prod"):
        return getattr(src, reduce)(axis, where=mask).astype(np.float64)
    mean = src.sum(axis, where=mask) / np.maximum(count, 1)
    if reduce == "mean":
        return mean.astype(np.float64)
    centred = src - np.expand_dims(mean, axis)
    centred -= np.expand_dims(centred.sum(axis, where=mask) / np.maximum(count, 1), axis)
    variance = np.square(centred).sum(axis, where=mask) / np.maximum(count - unbiased, 1)
    return np.where(count > 1, np.sqrt(variance), 0).astype(np.float64)


def _each_segment(src, index, axis, segments, dtype, of_mask):
    shape = list(src.shape)
    shape[axis] = segments
    result = np.zeros(shape, dtype)
    with np.errstate(all="ignore"):
        for segment, mask in enumerate(_members(src, index, axis, segments)):
            np.moveaxis(result, axis, 0)[segment] = of_mask(mask)
    return result


def scatter(src, index, axis, segments, reduce, unbiased=True):
    return _each_segment(
        src,
        index,
        axis,
        segments,
        src.dtype,
        lambda mask: _reduce(src, mask, axis, reduce, unbiased),
    )


def arg(src, index, axis, segments, reduce):
    def first_winner(mask):
        won = _winners(src, mask, axis, reduce)[0]
        return np.where(won.any(axis), won.argmax(axis), -1) if src.shape[axis] else -1

    return _each_segment(src, index, axis, segments, np.int64, first_winner)


def magnitude(src, index, axis, segments, reduce):
    """What the rounding errors of each result are relative to. None means the result itself."""
    if reduce in ("sum", "mean") and src.dtype.kind == "f":
        return scatter(np.abs(src), index, axis, segments, reduce)
    if reduce == "logsumexp":
        return 1 + np.abs(scatter(src, index, axis, segments, reduce))
    return None


def gather(values, index, axis, like, padding=0):
    result = np.full(like.shape, padding, values.dtype)
    for segment, mask in enumerate(_members(like, index, axis, values.shape[axis])):
        np.copyto(result, values.take([segment], axis), where=mask)
    return result


def log_softmax(src, index, axis, segments):
    """The maximum comes off first, so that a large one costs no digits."""
    result = np.full(src.shape, -np.inf)
    with np.errstate(all="ignore"):
        for mask in _members(src, index, axis, segments):
            below, top = _shifted(src, mask, axis)
            log_sum = np.log(np.exp(below).sum(axis, where=mask, keepdims=True))
            np.copyto(result, src - np.expand_dims(top, axis) - log_sum, where=mask)
    return result


def messages(values, source, target, weights=None):
    """The rows that message passing reduces, and their index."""
    real = (source >= 0) & (source < len(values))
    padded = np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
    rows = padded[np.where(real, source, -1)]
    if weights is not None:
        rows = rows * weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    return rows, np.where(real, target, -1)


def gather_scatter(values, source, target, segments, reduce, weights=None):
    return scatter(*messages(values, source, target, weights), 0, segments, reduce)
