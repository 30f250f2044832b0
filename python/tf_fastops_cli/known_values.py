"""One call of each op whose result and gradient can be worked out by hand."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

import tf_fastops as fo


class Known(NamedTuple):
    function: Callable[[tf.Tensor], tf.Tensor]
    argument: list[Any]
    result: list[float]
    gradient: list[float]  # of the sum of the results

    def run(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = self.function(x)
        return result, tape.gradient(result, x)


KNOWN = {
    "bilateral_slice": Known(
        lambda guide: fo.bilateral_slice(np.arange(8.0).reshape(1, 1, 1, 8, 1), guide),
        [[[0, 0.25, 0.5, 1]]],
        [0, 1.5, 3.5, 7],
        [0, 8, 8, 0],
    ),
    "bilateral_slice_apply": Known(
        lambda rgb: fo.bilateral_slice_apply(np.arange(12.0).reshape(1, 1, 1, 1, 12), [[[0]]], rgb),
        [[[[1, 2, 3]]]],
        [11, 39, 67],
        [12, 15, 18],
    ),
    "bilateral_splat": Known(
        lambda values: fo.bilateral_splat(values, [[[0, 0.5]]], (1, 1, 2)),
        [[[[1], [4]]]],
        [3, 2],
        [1, 1],
    ),
    "hadamard_transform": Known(fo.hadamard_transform, [1, 2, 3, 4], [10, -2, -4, 0], [4, 0, 0, 0]),
    "scatter": Known(
        lambda src: fo.scatter(src, [0, 1, 0], reduce="max"), [3, 7, 5], [5, 7], [0, 1, 1]
    ),
    "scatter_softmax": Known(
        lambda src: fo.scatter_softmax(src, [0, 1, 0]), [3, 7, 3], [0.5, 1, 0.5], [0, 0, 0]
    ),
    "gather": Known(lambda values: fo.gather(values, [1, 0, 1]), [3, 7], [7, 3, 7], [1, 2]),
    "gather_scatter": Known(
        lambda weights: fo.gather_scatter([3, 7], [0, 1, 1], [1, 1, 0], weights=weights),
        [1, 2, 4],
        [28, 17],
        [3, 7, 7],
    ),
    "Segments.from_index": Known(
        lambda src: fo.scatter(src, fo.Segments.from_index([1, -1, 0])),
        [3, 7, 5],
        [5, 3],
        [1, 0, 1],
    ),
    "Segments.from_offsets": Known(
        lambda src: fo.scatter_mean(src, fo.Segments.from_offsets([0, 2, 3])),
        [3, 7, 6],
        [5, 6],
        [0.5, 0.5, 1],
    ),
}


def _fault(known: Known, xla: bool) -> str | None:
    run = tf.function(known.run, jit_compile=True, autograph=False) if xla else known.run
    mode = "under XLA" if xla else "eagerly"
    try:
        results = [np.ravel(tensor) for tensor in run(tf.constant(known.argument, tf.float32))]
    except tf.errors.OpError as error:
        return f"it failed {mode}: {error.message}"
    for actual, wanted in zip(results, (known.result, known.gradient), strict=True):
        if len(actual) != len(wanted) or not np.allclose(actual, wanted, atol=1e-5):
            return (
                f"it gave {actual.tolist()} {mode}, not {wanted}. Install tf-fastops again with "
                "--no-cache-dir, and if that does not help, report this output."
            )
    return None


def failures(device: str) -> dict[str, str]:
    """What went wrong, for each call that fails on this device."""
    with tf.device(device):
        faults = {
            name: _fault(known, False) or _fault(known, True) for name, known in KNOWN.items()
        }
    return {name: fault for name, fault in faults.items() if fault}
