"""Each case through this package's functions, and as a composition of TensorFlow's own ops."""

import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tf_fastops as fo

from .cases import Bilateral, Case, Hadamard, Scatter
from .harness import Arrays

Tensors = dict[str, Any]
Forward = Callable[[Any, Tensors], tf.Tensor]


def tensors_for(case: Case, data: Arrays) -> Tensors:
    tensors = {name: tf.constant(array) for name, array in data.items()}
    if isinstance(case, Scatter) and case.index in ("sorted", "segments"):
        build = fo.Segments.from_sorted_index if case.index == "sorted" else fo.Segments.from_index
        tensors["index"] = build(tensors["index"], case.segments)
    return tensors


def ours(case: Case, t: Tensors) -> tf.Tensor:
    if isinstance(case, Hadamard):
        return fo.hadamard_transform(t["x"], axis=1, signs=t.get("signs"))
    if isinstance(case, Bilateral):
        if case.inputs is None:
            return fo.bilateral_slice(t["grid"], t["guide"])
        return fo.bilateral_slice_apply(t["grid"], t["guide"], t["input"], coords=t.get("coords"))
    options: dict[str, Any] = {"num_segments": case.segments, "validate": case.validate}
    if case.messages == "gather":
        return fo.gather(t["src"], t["source"], 0, validate=False)
    if case.messages:
        return fo.gather_scatter(t["src"], t["source"], t["index"], **options)
    if case.reduce == "softmax":
        return fo.scatter_softmax(t["src"], t["index"], 0, **options)
    return fo.scatter(t["src"], t["index"], 0, reduce=case.reduce, **options)


def _slice_apply(case: Bilateral, t: Tensors) -> tf.Tensor:
    batch, height, width = case.pixels
    units = (
        (tf.range(height, dtype=tf.float32)[:, None] + 0.5) / height,
        (tf.range(width, dtype=tf.float32) + 0.5) / width,
        t["guide"],
    )
    axes = []
    for unit, nodes in zip(units, case.nodes, strict=True):
        position = tf.clip_by_value(unit * nodes - 0.5, 0, nodes - 1)
        low = tf.cast(position, tf.int32)
        mix = position - tf.floor(position)
        axes.append([(low, 1 - mix), (tf.minimum(low + 1, nodes - 1), mix)])
    rows, item = tf.reshape(t["grid"], [-1, 12]), tf.range(batch)[:, None, None]
    matrices = 0
    for (y, in_y), (x, in_x), (z, in_z) in itertools.product(*axes):
        node = ((item * case.nodes[0] + y) * case.nodes[1] + x) * case.nodes[2] + z
        matrices += (in_y * in_x * in_z)[..., None] * tf.gather(rows, node)
    colours = tf.reshape(tf.pad(t["input"], [[0, 0]] * 3 + [[0, 1]], constant_values=1), [-1, 1, 4])
    products = tf.reshape(matrices, [-1, 3, 4]) * colours
    return tf.reshape(tf.reduce_sum(products, -1), [*case.pixels, 3])


def _butterflies(case: Hadamard, t: Tensors) -> tf.Tensor:
    x = t["x"]
    for bit in range(case.n.bit_length() - 1):
        low, high = tf.unstack(tf.reshape(x, [-1, 2, 1 << bit]), axis=1)
        x = tf.stack([low + high, low - high], axis=1)
    return tf.reshape(x, t["x"].shape)


def _segment_ops(case: Scatter, t: Tensors) -> tf.Tensor:
    src, index = tf.gather(t["src"], t["source"]) if case.messages else t["src"], t["index"]
    if case.reduce == "sum":
        return tf.math.unsorted_segment_sum(src, index, case.segments)
    maxima = tf.math.unsorted_segment_max(src, index, case.segments)
    if case.reduce == "max":
        return tf.where(maxima == src.dtype.min, 0.0, maxima)
    powers = tf.exp(src - tf.gather(maxima, index))
    return powers / tf.gather(tf.math.unsorted_segment_sum(powers, index, case.segments), index)


def composed(case: Case, t: Tensors) -> tf.Tensor:
    if isinstance(case, Bilateral):
        return _slice_apply(case, t)
    return _butterflies(case, t) if isinstance(case, Hadamard) else _segment_ops(case, t)


def as_function(forward: Forward, case: Case, xla: bool = False) -> Callable[[Tensors], Any]:
    """A backward case returns gradients, so it runs as much of the forward pass as they need."""

    @tf.function(jit_compile=xla, autograph=False)
    def function(t: Tensors) -> list[tf.Tensor]:
        if "backprop" not in t:
            return [forward(case, t)]
        sources = [t[name] for name in ("grid", "guide", "input", "src") if name in t]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = forward(case, t)
        grads = [tf.convert_to_tensor(g) for g in tape.gradient(output, sources, t["backprop"])]
        return [*grads, output] if getattr(case, "with_forward", False) else grads

    return function
