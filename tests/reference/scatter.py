"""Scatter reductions in NumPy, one segment at a time."""

import numpy as np
import scipy.special


def _members(src, index, axis, segments):
    """Yields a mask of src for each segment."""
    index = np.asarray(index)
    if index.ndim == 1:
        index = index.reshape([-1 if a == axis % src.ndim else 1 for a in range(src.ndim)])
    index = index.reshape(index.shape + (1,) * (src.ndim - index.ndim))
    return (np.broadcast_to(index == segment, src.shape) for segment in range(segments))


def _reduce(src, mask, axis, reduce, unbiased):
    count = mask.sum(axis)
    if reduce == "prod":
        return src.prod(axis, where=mask)
    if reduce == "logsumexp":
        return scipy.special.logsumexp(np.where(mask, src, -np.inf), axis)
    if reduce in ("min", "max"):
        worst = src.max() if reduce == "min" else src.min()
        return np.where(count, getattr(src, reduce)(axis, where=mask, initial=worst), 0)
    total = src.sum(axis, where=mask)
    if reduce == "sum":
        return total
    mean = (np.floor_divide if src.dtype.kind == "i" else np.divide)(total, np.maximum(count, 1))
    if reduce == "mean":
        return mean
    squares = np.square(src - np.expand_dims(mean, axis)).sum(axis, where=mask)
    return np.sqrt(squares / np.maximum(count - unbiased, 1))


def scatter(src, index, axis, segments, reduce, unbiased=True):
    masks = _members(src, index, axis, segments)
    return np.stack([_reduce(src, mask, axis, reduce, unbiased) for mask in masks], axis)


def arg(src, index, axis, segments, reduce):
    found = []
    for mask in _members(src, index, axis, segments):
        winners = mask & (src == np.expand_dims(_reduce(src, mask, axis, reduce, True), axis))
        found.append(np.where(mask.any(axis), winners.argmax(axis), -1))
    return np.stack(found, axis)


def gather(values, index, axis, like, padding=0):
    result = np.full(like.shape, padding, values.dtype)
    for segment, mask in enumerate(_members(like, index, axis, values.shape[axis])):
        np.copyto(result, values.take([segment], axis), where=mask)
    return result


def log_softmax(src, index, axis, segments):
    return src - gather(scatter(src, index, axis, segments, "logsumexp"), index, axis, src, np.inf)


def gather_scatter(values, source, target, segments, reduce, weights=None):
    messages = values[source]
    if weights is not None:
        messages = messages * weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    return scatter(messages, np.where(source < 0, -1, target), 0, segments, reduce)
